//! libwd_comp.

pub(crate) mod abi;
mod async_context;
pub(crate) mod asynchronous;
mod block;
mod buffers;
mod environment;
pub(crate) mod init;
mod init_layout;
mod init_pollers;
pub(crate) mod library;
pub(crate) mod session;
pub(crate) mod stream;
