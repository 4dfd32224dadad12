//! libfabric's objects, as owned Rust values.
#![allow(unsafe_code)]

/// Calls a slot of one of an object's function tables.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $slot:ident($($argument:expr),*)) => {{
        let object = $object;
        ((*(*object).$($table).+).$slot)(object.cast(), $($argument),*)
    }};
}

mod abi;
mod buffers;
mod cache;
mod contexts;
mod endpoint;
mod events;
mod info;
mod library;
mod object;
mod opening;
mod passive;
mod process;
mod search;

pub(crate) use buffers::page_size;
pub(crate) use endpoint::{CLOSED, Completion, Endpoint, MemoryRegion, RegionAccess};
pub(crate) use events::{Change, Refusal};
pub(crate) use info::{Info, socket_address_in};
pub(crate) use library::Library;
pub(crate) use object::Network;
pub(crate) use passive::Passive;
pub(crate) use process::at_exit;
pub(crate) use search::{EndpointType, Query, Role};
