//! Streams between buffers of any size.

use std::ptr;

use wd_comp::{Codec, Encoder, Error, ErrorKind, Flush, MemberDecoder, Result};

use crate::comp::abi::COMPRESS;

/// With less room than this, this much input is still compressed at once.
const SHORTEST_PIECE: usize = 128 << 10;
/// This bounds the output that is kept.
const LONGEST_PIECE: usize = 4 << 20;

/// A stream in each direction, since each request names its own. After an error in one, its calls
/// fail until this is replaced.
#[derive(Default)]
pub(crate) struct Stream {
    packing: Option<Box<Flow<Packer>>>,
    unpacking: Option<Box<Flow<MemberDecoder>>>,
    /// A stream that had begun was taken out, and failed.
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
    WantsInput,
    OutputWaits,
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
            Flow::step(&mut self.packing, codec, src, dst, flush)?
        } else {
            Flow::step(&mut self.unpacking, codec, src, dst, flush)?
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
            Some(Self { packing: Some(self.packing.take()?), ..Self::default() })
        } else {
            Some(Self { unpacking: Some(self.unpacking.take()?), ..Self::default() })
        }
    }
}

trait Coder: Sized {
    fn start(codec: &Codec) -> Result<Self>;
    fn run(&mut self, src: &[u8], dst: &mut [u8], flush: Flush) -> Result<Step>;
}

struct Flow<C> {
    coder: C,
    /// UADK's own loops stop once their input is consumed. So while output waits, the last byte
    /// that was taken is not yet reported, and the caller offers it again. A caller that drains
    /// with no input instead is told of it with the last of the output. With its address, since the
    /// source may change meanwhile.
    unreported: Option<(u8, usize)>,
}

impl<C: Coder> Flow<C> {
    fn step(
        slot: &mut Option<Box<Self>>,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
        flush: Flush,
    ) -> Result<Step> {
        let flow = match slot {
            Some(flow) => flow,
            None => slot.insert(Box::new(Self { coder: C::start(codec)?, unreported: None })),
        };
        let repeated = match (flow.unreported, src.first()) {
            (Some((taken, address)), Some(&offered))
                if taken != offered && address != src.as_ptr().addr() =>
            {
                let cause = "the input must go on from where the last call stopped consuming";
                return Err(Error::new(ErrorKind::InvalidSetting, cause));
            }
            (Some(_), Some(_)) => 1,
            _ => 0,
        };
        let mut step = flow.coder.run(&src[repeated..], dst, flush)?;
        step.consumed += repeated;
        if let Some(byte) = src.last() {
            let holds_back = step.state == State::OutputWaits && step.consumed == src.len();
            flow.unreported = holds_back.then_some((*byte, ptr::from_ref(byte).addr()));
            step.consumed -= usize::from(holds_back);
        } else if step.state != State::OutputWaits {
            step.consumed += usize::from(flow.unreported.take().is_some());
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
            (_, true) => State::OutputWaits,
            _ => State::WantsInput,
        };
        Ok(Step { consumed: done.consumed, produced: done.produced, state })
    }
}

struct Packer {
    encoder: Encoder,
    output: Vec<u8>,
    /// How much of `output` the caller has.
    given: usize,
    /// What followed the latest input.
    flushed: Flush,
}

impl Coder for Packer {
    fn start(codec: &Codec) -> Result<Self> {
        Ok(Self { encoder: codec.encoder()?, output: Vec::new(), given: 0, flushed: Flush::Sync })
    }

    fn run(&mut self, src: &[u8], dst: &mut [u8], flush: Flush) -> Result<Step> {
        let (mut consumed, mut produced) = (0, 0);
        let state = loop {
            let len = (self.output.len() - self.given).min(dst.len() - produced);
            dst[produced..][..len].copy_from_slice(&self.output[self.given..][..len]);
            (produced, self.given) = (produced + len, self.given + len);
            let rest = &src[consumed..];
            if self.given < self.output.len() {
                break State::OutputWaits;
            } else if self.flushed == Flush::Finish {
                break State::Ended;
            } else if rest.is_empty() && is_covered(flush, self.flushed) {
                break State::WantsInput;
            }
            let piece = &rest[..rest.len().min(dst.len().clamp(SHORTEST_PIECE, LONGEST_PIECE))];
            let flush = match flush {
                Flush::Full | Flush::Finish if piece.len() < rest.len() => Flush::Sync,
                flush => flush,
            };
            self.output.clear();
            self.given = 0;
            self.encoder
                .push(piece, flush, &mut self.output)
                .inspect_err(|_| self.output.clear())?;
            (consumed, self.flushed) = (consumed + piece.len(), flush);
        };
        Ok(Step { consumed, produced, state })
    }
}

/// Whether a flush straight after `done` would add nothing.
fn is_covered(flush: Flush, done: Flush) -> bool {
    flush == done || flush == Flush::None || (flush, done) == (Flush::Sync, Flush::Full)
}
