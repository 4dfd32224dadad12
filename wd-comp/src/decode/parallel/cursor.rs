//! The current position in the verified stream. The cursor either decodes serially from there, or
//! skips a piece that a worker has decoded.

use std::num::NonZeroU8;

use wd_core::{
    Outcome,
    comp::{Compression, HeaderParser, Sequel, Task},
};
use wd_sched::Stream;

use super::{
    Boundary,
    body::Body,
    lz4,
    sum::{Sum, Trailer},
};
use crate::{Codec, Error, ErrorKind, Format, Result, Summary, decode::end_tracker::EndTracker};

/// The number of bytes needed after a member to tell another member from padding or garbage.
const LOOKAHEAD: usize = 4;
/// The most output of one zstd or LZ4 step. Their libraries do not report what a failed step wrote, so this
/// bounds the output that an error loses.
const FRAME_STEP: usize = 256 << 10;

pub(super) struct Cursor {
    codec: Codec,
    phase: CursorPhase,
    body: Body,
    frames: Stream,
    end_tracker: EndTracker,
    /// The zeros after the last member. They count as garbage if garbage follows.
    padding: u64,
    pub(super) consumed: u64,
    member_len: u64,
    last_member_len: Option<u64>,
}

enum CursorPhase {
    Start,
    Header(HeaderParser),
    Body,
    /// With the stored checksum, once that has been read.
    Trailer(Option<[u8; 4]>),
    Frame,
    Lz4(Box<lz4::Frame>),
    AfterMember,
    Padding,
}

