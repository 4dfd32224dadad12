//! UADK's C interface. All of this goes into `libwd.so.2`. A function `F` of `libwd_comp.so.2` is
//! exported as `wd_private_F`, to which that library forwards, so that all state is in one place.
//!
//! Every export trusts its caller as a C function does: a pointer is null, or is what the header says.
#![allow(unsafe_code)]

mod boundary;
mod comp;
mod core;
mod handle;
mod sched;
mod zlib;

use std::sync::LazyLock;

use wd_core::Topology;

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(Topology::load);
