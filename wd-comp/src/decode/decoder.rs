//! Decoding a sequence of members or frames, step by step.

use wd_core::comp::{Sequel, Task};
use wd_sched::Stream;

use crate::{Codec, Error, Format, Result};

/// Between members, this much input tells what comes next.
const LOOKAHEAD: usize = 4;

pub(crate) struct Decoder {
    codec: Codec,
    stream: Stream,
    place: Place,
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
        Self { codec: codec.clone(), stream: Stream::default(), place: Place::InMember }
    }

    /// `last` says that no input follows `src`. `dst` must not be empty.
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
        let outcome = self.codec.session.step(&mut self.stream, Task::Decode, src, dst)?;
        if outcome.detail.ended {
            self.place = Place::AfterMember;
            if outcome.consumed == 0 && outcome.produced == 0 {
                return self.step(src, dst, last);
            }
        } else if last && outcome.consumed == 0 && outcome.produced == 0 {
            return Err(Error::truncated());
        }
        Ok(Step { consumed: outcome.consumed, produced: outcome.produced, end: None })
    }
}