pub(super) enum Step {
    Advanced {
        consumed: usize,
        produced: usize,
        /// A trailer that cannot be checked yet, and the sum of the output since the last piece.
        unchecked: Option<(Sum, Trailer)>,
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
            consumed: 0,
            member_len: 0,
            last_member_len: None,
        }
    }

    /// The kind of boundary that the cursor is at, if any.
    pub(super) fn boundary(&self) -> Option<Boundary> {
        match &self.phase {
            CursorPhase::Start | CursorPhase::AfterMember => Some(Boundary::Member),
            CursorPhase::Body => self.body.boundary().map(Boundary::Block),
            CursorPhase::Lz4(frame) if frame.is_between_blocks() => {
                Some(Boundary::Lz4Block(frame.descriptor))
            }
            _ => None,
        }
    }

    /// Where it stands among LZ4 frames, unless that is within one that it cannot follow.
    pub(super) fn lz4_place(&self) -> Option<lz4::Place> {
        match &self.phase {
            CursorPhase::Lz4(frame) => {
                Some(lz4::Place { frame: Some(frame.descriptor), offset: frame.left })
            }
            CursorPhase::Start | CursorPhase::AfterMember => {
                Some(lz4::Place { frame: None, offset: 0 })
            }
            _ => None,
        }
    }

    /// An estimate of a member's decoded length. `None` until the first member has ended.
    pub(super) fn member_len(&self) -> Option<u64> {
        self.last_member_len.map(|last| last.max(self.member_len))
    }

    /// Skips members or LZ4 blocks that start at the current [boundary](Self::boundary).
    pub(super) fn skip(&mut self, packed: &[u8], plain: &[u8]) {
        self.consumed += packed.len() as u64;
        if let CursorPhase::Lz4(frame) = &mut self.phase {
            frame.add_output(plain);
        } else {
            self.end_tracker.feed_whole_members(packed);
            (self.phase, self.last_member_len) = (CursorPhase::AfterMember, Some(0));
        }
    }

    /// Skips deflate blocks that start at the boundary and end after `used_bits` of their last byte, and
    /// gives their `output` its window. Returns its decoded length, and the sum of the output before it.
    pub(super) fn skip_blocks(
        &mut self,
        packed: &[u8],
        used_bits: NonZeroU8,
        output: &mut [u8],
    ) -> (usize, Sum) {
        let len = self.body.skip(output, packed[packed.len() - 1], used_bits);
        self.end_tracker.feed(packed);
        self.consumed += packed.len() as u64;
        self.member_len += len as u64;
        (len, self.body.sum.take())
    }

    /// `last` says that no input follows `src`. `dst` must not be empty.
    pub(super) fn step(&mut self, src: &[u8], dst: &mut [u8], last: bool) -> Result<Step> {
        let format = self.codec.format();
        let need_input = || if last { Err(Error::truncated()) } else { Ok(Step::NeedsInput) };
        let end = |trailing_garbage| Ok(Step::Ended { trailing_garbage });
        let (mut consumed, mut produced, mut unchecked) = (0, 0, None);
        match &mut self.phase {
            CursorPhase::Start if format == Format::Zstd => self.phase = CursorPhase::Frame,
            CursorPhase::Start if format == Format::Lz4 => match lz4::Header::at(src) {
                lz4::Header::Cut if !last => return Ok(Step::NeedsInput),
                lz4::Header::Cut | lz4::Header::Other => self.phase = CursorPhase::Frame,
                lz4::Header::Independent { descriptor, len, content_size } => {
                    let frame =
                        lz4::Frame::begin(&self.codec, &mut self.frames, descriptor, content_size)?;
                    (self.phase, consumed) = (CursorPhase::Lz4(Box::new(frame)), len);
                    self.end_tracker.feed(&src[..len]);
                }
            },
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
            CursorPhase::Body | CursorPhase::Frame | CursorPhase::Lz4(_) => {
                let step = match self.decode(src, dst) {
                    // Only its decoder can tell where a legacy LZ4 frame ends.
                    Err(error) if error.kind() == ErrorKind::TrailingData => {
                        self.end_member();
                        self.end_tracker.end_unmarked = true;
                        return end(true);
                    }
                    step => step?,
                };
                (consumed, produced) = (step.consumed, step.produced);
                self.end_tracker.feed(&src[..consumed]);
                self.member_len += produced as u64;
                match format {
                    Format::Gzip | Format::Zlib if step.detail.ended => {
                        self.phase = CursorPhase::Trailer(None)
                    }
                    _ if step.detail.ended => self.end_member(),
                    _ if consumed + produced > 0 => {}
                    _ if last && step.detail.may_end => {
                        self.end_member();
                        self.end_tracker.end_unmarked = !step.detail.has_length;
                    }
                    _ => return need_input(),
                }
            }
            CursorPhase::Trailer(stored_checksum) => {
                let Some(&word) = src.first_chunk::<4>() else { return need_input() };
                let trailer = Trailer {
                    checksum: stored_checksum.unwrap_or(word),
                    len: stored_checksum.and(Some(word)),
                };
                *stored_checksum = Some(word);
                consumed = word.len();
                self.end_tracker.feed(&word);
                let is_whole = self.body.sum.is_ended_by(trailer);
                if self.body.has_skipped {
                    unchecked = Some((self.body.sum.take(), trailer));
                } else {
                    self.body.sum.check(trailer)?;
                }
                if is_whole {
                    self.end_member();
                }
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
        self.consumed += consumed as u64;
        Ok(Step::Advanced { consumed, produced, unchecked })
    }

    fn decode(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let room = dst.len().min(FRAME_STEP);
        match &mut self.phase {
            CursorPhase::Body => self.body.step(&self.codec, src, dst),
            CursorPhase::Lz4(frame) => {
                frame.step(&self.codec, &mut self.frames, src, &mut dst[..room])
            }
            _ => self.codec.session.step(&mut self.frames, Task::Decode, src, &mut dst[..room]),
        }
    }

    /// The summary, without its `bytes_out`, of a stream that has [ended](Step::Ended).
    pub(super) fn check_end(&self, trailing_garbage: bool) -> Result<Summary> {
        let bytes_in = self.consumed - if trailing_garbage { self.padding } else { 0 };
        Ok(Summary { bytes_in, ..self.end_tracker.check_end(&self.codec, trailing_garbage)? })
    }

    fn end_member(&mut self) {
        self.end_tracker.end_member();
        self.last_member_len = Some(std::mem::take(&mut self.member_len));
        self.phase = CursorPhase::AfterMember;
    }
}
