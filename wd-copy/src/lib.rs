//! Chunked, pipelined copies.

mod chunk;

pub use chunk::Chunk;
