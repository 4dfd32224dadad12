//! Streams for async Rust. The adapters only copy bytes: the engine's workers do the rest.

#[cfg(feature = "futures-io")]
mod for_futures;
#[cfg(feature = "tokio")]
mod for_tokio;
mod reader;
mod transcoder;
mod writer;

pub use reader::AsyncReader;
use transcoder::{Direction, Transcoder};
pub use writer::AsyncWriter;

use crate::{Codec, Result};

impl Codec {
    /// An `AsyncWrite` that compresses into `output`. Shutting it down ends the stream.
    pub fn async_writer<W>(&self, output: W) -> Result<AsyncWriter<W>> {
        Ok(AsyncWriter::new(Transcoder::new(self, Direction::Compress)?, output))
    }

    /// An `AsyncWrite` that decompresses into `output`. Shutting it down checks that the stream was whole.
    pub fn async_decompressing_writer<W>(&self, output: W) -> Result<AsyncWriter<W>> {
        Ok(AsyncWriter::new(Transcoder::new(self, Direction::Decompress)?, output))
    }

    /// An `AsyncRead` of the decompressed bytes of `input`.
    pub fn async_reader<R>(&self, input: R) -> Result<AsyncReader<R>> {
        Ok(AsyncReader::new(Transcoder::new(self, Direction::Decompress)?, input))
    }

    /// An `AsyncRead` of `input`, compressed. It flushes whenever `input` has nothing ready, so that a
    /// live stream is not held back.
    pub fn async_compressing_reader<R>(&self, input: R) -> Result<AsyncReader<R>> {
        Ok(AsyncReader::new(Transcoder::new(self, Direction::Compress)?, input))
    }
}
