//! A writer that decompresses.

use std::{
    fmt,
    io::{self, Write},
};

use super::push::Decoder;
use crate::{
    Codec, Error, Result, Summary,
    drop_support::{PanicDetector, log_drop_error},
    io::{PANICKED, WRITER_PRESENT, flush, non_retryable, write_error},
};

const OUTPUT: usize = 256 << 10;

/// Decompresses what is written to it into `W`. Made by [`Codec::decompressing_writer`].
///
/// Only [`finish`](Self::finish) can return the error for a stream that was not whole. Dropping the
/// writer finishes it too and logs that error, except after a failed write or during a panic.
/// After an error, every call gives that error.
#[must_use = "call `finish`, which reports a truncated stream"]
pub struct DecompressingWriter<W: Write> {
    /// `None` once it has been returned to the caller.
    output: Option<W>,
    decoder: Decoder,
    buffer: Box<[u8]>,
    /// Also set for the duration of each call, so that the stream stays failed if the inner writer
    /// panics.
    failure: Option<Error>,
    panic_detector: PanicDetector,
}

impl Codec {
    /// Wraps `output` in a writer that takes compressed bytes.
    ///
    /// ```
    /// use std::io::Write;
    /// use wd_comp::{Codec, Format};
    ///
    /// let lz4 = Codec::new(Format::Lz4)?;
    /// let mut writer = lz4.decompressing_writer(Vec::new())?;
    /// writer.write_all(&lz4.compress(b"hello")?)?;
    /// let (plain, summary) = writer.finish()?;
    /// assert_eq!((&plain[..], summary.bytes_out), (&b"hello"[..], 5));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn decompressing_writer<W: Write>(&self, output: W) -> Result<DecompressingWriter<W>> {
        let (decoder, buffer) = (self.decoder()?, vec![0; OUTPUT].into());
        Ok(DecompressingWriter {
            output: Some(output),
            decoder,
            buffer,
            failure: None,
            panic_detector: PanicDetector::new(),
        })
    }
}

impl<W: Write> DecompressingWriter<W> {
    /// Checks that the stream is whole, and flushes and returns the writer underneath.
    pub fn finish(mut self) -> Result<(W, Summary)> {
        self.unless_failed(Self::end)?;
        let summary = self.decoder.summary();
        Ok((self.abandon(), summary))
    }

    /// Gives the stream up without checking it, and returns the writer underneath.
    pub fn abandon(mut self) -> W {
        self.output.take().expect(WRITER_PRESENT)
    }

    /// The writer underneath.
    pub fn get_ref(&self) -> &W {
        self.output.as_ref().expect(WRITER_PRESENT)
    }

    /// The writer underneath.
    pub fn get_mut(&mut self) -> &mut W {
        self.output.as_mut().expect(WRITER_PRESENT)
    }

    fn push(&mut self, mut input: &[u8]) -> Result<()> {
        loop {
            let step = self.decoder.decode(input, &mut self.buffer)?;
            if step.produced == 0 {
                return Ok(());
            }
            self.write_output(step.produced)?;
            input = &input[step.consumed..];
        }
    }

    fn end(&mut self) -> Result<()> {
        loop {
            let step = self.decoder.finish(&mut self.buffer)?;
            self.write_output(step.produced)?;
            if step.ended {
                return self.flush_output();
            }
        }
    }

    fn write_output(&mut self, len: usize) -> Result<()> {
        self.output
            .as_mut()
            .expect(WRITER_PRESENT)
            .write_all(&self.buffer[..len])
            .map_err(write_error)
    }

    fn flush_output(&mut self) -> Result<()> {
        flush(self.output.as_mut().expect(WRITER_PRESENT))
    }

    fn unless_failed(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = Some(PANICKED);
            self.failure = work(self).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl<W: Write> Drop for DecompressingWriter<W> {
    fn drop(&mut self) {
        if self.output.is_some() && self.failure.is_none() && !self.panic_detector.is_new_panic() {
            log_drop_error("DecompressingWriter", self.end());
        }
    }
}

impl<W: Write> Write for DecompressingWriter<W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        self.unless_failed(|this| this.push(input)).map_err(non_retryable)?;
        Ok(input.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unless_failed(Self::flush_output).map_err(non_retryable)
    }
}

impl<W: Write> fmt::Debug for DecompressingWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecompressingWriter")
            .field("decoder", &self.decoder)
            .finish_non_exhaustive()
    }
}
