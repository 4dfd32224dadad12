//! A reader that decompresses on several threads.

use std::{
    fmt,
    io::{self, Read},
};

use super::{ParallelStream, decodes_in_parallel};
use crate::{Codec, Reader, Result, Summary};

/// Decompresses what it reads from `R`, on all the engine's threads. Made by
/// [`Codec::parallel_reader`].
///
/// It returns 0 only when every checksum has been checked. After an error, every read gives that
/// error. `R` must block: use [`Codec::reader`] for input that reports `WouldBlock`.
pub struct ParallelReader<R>(ReaderImpl<R>);

enum ReaderImpl<R> {
    Serial(Box<Reader<R>>),
    Parallel { stream: Box<ParallelStream<R>>, delivered: usize },
}

impl Codec {
    /// Wraps `input` in a reader that works as [`decompress_stream`](Self::decompress_stream) does.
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
        Ok(ParallelReader(match decodes_in_parallel(self) {
            true => ReaderImpl::Parallel {
                stream: Box::new(ParallelStream::new(self, input)),
                delivered: 0,
            },
            false => ReaderImpl::Serial(Box::new(self.reader(input)?)),
        }))
    }
}

impl<R> ParallelReader<R> {
    /// The totals, and how the stream ended. They are complete once a read has
    /// returned 0.
    pub fn summary(&self) -> Summary {
        match &self.0 {
            ReaderImpl::Serial(reader) => reader.summary(),
            ReaderImpl::Parallel { stream, .. } => stream.summary(),
        }
    }

    /// The reader underneath.
    pub fn get_ref(&self) -> &R {
        match &self.0 {
            ReaderImpl::Serial(reader) => reader.get_ref(),
            ReaderImpl::Parallel { stream, .. } => stream.source(),
        }
    }

    /// The reader underneath, which may have been read far beyond what was delivered.
    pub fn get_mut(&mut self) -> &mut R {
        match &mut self.0 {
            ReaderImpl::Serial(reader) => reader.get_mut(),
            ReaderImpl::Parallel { stream, .. } => stream.source_mut(),
        }
    }
}

impl<R: Read> Read for ParallelReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let (stream, delivered) = match &mut self.0 {
            ReaderImpl::Serial(reader) => return reader.read(output),
            ReaderImpl::Parallel { stream, delivered } => (stream, delivered),
        };
        while *delivered == stream.output().len() && !output.is_empty() {
            *delivered = 0;
            if stream.advance()?.is_some() {
                break;
            }
        }
        let len = (&stream.output()[*delivered..]).read(output)?;
        *delivered += len;
        Ok(len)
    }
}

impl<R> fmt::Debug for ParallelReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParallelReader").field("summary", &self.summary()).finish_non_exhaustive()
    }
}
