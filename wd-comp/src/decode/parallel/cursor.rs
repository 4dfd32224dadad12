//! The place that the verified stream has reached. It decodes on from there, or moves over a piece
//! that was decoded ahead.

use wd_core::comp::{HeaderParser, Sequel, Task};
use wd_sched::Stream;

use super::{Edge, body::Body};
use crate::{Codec, Error, ErrorKind, Format, Result, Summary, decode::ending::Ending};

/// Between members, this much input tells what comes next.
const LOOKAHEAD: usize = 4;
/// libzstd does not say what a step wrote before it failed, so this much can be lost.
const FRAME_STEP: usize = 256 << 10;
const WRONG_CHECKSUM: &str = "the data does not match its stored checksum";
const WRONG_LENGTH: &str = "the data does not match its stored length";

pub(super) struct Cursor {
    codec: Codec,
    place: Place,
    body: Body,
    frames: Stream,
    ending: Ending,
    /// The zeros after the last member. They count as garbage if garbage follows.
    pub(super) padding: u64,
    member_len: u64,
    last_member_len: Option<u64>,
}

enum Place {
    Start,
    Header(HeaderParser),
    Body,
    Trailer,
    Frame,
    AfterMember,
    Padding,
}

pub(super) enum Step {
    Moved {
        consumed: usize,
        produced: usize,
    },
    /// It needs more input than it was given.
    Stalled,
    Ended {
        trailing_garbage: bool,
    },
}

impl Cursor {
    pub(super) fn new(codec: &Codec) -> Self {
        Self {
            codec: codec.clone(),
            place: Place::Start,
            body: Body::new(codec.format()),
            frames: Stream::default(),
            ending: Ending::new(codec.format()),
            padding: 0,
            member_len: 0,
            last_member_len: None,
        }
    }

    /// The edge that it stands at, if any.
    pub(super) fn edge(&self) -> Option<Edge> {
        match self.place {
            Place::Start | Place::AfterMember => Some(Edge::Member),
            Place::Body if self.body.at_marker => Some(Edge::Marker),
            _ => None,
        }
    }

    /// How long members seem to be, once one has ended.
    pub(super) fn member_len(&self) -> Option<u64> {
        self.last_member_len.map(|last| last.max(self.member_len))
    }

    /// Moves over a piece that starts at its [edge](Self::edge), and ends at one of that kind.
    pub(super) fn skip(&mut self, packed: &[u8], plain: &[u8], checksum: u32) {
        if self.edge() == Some(Edge::Marker) {
            self.body.skip(plain, checksum);
            self.ending.feed(packed);
            self.member_len += plain.len() as u64;
        } else {
            self.ending.pass_members(packed);
            (self.place, self.last_member_len) = (Place::AfterMember, Some(0));
        }
    }

    /// `last` says that no input follows `src`. `dst` must not be empty.
    pub(super) fn step(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let format = self.codec.format();
        let hungry = || if last { Err(Error::truncated()) } else { Ok(Step::Stalled) };
        let end = |trailing_garbage| Ok(Step::Ended { trailing_garbage });
        let (mut consumed, mut produced) = (0, 0);
        match &mut self.place {
            Place::Start if format == Format::Zstd => self.place = Place::Frame,
            Place::Start => self.place = Place::Header(HeaderParser::new(format)),
            Place::Header(parser) if parser.is_done() => {
                self.body.begin_member();
                self.place = Place::Body;
            }
            Place::Header(_) if src.is_empty() => return hungry(),
            Place::Header(parser) => {
                consumed = parser.feed(src)?;
                self.ending.feed(&src[..consumed]);
            }
            Place::Body | Place::Frame => {
                let step = match self.place {
                    Place::Body => self.body.step(&self.codec, src, dst)?,
                    _ => {
                        let room = dst.len().min(FRAME_STEP);
                        self.codec.session.step(
                            &mut self.frames,
                            Task::Decode,
                            src,
                            &mut dst[..room],
                        )?
                    }
                };
                (consumed, produced) = (step.consumed, step.produced);
                self.ending.feed(&src[..consumed]);
                self.member_len += produced as u64;
                match format {
                    _ if !step.detail.ended && consumed + produced == 0 => return hungry(),
                    _ if !step.detail.ended => {}
                    Format::Gzip | Format::Zlib => self.place = Place::Trailer,
                    _ => self.end_member(),
                }
            }
            Place::Trailer => {
                consumed = if format == Format::Gzip { 8 } else { 4 };
                let Some(trailer) = src.get(..consumed) else { return hungry() };
                self.check_trailer(trailer)?;
                self.ending.feed(trailer);
                self.end_member();
            }
            Place::AfterMember if src.len() < LOOKAHEAD && !last => return Ok(Step::Stalled),
            Place::AfterMember => match format.sequel(src) {
                Sequel::End => return end(false),
                Sequel::Member => self.place = Place::Start,
                Sequel::Padding => self.place = Place::Padding,
                Sequel::Garbage => return end(true),
            },
            Place::Padding if src.is_empty() && last => return end(false),
            Place::Padding if src.is_empty() => return Ok(Step::Stalled),
            Place::Padding if src[0] != 0 => return end(true),
            Place::Padding => {
                consumed = src.iter().take_while(|&&byte| byte == 0).count();
                self.padding += consumed as u64;
            }
        }
        Ok(Step::Moved { consumed, produced })
    }

    /// The summary, without its byte counts, of a stream that has [ended](Step::Ended).
    pub(super) fn judge(&self, trailing_garbage: bool) -> Result<Summary> {
        self.ending.judge(&self.codec, trailing_garbage)
    }

    fn check_trailer(&self, trailer: &[u8]) -> Result<()> {
        let (checksum, len) = trailer.split_at(4);
        let expected = match self.codec.format() {
            Format::Gzip => self.body.checksum.to_le_bytes(),
            _ => self.body.checksum.to_be_bytes(),
        };
        if checksum != expected {
            Err(Error::new(ErrorKind::Checksum, WRONG_CHECKSUM))
        } else if !len.is_empty() && len != (self.member_len as u32).to_le_bytes() {
            Err(Error::new(ErrorKind::Checksum, WRONG_LENGTH))
        } else {
            Ok(())
        }
    }

    fn end_member(&mut self) {
        self.ending.end_member();
        self.last_member_len = Some(std::mem::take(&mut self.member_len));
        self.place = Place::AfterMember;
    }
}
