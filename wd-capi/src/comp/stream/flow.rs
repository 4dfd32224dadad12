//! Streams between buffers of any size.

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
        is_last: bool,
    ) -> Result<Step> {
        self.check_not_lost()?;
        if direction == COMPRESS {
            Flow::step(&mut self.packing, codec, src, dst, is_last)
        } else {
            Flow::step(&mut self.unpacking, codec, src, dst, is_last)
        }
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
    fn run(&mut self, src: &[u8], dst: &mut [u8], is_last: bool) -> Result<Step>;
}

struct Flow<C> {
    coder: C,
    /// UADK's own loops stop once their input is consumed. So while output waits, the last byte
    /// that was taken is not yet reported, and the caller offers it again. A caller that drains
    /// with no input instead is told of it with the last of the output.
    unreported: Option<u8>,
}

impl<C: Coder> Flow<C> {
    fn step(
        slot: &mut Option<Box<Self>>,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
        is_last: bool,
    ) -> Result<Step> {
        let flow = match slot {
            Some(flow) => flow,
            None => slot.insert(Box::new(Self { coder: C::start(codec)?, unreported: None })),
        };
        let repeated = match (flow.unreported, src.first()) {
            (Some(taken), Some(&offered)) if taken != offered => {
                let cause = "the input must go on from where the last call stopped consuming";
                return Err(Error::new(ErrorKind::InvalidSetting, cause));
            }
            (Some(_), Some(_)) => 1,
            _ => 0,
        };
        let mut step = flow.coder.run(&src[repeated..], dst, is_last)?;
        step.consumed += repeated;
        if let Some(&byte) = src.last() {
            let holds_back = step.state == State::OutputWaits && step.consumed == src.len();
            flow.unreported = holds_back.then_some(byte);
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

    fn run(&mut self, src: &[u8], dst: &mut [u8], _: bool) -> Result<Step> {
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
    is_finished: bool,
}

impl Coder for Packer {
    fn start(codec: &Codec) -> Result<Self> {
        Ok(Self { encoder: codec.encoder()?, output: Vec::new(), given: 0, is_finished: false })
    }

    fn run(&mut self, src: &[u8], dst: &mut [u8], is_last: bool) -> Result<Step> {
        let (mut consumed, mut produced) = (0, 0);
        let state = loop {
            let len = (self.output.len() - self.given).min(dst.len() - produced);
            dst[produced..][..len].copy_from_slice(&self.output[self.given..][..len]);
            (produced, self.given) = (produced + len, self.given + len);
            let rest = &src[consumed..];
            if self.given < self.output.len() {
                break State::OutputWaits;
            } else if self.is_finished {
                break State::Ended;
            } else if rest.is_empty() && !is_last {
                break State::WantsInput;
            }
            let piece = &rest[..rest.len().min(dst.len().clamp(SHORTEST_PIECE, LONGEST_PIECE))];
            let finishes = is_last && piece.len() == rest.len();
            let flush = if finishes { Flush::Finish } else { Flush::Sync };
            self.output.clear();
            self.given = 0;
            self.encoder
                .push(piece, flush, &mut self.output)
                .inspect_err(|_| self.output.clear())?;
            (consumed, self.is_finished) = (consumed + piece.len(), finishes);
        };
        Ok(Step { consumed, produced, state })
    }
}
