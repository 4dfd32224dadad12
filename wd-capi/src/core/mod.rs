//! The functions of `libwd` itself: devices, contexts and pools.

mod abi;
mod block_pool;
mod context;
mod context_list;
mod context_pool;
mod device;
mod device_list;
mod drivers;
mod memory_pool;
mod node_mask;
mod support;

pub(crate) use {context::is_context, device::nodes_with_devices};
