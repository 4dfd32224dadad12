//! The current position in the verified stream. The cursor either decodes serially from there, or
//! skips a piece that a worker has decoded.

use wd_core::comp::{HeaderParser, Sequel, Task};
use wd_sched::Stream;

use super::{Boundary, body::Body};
use crate::{Codec, Error, ErrorKind, Format, Result, Summary, decode::end_tracker::EndTracker};

/// The number of bytes needed after a member to tell another member from padding or garbage.
const LOOKAHEAD: usize = 4;
/// The most output of one zstd step. libzstd does not report what a failed step wrote, so this
/// bounds the output that an error loses.
const FRAME_STEP: usize = 256 << 10;
const WRONG_CHECKSUM: &str = "the data does not match its stored checksum";
const WRONG_LENGTH: &str = "the data does not match its stored length";

pub(super) struct Cursor {
    codec: Codec,
    phase: CursorPhase,
    body: Body,
    frames: Stream,
    end_tracker: EndTracker,
    /// The zeros after the last member. They count as garbage if garbage follows.
    pub(super) padding: u64,
    member_len: u64,
    last_member_len: Option<u64>,
}

enum CursorPhase {
    Start,
    Header(HeaderParser),
    Body,
    Trailer,
    Frame,
    AfterMember,
    Padding,
}

pub(super) enum Step {
    Advanced {
        consumed: usize,
        produced: usize,
    },
    /// It needs more input than it was given.
    NeedsInput,
    Ended {
        trailing_garbage: bool,
    },
}

impl Cursor {
    pub(super) fn new(codec: &Codec) -> Self {
        Self {
            codec: codec.clone(),
            phase: CursorPhase::Start,
            body: Body::new(codec.format()),
            frames: Stream::default(),
            end_tracker: EndTracker::new(codec.format()),
            padding: 0,
            member_len: 0,
            last_member_len: None,
        }
    }

    /// The kind of boundary that the cursor is at, if any.
    pub(super) fn boundary(&self) -> Option<Boundary> {
        match self.phase {
            CursorPhase::Start | CursorPhase::AfterMember => Some(Boundary::Member),
            CursorPhase::Body if self.body.at_marker => Some(Boundary::Marker),
            _ => None,
        }
    }

    /// An estimate of a member's decoded length. `None` until the first member has ended.
    pub(super) fn member_len(&self) -> Option<u64> {
        self.last_member_len.map(|last| last.max(self.member_len))
    }

    /// Skips a piece that starts at the current [boundary](Self::boundary) and ends at another of the
    /// same kind.
    pub(super) fn skip(&mut self, packed: &[u8], plain: &[u8], checksum: u32) {
        if self.boundary() == Some(Boundary::Marker) {
            self.body.skip(plain, checksum);
            self.end_tracker.feed(packed);
            self.member_len += plain.len() as u64;
        } else {
            self.end_tracker.feed_whole_members(packed);
            (self.phase, self.last_member_len) = (CursorPhase::AfterMember, Some(0));
        }
    }

    /// `last` says that no input follows `src`. `dst` must not be empty.
    pub(super) fn step(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let format = self.codec.format();
        let need_input = || if last { Err(Error::truncated()) } else { Ok(Step::NeedsInput) };
        let end = |trailing_garbage| Ok(Step::Ended { trailing_garbage });
        let (mut consumed, mut produced) = (0, 0);
        match &mut self.phase {
            CursorPhase::Start if format == Format::Zstd => self.phase = CursorPhase::Frame,
            CursorPhase::Start => self.phase = CursorPhase::Header(HeaderParser::new(format)),
            CursorPhase::Header(parser) if parser.is_done() => {
                self.body.begin_member();
                self.phase = CursorPhase::Body;
            }
            CursorPhase::Header(_) if src.is_empty() => return need_input(),
            CursorPhase::Header(parser) => {
                consumed = parser.feed(src)?;
                self.end_tracker.feed(&src[..consumed]);
            }
            CursorPhase::Body | CursorPhase::Frame => {
                let step = match self.phase {
                    CursorPhase::Body => self.body.step(&self.codec, src, dst)?,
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
                self.end_tracker.feed(&src[..consumed]);
                self.member_len += produced as u64;
                match format {
                    _ if !step.detail.ended && consumed + produced == 0 => return need_input(),
                    _ if !step.detail.ended => {}
                    Format::Gzip | Format::Zlib => self.phase = CursorPhase::Trailer,
                    _ => self.end_member(),
                }
            }
            CursorPhase::Trailer => {
                consumed = if format == Format::Gzip { 8 } else { 4 };
                let Some(trailer) = src.get(..consumed) else { return need_input() };
                self.check_trailer(trailer)?;
                self.end_tracker.feed(trailer);
                self.end_member();
            }
            CursorPhase::AfterMember if src.len() < LOOKAHEAD && !last => {
                return Ok(Step::NeedsInput);
            }
            CursorPhase::AfterMember => match format.sequel(src) {
                Sequel::End => return end(false),
                Sequel::Member => self.phase = CursorPhase::Start,
                Sequel::Padding => self.phase = CursorPhase::Padding,
                Sequel::Garbage => return end(true),
            },
            CursorPhase::Padding if src.is_empty() && last => return end(false),
            CursorPhase::Padding if src.is_empty() => return Ok(Step::NeedsInput),
            CursorPhase::Padding if src[0] != 0 => return end(true),
            CursorPhase::Padding => {
                consumed = src.iter().take_while(|&&byte| byte == 0).count();
                self.padding += consumed as u64;
            }
        }
        Ok(Step::Advanced { consumed, produced })
    }

    /// The summary, without its byte counts, of a stream that has [ended](Step::Ended).
    pub(super) fn check_end(&self, trailing_garbage: bool) -> Result<Summary> {
        self.end_tracker.check_end(&self.codec, trailing_garbage)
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
        self.end_tracker.end_member();
        self.last_member_len = Some(std::mem::take(&mut self.member_len));
        self.phase = CursorPhase::AfterMember;
    }
}
