//! A reader that decompresses.

use std::{
    fmt,
    io::{self, Read},
    ops::Range,
};

use super::push::Decoder;
use crate::{Codec, Error, Result, Summary, io::read_error};

const INPUT: usize = 128 << 10;

/// Decompresses what it reads from `R`. Made by [`Codec::reader`].
///
/// It returns 0 only when every checksum has been checked. After an error, every read gives that
/// error, except that `Interrupted` and `WouldBlock` from `R` may be retried. The [`io::Error`]
/// wraps wd's [`Error`].
pub struct Reader<R> {
    input: R,
    decoder: Decoder,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    is_input_over: bool,
    input_failure: Option<Error>,
}

impl Codec {
    /// Wraps `input` in a reader of its decompressed bytes.
    ///
    /// ```
    /// use wd_comp::{Codec, Format};
    ///
    /// let zstd = Codec::new(Format::Zstd)?;
    /// let packed = zstd.compress(b"hello")?;
    /// assert_eq!(std::io::read_to_string(zstd.reader(&packed[..])?)?, "hello");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn reader<R: Read>(&self, input: R) -> Result<Reader<R>> {
        Ok(Reader {
            input,
            decoder: self.decoder()?,
            buffer: vec![0; INPUT].into(),
            unread: 0..0,
            is_input_over: false,
            input_failure: None,
        })
    }
}

impl<R> Reader<R> {
    /// The totals so far, and how the stream ended.
    pub fn summary(&self) -> Summary {
        self.decoder.summary()
    }

    /// The reader underneath.
    pub fn get_ref(&self) -> &R {
        &self.input
    }

    /// The reader underneath. What is read from it directly is missing from the stream.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.input
    }

    /// The reader underneath, which may have been read beyond what was decoded.
    pub fn into_inner(self) -> R {
        self.input
    }
}

impl<R: Read> Reader<R> {
    fn refill(&mut self) -> io::Result<()> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        if let Some(failure) = &self.input_failure {
            return Err(failure.clone().into());
        }
        let len = self.input.read(&mut self.buffer).map_err(|error| match error.kind() {
            Interrupted | WouldBlock => error,
            _ => self.input_failure.insert(read_error(error)).clone().into(),
        })?;
        (self.unread, self.is_input_over) = (0..len, len == 0);
        Ok(())
    }
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let step = if self.is_input_over {
                self.decoder.finish(output)?
            } else {
                self.decoder.decode(&self.buffer[self.unread.clone()], output)?
            };
            self.unread.start += step.consumed;
            if step.produced > 0 || step.ended || output.is_empty() {
                return Ok(step.produced);
            }
            self.refill()?;
        }
    }
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("summary", &self.summary()).finish_non_exhaustive()
    }
}
