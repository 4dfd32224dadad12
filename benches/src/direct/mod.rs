//! The codec libraries as a program without wd would call them, with state that it reuses.

mod deflate;
mod lz4;
mod zstd;

pub use deflate::{Deflate, Gzip, Zlib};
pub use lz4::{Lz4Block, Lz4Frame};
pub use zstd::Zstd;
