//! Decoding one member in pieces, for callers who must know where it ends.

use std::fmt;

use super::{push::Decoded, replay::ReplayableStream};
use crate::{Codec, Error, Result};

/// Like [`Decoder`](crate::Decoder), but it stops at the end of one member or frame, and takes
/// nothing beyond it. Made by [`Codec::member_decoder`].
///
/// Input that runs out before [`Decoded::ended`] is truncated. Only the caller's buffers bound the
/// output, not `max_output`. After an error, every call gives that error.
pub struct MemberDecoder {
    codec: Codec,
    stream: ReplayableStream,
    /// A byte that was decoded when the caller had no room.
    pending_byte: Option<u8>,
    has_ended: bool,
    failure: Option<Error>,
}

impl Codec {
    /// Starts decompressing one member that is pushed in pieces.
    ///
    /// ```
    /// let zlib = wd_comp::Codec::new(wd_comp::Format::Zlib)?;
    /// let member = zlib.compress(b"hello")?;
    /// let step = zlib.member_decoder()?.decode(&[&member[..], b"rest"].concat(), &mut [0; 5])?;
    /// assert_eq!((step.consumed, step.produced, step.ended), (member.len(), 5, true));
    /// # Ok::<(), wd_comp::Error>(())
    /// ```
    pub fn member_decoder(&self) -> Result<MemberDecoder> {
        self.require_streams()?;
        let (codec, stream) = (self.clone(), ReplayableStream::new(self));
        Ok(MemberDecoder { codec, stream, pending_byte: None, has_ended: false, failure: None })
    }
}

impl MemberDecoder {
    /// Decodes until the member ends, `input` is used up or `output` is full. Either may be empty.
    pub fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Result<Decoded> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.run(input, output).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Whether the last call had more output than room.
    pub fn has_output(&self) -> bool {
        self.pending_byte.is_some()
    }

    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Result<Decoded> {
        let (mut done, mut probe) = (Decoded::default(), [0]);
        loop {
            if let Some(byte) = self.pending_byte {
                let Some(slot) = output.get_mut(done.produced) else { return Ok(done) };
                (*slot, self.pending_byte) = (byte, None);
                done.produced += 1;
            }
            if self.has_ended {
                return Ok(Decoded { ended: true, ..done });
            }
            let is_full = done.produced == output.len();
            let room = if is_full { &mut probe } else { &mut output[done.produced..] };
            let step = self.stream.step(&self.codec, &input[done.consumed..], room)?;
            done.consumed += step.consumed;
            if is_full {
                self.pending_byte = (step.produced > 0).then_some(probe[0]);
            } else {
                done.produced += step.produced;
            }
            self.has_ended = step.detail.ended;
            if step.consumed == 0 && step.produced == 0 && !self.has_ended {
                return Ok(done);
            }
        }
    }
}

impl fmt::Debug for MemberDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemberDecoder").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}
