//! Decoding a sequence of members or frames, step by step.

use wd_core::comp::Sequel;

use super::replay::Replayable;
use crate::{Codec, Error, ErrorKind, Format, Result};

/// Between members, this much input tells what comes next.
const LOOKAHEAD: usize = 4;

pub(crate) struct Decoder {
    codec: Codec,
    pub(super) stream: Replayable,
    place: Place,
    bytes_out: u64,
}

#[derive(Clone, Copy)]
enum Place {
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

pub(crate) struct End {
    /// Only gzip tolerates this.
    pub(crate) trailing_garbage: bool,
}

impl Decoder {
    pub(crate) fn new(codec: &Codec) -> Self {
        Self {
            codec: codec.clone(),
            stream: Replayable::new(codec),
            place: Place::InMember,
            bytes_out: 0,
        }
    }

    /// `last` says that no input follows `src`. `dst` may be empty only at the output limit.
    pub(crate) fn step(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let format = self.codec.format();
        let end =
            |trailing_garbage| Step { end: Some(End { trailing_garbage }), ..Step::default() };
        loop {
            self.place = match self.place {
                Place::InMember => return self.decode(src, dst, last),
                Place::AfterMember if src.len() < LOOKAHEAD && !last => return Ok(Step::default()),
                Place::AfterMember => match format.sequel(src) {
                    Sequel::End => return Ok(end(false)),
                    Sequel::Member => Place::InMember,
                    Sequel::Padding => Place::InPadding,
                    Sequel::Garbage if format == Format::Gzip => return Ok(end(true)),
                    Sequel::Garbage => return Err(Error::trailing_data()),
                },
                Place::InPadding if src.iter().any(|&byte| byte != 0) => return Ok(end(true)),
                Place::InPadding if src.is_empty() && last => return Ok(end(false)),
                Place::InPadding => return Ok(Step { consumed: src.len(), ..Step::default() }),
            };
        }
    }

    fn decode(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let limit = self.codec.streams.max_output;
        let allowed = (limit - self.bytes_out).min(dst.len() as u64) as usize;
        // At the limit, only a byte that the stream really has is an error.
        let room = if allowed == 0 { &mut [0] } else { &mut dst[..allowed] };
        let outcome = self.stream.step(&self.codec, src, room)?;
        if outcome.produced > allowed {
            return Err(too_much_output(limit));
        }
        self.bytes_out += outcome.produced as u64;
        if outcome.detail.ended {
            self.place = Place::AfterMember;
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
            self.place = Place::AfterMember;
            return self.step(src, dst, last);
        }
        Ok(Step { consumed: outcome.consumed, produced: outcome.produced, end: None })
    }
}

/// The error for output beyond `max_output`.
pub(crate) fn too_much_output(limit: u64) -> Error {
    let message =
        format!("the data decodes to more than {limit} bytes; raise max_output to read it");
    Error::with_message(ErrorKind::Limit, message)
}
