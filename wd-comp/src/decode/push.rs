//! The push-style decoder: input and output in pieces of any size.

use std::fmt;

use super::decoder;
use crate::{Codec, Error, ErrorKind, Result, Summary};

/// Decompresses every member or frame of a stream that arrives in pieces. Made by
/// [`Codec::decoder`].
///
/// A checksum comes last, so trust the output only once [`finish`](Self::finish) has ended. After
/// an error, every call gives that error.
pub struct Decoder {
    inner: decoder::Decoder,
    /// Input that is reported as consumed, but is still too short to show whether a member follows.
    lookahead: Vec<u8>,
    /// A byte that was decoded when the caller had no room.
    pending_byte: Option<u8>,
    summary: Summary,
    is_finishing: bool,
    has_ended: bool,
    failure: Option<Error>,
}

/// What one call that decodes did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded {
    /// Bytes taken from the input. It is all of them, unless the output is full.
    pub consumed: usize,
    /// Bytes written to the output.
    pub produced: usize,
    /// Whether all output has been given and checked. Before [`Decoder::finish`], only trailing
    /// data that the codec allows ends a stream.
    pub ended: bool,
}

impl Codec {
    /// Starts decompressing a stream that is pushed in pieces.
    ///
    /// ```
    /// use wd_comp::{Codec, Format};
    ///
    /// let gzip = Codec::new(Format::Gzip)?;
    /// let (mut decoder, mut room, mut plain) = (gzip.decoder()?, [0; 4], Vec::new());
    /// for mut piece in gzip.compress(b"hello, hello")?.chunks(3) {
    ///     while !piece.is_empty() {
    ///         let step = decoder.decode(piece, &mut room)?;
    ///         plain.extend_from_slice(&room[..step.produced]);
    ///         piece = &piece[step.consumed..];
    ///     }
    /// }
    /// loop {
    ///     let step = decoder.finish(&mut room)?;
    ///     plain.extend_from_slice(&room[..step.produced]);
    ///     if step.ended {
    ///         break;
    ///     }
    /// }
    /// assert_eq!(plain, b"hello, hello");
    /// # Ok::<(), wd_comp::Error>(())
    /// ```
    pub fn decoder(&self) -> Result<Decoder> {
        self.require_streams()?;
        Ok(Decoder {
            inner: decoder::Decoder::new(self),
            lookahead: Vec::new(),
            pending_byte: None,
            summary: Summary::default(),
            is_finishing: false,
            has_ended: false,
            failure: None,
        })
    }
}

impl Decoder {
    /// Decodes until `input` is used up or `output` is full. Either may be empty. If the output
    /// was filled, more may be waiting: call again, with no input if there is none.
    ///
    /// Trailing data that the codec allows is consumed, and noted in the [`summary`](Self::summary).
    pub fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Result<Decoded> {
        if self.is_finishing && self.failure.is_none() && !input.is_empty() {
            return Err(Error::new(ErrorKind::InvalidSetting, "input was given after finish"));
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let mut done = Decoded::default();
        let result = self.run(input, output, &mut done);
        self.summary.bytes_out += done.produced as u64;
        if let Err(error) = result {
            self.failure = Some(error.clone());
            // Return the output decoded before the error first. The next call reports the error.
            if done.produced == 0 {
                return Err(error);
            }
        }
        Ok(done)
    }

    /// Says that the input has ended, and gives the output that is left. Repeat it, with room,
    /// until it reports [`Decoded::ended`]. An incomplete stream is [`ErrorKind::Truncated`].
    pub fn finish(&mut self, output: &mut [u8]) -> Result<Decoded> {
        self.is_finishing = true;
        self.decode(&[], output)
    }

    /// The totals so far, and how the stream ended.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    fn run(&mut self, input: &[u8], output: &mut [u8], done: &mut Decoded) -> Result<()> {
        loop {
            if let Some(byte) = self.pending_byte {
                let Some(slot) = output.get_mut(done.produced) else { return Ok(()) };
                (*slot, self.pending_byte) = (byte, None);
                done.produced += 1;
            }
            if self.has_ended {
                (done.consumed, done.ended) = (input.len(), true);
                return Ok(());
            }
            let (rest, mut probe) = (&input[done.consumed..], [0]);
            let is_full = done.produced == output.len();
            let room = if is_full { &mut probe } else { &mut output[done.produced..] };
            let src = if self.lookahead.is_empty() { rest } else { &self.lookahead };
            let step = self.inner.step(src, room, self.is_finishing)?;
            self.summary.bytes_in += step.consumed as u64;
            if self.lookahead.is_empty() {
                done.consumed += step.consumed;
            } else {
                self.lookahead.drain(..step.consumed);
            }
            if is_full {
                self.pending_byte = (step.produced > 0).then_some(probe[0]);
            } else {
                done.produced += step.produced;
            }
            if let Some(end) = step.end {
                let (bytes_in, bytes_out) =
                    (self.inner.bytes_in(self.summary.bytes_in, &end), self.summary.bytes_out);
                self.summary = Summary { bytes_in, bytes_out, ..self.inner.check_end(end)? };
                self.has_ended = true;
            } else if step.consumed == 0 && step.produced == 0 {
                let Some(&byte) = rest.first() else { return Ok(()) };
                self.lookahead.push(byte);
                done.consumed += 1;
            }
        }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("summary", &self.summary).finish_non_exhaustive()
    }
}
