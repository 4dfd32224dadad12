//! A writer that decompresses.

use std::{
    fmt,
    io::{self, Write},
};

use super::push::Decoder;
use crate::{
    Codec, Error, Result, Summary,
    io::{flush, lasting, write_error},
};

const OUTPUT: usize = 256 << 10;

/// Decompresses what is written to it into `W`. Made by [`Codec::decompressing_writer`].
///
/// Only [`finish`](Self::finish) can tell that the stream was whole. Dropping it does nothing.
/// After an error, every call gives that error.
#[must_use = "call `finish`, which reports a truncated stream"]
pub struct DecompressingWriter<W> {
    output: W,
    decoder: Decoder,
    buffer: Box<[u8]>,
    failure: Option<Error>,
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
        Ok(DecompressingWriter { output, decoder, buffer, failure: None })
    }
}

impl<W: Write> DecompressingWriter<W> {
    /// Checks that the stream is whole, and flushes and returns the writer underneath.
    pub fn finish(mut self) -> Result<(W, Summary)> {
        self.unless_failed(|this| {
            loop {
                let step = this.decoder.finish(&mut this.buffer)?;
                this.output.write_all(&this.buffer[..step.produced]).map_err(write_error)?;
                if step.ended {
                    return flush(&mut this.output);
                }
            }
        })?;
        Ok((self.output, self.decoder.summary()))
    }

    /// The writer underneath.
    pub fn get_ref(&self) -> &W {
        &self.output
    }

    fn push(&mut self, mut input: &[u8]) -> Result<()> {
        loop {
            let step = self.decoder.decode(input, &mut self.buffer)?;
            if step.produced == 0 {
                return Ok(());
            }
            self.output.write_all(&self.buffer[..step.produced]).map_err(write_error)?;
            input = &input[step.consumed..];
        }
    }

    fn unless_failed(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = work(self).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl<W: Write> Write for DecompressingWriter<W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        self.unless_failed(|this| this.push(input)).map_err(lasting)?;
        Ok(input.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unless_failed(|this| flush(&mut this.output)).map_err(lasting)
    }
}

impl<W> fmt::Debug for DecompressingWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecompressingWriter")
            .field("decoder", &self.decoder)
            .finish_non_exhaustive()
    }
}
