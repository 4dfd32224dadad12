//! libwd_comp.

pub(crate) mod abi;
pub(crate) mod asynchronous;
mod block;
mod buffers;
mod environment;
pub(crate) mod init;
mod init_layout;
mod init_pollers;
mod lane;
pub(crate) mod library;
pub(crate) mod session;
pub(crate) mod stream;
