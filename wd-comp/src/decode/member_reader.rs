//! A reader that decompresses one member, and leaves what follows it unread.

use std::{
    fmt,
    io::{self, BufRead, Read},
};

use super::{MemberDecoder, too_much_output};
use crate::{Codec, Error, Result};

/// Decompresses one member or frame from `R`, and consumes nothing beyond it. Made by
/// [`Codec::member_reader`].
///
/// It returns 0 only when the checksum has been checked. wd's errors are final, and after one of `R` it
/// can be read on.
pub struct MemberReader<R> {
    input: R,
    decoder: MemberDecoder,
    max_output: u64,
    bytes_out: u64,
}

impl Codec {
    /// Wraps `input` in a reader of its first member or frame, for formats that embed one, such as git's
    /// packs or WARC. Pass `&mut input` to read one after another.
    ///
    /// ```
    /// let gzip = wd_comp::Codec::new(wd_comp::Format::Gzip)?;
    /// let file = [gzip.compress(b"hello")?, b"rest".to_vec()].concat();
    /// let mut input = &file[..];
    /// assert_eq!(std::io::read_to_string(gzip.member_reader(&mut input)?)?, "hello");
    /// assert_eq!(input, b"rest");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn member_reader<R: BufRead>(&self, input: R) -> Result<MemberReader<R>> {
        let (decoder, max_output) = (self.member_decoder()?, self.streams.max_output);
        Ok(MemberReader { input, decoder, max_output, bytes_out: 0 })
    }
}

impl<R> MemberReader<R> {
    /// The reader underneath.
    pub fn get_ref(&self) -> &R {
        &self.input
    }

    /// The reader underneath. What is read from it directly is missing from the member.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.input
    }

    /// The reader underneath. Once a read has returned 0, it stands just behind the member.
    pub fn into_inner(self) -> R {
        self.input
    }
}

impl<R: BufRead> Read for MemberReader<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let allowed = (self.max_output - self.bytes_out).min(output.len() as u64) as usize;
        // A socket may have nothing more to give, so what the decoder holds comes first.
        let mut step = self.decoder.decode(&[], &mut output[..allowed])?;
        while step.produced == 0 && !step.ended && !output.is_empty() {
            if self.decoder.has_output() {
                return Err(too_much_output(self.max_output).into());
            }
            let input = self.input.fill_buf()?;
            if input.is_empty() {
                return Err(Error::truncated().into());
            }
            step = self.decoder.decode(input, &mut output[..allowed])?;
            self.input.consume(step.consumed);
        }
        self.bytes_out += step.produced as u64;
        Ok(step.produced)
    }
}

impl<R> fmt::Debug for MemberReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemberReader({} bytes out)", self.bytes_out)
    }
}
