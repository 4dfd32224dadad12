//! A reader that decompresses on several threads.

use std::{
    fmt,
    io::{self, Read},
};

use super::{PeekedInput, Pipeline};
use crate::{Codec, Reader, Result, Summary};

/// Decompresses what it reads from `R`, on all the engine's threads. Made by
/// [`Codec::parallel_reader`].
///
/// It returns 0 only when every checksum has been checked. After an error, every read gives that
/// error. `R` must block: use [`Codec::reader`] for input that reports `WouldBlock`.
pub struct ParallelReader<R>(ReaderImpl<R>);

enum ReaderImpl<R> {
    Serial(Box<Reader<PeekedInput<R>>>),
    Parallel { pipeline: Box<Pipeline<R>>, delivered: usize },
}

impl Codec {
    /// Wraps `input` in a reader that works as [`decompress_stream`](Self::decompress_stream) does.
    /// It reads the first 128 KiB at once, to see whether threads are worth starting.
    ///
    /// ```
    /// use wd_comp::{Codec, Format};
    ///
    /// let gzip = Codec::new(Format::Gzip)?;
    /// let packed = gzip.compress(b"hello")?;
    /// assert_eq!(std::io::read_to_string(gzip.parallel_reader(&packed[..])?)?, "hello");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn parallel_reader<R: Read>(&self, input: R) -> Result<ParallelReader<R>> {
        self.require_streams()?;
        Ok(ParallelReader(match Pipeline::start(self, PeekedInput::read(self, input)) {
            Ok(pipeline) => ReaderImpl::Parallel { pipeline: Box::new(pipeline), delivered: 0 },
            Err(peeked) => ReaderImpl::Serial(Box::new(self.reader(peeked)?)),
        }))
    }
}

impl<R> ParallelReader<R> {
    /// The totals, and how the stream ended. They are complete once a read has
    /// returned 0.
    pub fn summary(&self) -> Summary {
        match &self.0 {
            ReaderImpl::Serial(reader) => reader.summary(),
            ReaderImpl::Parallel { pipeline, .. } => pipeline.summary(),
        }
    }
}

impl<R: Read> Read for ParallelReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let (pipeline, delivered) = match &mut self.0 {
            ReaderImpl::Serial(reader) => return reader.read(output),
            ReaderImpl::Parallel { pipeline, delivered } => (pipeline, delivered),
        };
        while *delivered == pipeline.output().len() && !output.is_empty() {
            *delivered = 0;
            if pipeline.advance()?.is_some() {
                break;
            }
        }
        let len = (&pipeline.output()[*delivered..]).read(output)?;
        *delivered += len;
        Ok(len)
    }
}

impl<R> fmt::Debug for ParallelReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParallelReader").field("summary", &self.summary()).finish_non_exhaustive()
    }
}
