//! A writer that compresses.

use std::{
    fmt,
    io::{self, Write},
};

use super::{Flush, compressor::StreamCompressor};
use crate::{
    Result, Summary,
    drop_support::{PanicDetector, log_drop_error},
    io::{Sink, WRITER_PRESENT, non_retryable},
};

/// A [`Write`] that compresses. Its `flush` is a [`Flush::Sync`].
///
/// End it with [`finish`](Self::finish), which returns any error. Dropping it finishes the stream
/// too, but can only log an error. After a failed write or during a panic, the stream gets no
/// trailer and reads as truncated. If your own input fails, [`abandon`](Self::abandon) does that.
///
/// An error is final, so the inner writer must block.
///
/// ```
/// use std::io::Write;
/// use wd_comp::{Codec, Format};
///
/// let gzip = Codec::new(Format::Gzip)?;
/// let mut writer = gzip.parallel_writer(Vec::new())?;
/// writeln!(writer, "a line")?;
/// assert_eq!(gzip.decompress(&writer.finish()?)?, b"a line\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `finish`, which reports whether the stream was written"]
pub struct Writer<W: Write> {
    compressor: StreamCompressor,
    /// `None` once the inner writer has been returned to the caller.
    sink: Option<Sink<W>>,
    panic_detector: PanicDetector,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(compressor: StreamCompressor, output: W) -> Self {
        Self { compressor, sink: Some(Sink::new(output)), panic_detector: PanicDetector::new() }
    }

    /// Flushes the stream as `flush` says, and then the inner writer.
    pub fn flush_with(&mut self, flush: Flush) -> Result<()> {
        self.compressor.flush(flush, self.sink.as_mut().expect(WRITER_PRESENT))
    }

    /// Ends the stream, and returns the inner writer. An earlier error is reported again.
    pub fn finish(mut self) -> Result<W> {
        if !self.compressor.is_finished() {
            self.flush_with(Flush::Finish)?;
        }
        Ok(self.sink.take().expect(WRITER_PRESENT).writer)
    }

    /// Gives the stream up, so that it reads as truncated, and returns the inner writer. Input that
    /// has not been passed on yet is discarded.
    pub fn abandon(mut self) -> W {
        let mut sink = self.sink.take().expect(WRITER_PRESENT);
        self.compressor.abandon(&mut sink);
        sink.writer
    }

    /// The inner writer.
    pub fn get_ref(&self) -> &W {
        &self.sink.as_ref().expect(WRITER_PRESENT).writer
    }

    /// The inner writer. Taking bytes out of a vector is safe at any time, but what is written to it
    /// directly lands within the stream.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink.as_mut().expect(WRITER_PRESENT).writer
    }

    /// The totals so far. For the last ones, [flush with](Self::flush_with) [`Flush::Finish`] first.
    pub fn summary(&self) -> Summary {
        self.compressor.summary(self.sink.as_ref().expect(WRITER_PRESENT).written)
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        self.compressor
            .write(input, self.sink.as_mut().expect(WRITER_PRESENT))
            .map_err(non_retryable)?;
        Ok(input.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flush_with(Flush::Sync).map_err(non_retryable)
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        let Some(sink) = &mut self.sink else { return };
        if self.panic_detector.is_new_panic() {
            self.compressor.abandon(sink);
        } else if self.compressor.is_open() {
            log_drop_error("Writer", self.compressor.flush(Flush::Finish, sink));
        }
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer({} bytes in)", self.compressor.bytes_in)
    }
}
