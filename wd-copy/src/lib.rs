//! Chunked, pipelined copies.

mod chunk;
pub mod local;

pub use chunk::Chunk;
pub use local::{Copier, CopierBuilder};
