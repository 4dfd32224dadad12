//! Decoding a sequence of members or frames, step by step.

use wd_core::comp::Sequel;

use super::{end_tracker::EndTracker, replay::ReplayableStream};
use crate::{Codec, Error, ErrorKind, Result, Summary};

/// The number of bytes needed after a member to tell another member from padding or garbage.
const LOOKAHEAD: usize = 4;

pub(crate) struct Decoder {
    codec: Codec,
    pub(super) stream: ReplayableStream,
    phase: DecoderPhase,
    end_tracker: EndTracker,
    bytes_out: u64,
    /// The zeros that it has taken after the last member.
    padding: u64,
}

#[derive(Clone, Copy)]
enum DecoderPhase {
    InMember,
    AfterMember,
    InPadding,
}

/// What one step did. With no progress and no end, it needs more input.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) consumed: usize,
    pub(crate) produced: usize,
    pub(crate) end: Option<End>,
}

/// The last member has ended. [`Decoder::check_end`] checks whether that is a valid end of the stream.
pub(crate) struct End {
    trailing_garbage: bool,
}

impl Decoder {
    pub(crate) fn new(codec: &Codec) -> Self {
        Self {
            codec: codec.clone(),
            stream: ReplayableStream::new(codec),
            phase: DecoderPhase::InMember,
            end_tracker: EndTracker::new(codec.format()),
            bytes_out: 0,
            padding: 0,
        }
    }

    /// `last` says that no input follows `src`. `dst` may be empty only at the output limit.
    pub(crate) fn step(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let format = self.codec.format();
        loop {
            self.phase = match self.phase {
                DecoderPhase::InMember => return self.decode(src, dst, last),
                DecoderPhase::AfterMember if src.len() < LOOKAHEAD && !last => {
                    return Ok(Step::default());
                }
                DecoderPhase::AfterMember => match format.sequel(src) {
                    Sequel::End => return Ok(end(false)),
                    Sequel::Member => DecoderPhase::InMember,
                    Sequel::Padding => DecoderPhase::InPadding,
                    Sequel::Garbage => return Ok(end(true)),
                },
                DecoderPhase::InPadding if src.iter().any(|&byte| byte != 0) => {
                    return Ok(end(true));
                }
                DecoderPhase::InPadding if src.is_empty() && last => return Ok(end(false)),
                DecoderPhase::InPadding => {
                    self.padding += src.len() as u64;
                    return Ok(Step { consumed: src.len(), ..Step::default() });
                }
            };
        }
    }

    /// The stream's summary, without its byte counts.
    pub(crate) fn check_end(&self, end: End) -> Result<Summary> {
        self.end_tracker.check_end(&self.codec, end.trailing_garbage)
    }

    /// How much of the `consumed` input belongs to the stream. Zeros count as garbage if garbage follows.
    pub(crate) fn bytes_in(&self, consumed: u64, end: &End) -> u64 {
        consumed - if end.trailing_garbage { self.padding } else { 0 }
    }

    /// How many consumed bytes the caller must give again, if the last step lost its device.
    pub(crate) fn take_rewind(&mut self) -> Option<u64> {
        self.stream.take_rewind().inspect(|_| self.end_tracker.restart_member())
    }

    fn decode(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let limit = self.codec.streams.max_output;
        let allowed = (limit - self.bytes_out).min(dst.len() as u64) as usize;
        // At the output limit, decode into one spare byte: it is an error only if there is more
        // output.
        let room = if allowed == 0 { &mut [0] } else { &mut dst[..allowed] };
        let outcome = match self.stream.step(&self.codec, src, room) {
            // Only its decoder can tell where a legacy LZ4 frame ends.
            Err(error) if error.kind() == ErrorKind::TrailingData => {
                self.end_tracker.end_member();
                self.end_tracker.end_unmarked = true;
                return Ok(end(true));
            }
            outcome => outcome?,
        };
        if outcome.produced > allowed {
            return Err(too_much_output(limit));
        }
        self.bytes_out += outcome.produced as u64;
        self.end_tracker.feed(&src[..outcome.consumed]);
        if outcome.detail.ended {
            self.end_tracker.end_member();
            self.phase = DecoderPhase::AfterMember;
            if outcome.consumed == 0 && outcome.produced == 0 {
                return self.step(src, dst, last);
            }
        } else if last
            && outcome.consumed == 0
            && outcome.produced == 0
            && !self.stream.awaits_rewind()
        {
            if !outcome.detail.may_end {
                return Err(Error::truncated());
            }
            self.end_tracker.end_member();
            self.end_tracker.end_unmarked = !outcome.detail.has_length;
            self.phase = DecoderPhase::AfterMember;
            return self.step(src, dst, last);
        }
        Ok(Step { consumed: outcome.consumed, produced: outcome.produced, end: None })
    }
}

fn end(trailing_garbage: bool) -> Step {
    Step { end: Some(End { trailing_garbage }), ..Step::default() }
}

/// The error for output beyond `max_output`.
pub(crate) fn too_much_output(limit: u64) -> Error {
    let message =
        format!("the data decodes to more than {limit} bytes; raise max_output to read it");
    Error::with_message(ErrorKind::Limit, message)
}
