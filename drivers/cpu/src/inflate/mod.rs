//! wd's deflate decoder. It accepts exactly what zlib accepts, and gives as much output before an error.
//!
//! libdeflate is about as fast, but cannot stop and go on, and reads reserved symbols and spare codewords
//! as data.

mod bits;
mod blocks;
mod codes;
mod entry;
mod fast;
mod member;
pub(crate) mod piece;
mod stream;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use blocks::Inflater;
pub(crate) use stream::{InflateStream, Progress};
