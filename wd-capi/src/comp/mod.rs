//! libwd_comp.

pub(crate) mod abi;
pub(crate) mod asynchronous;
mod block;
mod buffers;
pub(crate) mod library;
pub(crate) mod session;
pub(crate) mod stream;
