//! Streams between buffers of any size.

use std::ptr;

use wd_comp::{Codec, Encoder, Error, ErrorKind, Flush, MemberDecoder, Result};

use crate::comp::abi::COMPRESS;

/// The minimum input compressed in one call to the encoder, even if the destination is smaller.
const MIN_PIECE_LEN: usize = 128 << 10;
/// The maximum input compressed in one call to the encoder. It bounds the buffered output.
const MAX_PIECE_LEN: usize = 4 << 20;

/// A stream in each direction, since each request names its own. After an error in one, its calls
/// fail until this is replaced.
#[derive(Default)]
pub(crate) struct Stream {
    compressor: Option<Box<CoderState<BufferedEncoder>>>,
    decompressor: Option<Box<CoderState<MemberDecoder>>>,
    /// Set when `wd_do_comp_sync2` took over a stream in progress and failed.
    pub(super) is_lost: bool,
    /// Whether the last step ended a stream.
    pub(crate) has_ended: bool,
    /// Whether the last step filled its room. zlib's callers then call again to see if there is more.
    pub(crate) filled_output: bool,
}

pub(crate) struct Step {
    pub(crate) consumed: usize,
    pub(crate) produced: usize,
    pub(crate) state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    NeedsInput,
    OutputPending,
    /// The next step starts a new stream.
    Ended,
}

impl Stream {
    pub(crate) fn step(
        &mut self,
        codec: &Codec,
        direction: u32,
        src: &[u8],
        dst: &mut [u8],
        flush: Flush,
    ) -> Result<Step> {
        self.check_not_lost()?;
        let step = if direction == COMPRESS {
            CoderState::step(&mut self.compressor, codec, src, dst, flush)?
        } else {
            CoderState::step(&mut self.decompressor, codec, src, dst, flush)?
        };
        self.has_ended = step.state == State::Ended;
        self.filled_output = step.produced == dst.len();
        Ok(step)
    }

    pub(super) fn check_not_lost(&self) -> Result<()> {
        let lost =
            Error::new(ErrorKind::InvalidSetting, "the stream has failed; reset the session");
        if self.is_lost { Err(lost) } else { Ok(()) }
    }

    /// Moves out the stream in that direction, if one has begun.
    pub(super) fn take(&mut self, direction: u32) -> Option<Self> {
        if direction == COMPRESS {
            Some(Self { compressor: Some(self.compressor.take()?), ..Self::default() })
        } else {
            Some(Self { decompressor: Some(self.decompressor.take()?), ..Self::default() })
        }
    }
}

trait Coder: Sized {
    fn start(codec: &Codec) -> Result<Self>;
    fn run(&mut self, src: &[u8], dst: &mut [u8], flush: Flush) -> Result<Step>;
}

struct CoderState<C> {
    coder: C,
    /// The value and address of an input byte that was consumed but not yet reported as consumed.
    /// UADK's callers stop looping once all input is consumed, so while output is pending we
    /// under-report by one byte, which the caller then passes again. A caller that drains with
    /// empty input instead gets the byte reported with the last of the output. The address
    /// identifies the byte if the source changes between calls.
    unreported: Option<(u8, usize)>,
}

impl<C: Coder> CoderState<C> {
    fn step(
        slot: &mut Option<Box<Self>>,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
        flush: Flush,
    ) -> Result<Step> {
        let current = match slot {
            Some(current) => current,
            None => slot.insert(Box::new(Self { coder: C::start(codec)?, unreported: None })),
        };
        let repeated = match (current.unreported, src.first()) {
            (Some((taken, address)), Some(&offered))
                if taken != offered && address != src.as_ptr().addr() =>
            {
                let cause = "the input must go on from where the last call stopped consuming";
                return Err(Error::new(ErrorKind::InvalidSetting, cause));
            }
            (Some(_), Some(_)) => 1,
            _ => 0,
        };
        let mut step = current.coder.run(&src[repeated..], dst, flush)?;
        step.consumed += repeated;
        if let Some(byte) = src.last() {
            let holds_back = step.state == State::OutputPending && step.consumed == src.len();
            current.unreported = holds_back.then_some((*byte, ptr::from_ref(byte).addr()));
            step.consumed -= usize::from(holds_back);
        } else if step.state != State::OutputPending {
            step.consumed += usize::from(current.unreported.take().is_some());
        }
        if step.state == State::Ended {
            *slot = None;
        }
        Ok(step)
    }
}

impl Coder for MemberDecoder {
    fn start(codec: &Codec) -> Result<Self> {
        codec.member_decoder()
    }

    fn run(&mut self, src: &[u8], dst: &mut [u8], _: Flush) -> Result<Step> {
        let done = self.decode(src, dst)?;
        let state = match (done.ended, self.has_output()) {
            (true, _) => State::Ended,
            (_, true) => State::OutputPending,
            _ => State::NeedsInput,
        };
        Ok(Step { consumed: done.consumed, produced: done.produced, state })
    }
}

struct BufferedEncoder {
    encoder: Encoder,
    output: Vec<u8>,
    /// How much of `output` the caller has.
    delivered: usize,
    /// The flush mode used with the latest input.
    flushed: Flush,
}

impl Coder for BufferedEncoder {
    fn start(codec: &Codec) -> Result<Self> {
        Ok(Self {
            encoder: codec.encoder()?,
            output: Vec::new(),
            delivered: 0,
            flushed: Flush::Sync,
        })
    }

    fn run(&mut self, src: &[u8], dst: &mut [u8], flush: Flush) -> Result<Step> {
        let (mut consumed, mut produced) = (0, 0);
        let state = loop {
            let len = (self.output.len() - self.delivered).min(dst.len() - produced);
            dst[produced..][..len].copy_from_slice(&self.output[self.delivered..][..len]);
            (produced, self.delivered) = (produced + len, self.delivered + len);
            let rest = &src[consumed..];
            if self.delivered < self.output.len() {
                break State::OutputPending;
            } else if self.flushed == Flush::Finish {
                break State::Ended;
            } else if rest.is_empty() && is_redundant_flush(flush, self.flushed) {
                break State::NeedsInput;
            }
            let piece = &rest[..rest.len().min(dst.len().clamp(MIN_PIECE_LEN, MAX_PIECE_LEN))];
            let flush = match flush {
                Flush::Full | Flush::Finish if piece.len() < rest.len() => Flush::Sync,
                flush => flush,
            };
            self.output.clear();
            self.delivered = 0;
            self.encoder
                .push(piece, flush, &mut self.output)
                .inspect_err(|_| self.output.clear())?;
            (consumed, self.flushed) = (consumed + piece.len(), flush);
        };
        Ok(Step { consumed, produced, state })
    }
}

/// Whether a flush straight after `done` would add nothing.
fn is_redundant_flush(flush: Flush, done: Flush) -> bool {
    flush == done || flush == Flush::None || (flush, done) == (Flush::Sync, Flush::Full)
}
