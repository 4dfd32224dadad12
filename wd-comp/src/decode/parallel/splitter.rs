//! Cuts the input where a member or a block seems to start.

use std::{io::Read, num::NonZeroU8, time::Instant};

use memchr::memmem;

use super::{
    Boundary, KIB,
    finder::{Headers, LONGEST_HEADER, find_block},
    input::Input,
    lz4::{self, Descriptor, Item},
    plan::{SplitPlan, TARGET_OUTPUT_LEN, Unit},
};
use crate::Format;

/// The most bytes needed to recognise a member.
const PATTERN_LEN: usize = 4;
/// If no usual header is found, this much of the input is searched again for any.
const SECOND_SEARCH: usize = 128 * KIB;
/// Less of an LZ4 frame is not worth a request.
const MIN_LZ4_PIECE: usize = 16 * KIB;
/// After a search in vain, up to this many pieces are cut with none.
const LONGEST_PAUSE: u32 = 63;

pub(super) struct Splitter {
    format: Format,
    /// The boundary at the start of the unread bytes, if any, and the byte before them.
    start: Option<Boundary>,
    byte_before: u8,
    headers: Headers,
    /// How many pieces the last pause in the search for blocks had, and how many of them are left.
    pause: (u32, u32),
    /// `None` from the first LZ4 frame on whose blocks are not independent.
    lz4_place: Option<lz4::Place>,
}

pub(super) struct InputPiece<'a> {
    pub(super) byte_before: u8,
    pub(super) bytes: &'a [u8],
    pub(super) start: Option<Boundary>,
    pub(super) end: Option<Boundary>,
}

/// The length of a piece, and what it ends at.
type Cut = (usize, Option<Boundary>);

impl Splitter {
    pub(super) fn new(format: Format, lz4_place: Option<lz4::Place>) -> Self {
        Self {
            format,
            start: None,
            byte_before: 0,
            headers: Headers::Usual,
            pause: (0, 0),
            lz4_place,
        }
    }

    /// The next piece. It is empty only if the input has ended or paused.
    pub(super) fn cut<'a, R: Read>(
        &mut self,
        input: &'a mut Input<R>,
        plan: &mut SplitPlan,
    ) -> InputPiece<'a> {
        let mut source = Source { input, since: Instant::now() };
        let (len, end) = match plan.unit {
            Unit::Members => self.after_members(&mut source, plan),
            Unit::Blocks => self.after_blocks(&mut source, plan),
            Unit::Lz4Blocks => self.after_lz4_blocks(&mut source, plan),
        };
        let piece = InputPiece {
            byte_before: self.byte_before,
            bytes: input.consume(len),
            start: self.start,
            end,
        };
        if let Some(&last) = piece.bytes.last() {
            (self.start, self.byte_before) = (end, last);
        }
        piece
    }

    fn after_members<R: Read>(&self, source: &mut Source<'_, R>, plan: &SplitPlan) -> Cut {
        let (mut from, limit) = (plan.target, plan.max_input_len());
        loop {
            let held = source.held(limit);
            if let Some(end) = find_members(self.format, held, from).next() {
                return (end, Some(Boundary::Member));
            }
            from = from.max(held.len().saturating_sub(PATTERN_LEN));
            if held.len() == limit {
                let end = find_members(self.format, held, 1).last();
                return (end.unwrap_or(limit), end.and(Some(Boundary::Member)));
            }
            if !source.read_more() {
                // A worker stops before a member that is cut short.
                return (
                    source.held(limit).len(),
                    source.input.is_exhausted.then_some(Boundary::Member),
                );
            }
        }
    }

    fn after_blocks<R: Read>(&mut self, source: &mut Source<'_, R>, plan: &SplitPlan) -> Cut {
        let (mut from, limit) = (plan.target, plan.max_input_len());
        if self.pause.1 > 0 {
            self.pause.1 -= 1;
            source.fill(limit / 2);
            return (source.held(limit).len(), None);
        }
        let at_bit = |bit: usize| {
            (bit.div_ceil(8), NonZeroU8::new(((bit - 1) % 8 + 1) as u8).map(Boundary::Block))
        };
        loop {
            let held = source.held(limit);
            let to = held.len().saturating_sub(LONGEST_HEADER * KIB / 1024);
            if let Some(bit) = find_block(held, from..to, self.headers) {
                // A few blocks that can be found say little about the many around them.
                self.pause.0 = self.pause.0.saturating_sub(1);
                return at_bit(bit);
            }
            from = from.max(to);
            if held.len() == limit {
                break;
            }
            if !source.read_more() {
                return (source.held(limit).len(), None);
            }
        }
        let again = plan.target..from.min(plan.target + SECOND_SEARCH);
        if let Some(bit) = find_block(source.held(limit), again, Headers::Any) {
            self.headers = Headers::Any;
            return at_bit(bit);
        }
        let pause = (4 * self.pause.0 + 3).min(LONGEST_PAUSE);
        (self.pause, self.headers) = ((pause, pause - 1), Headers::Usual);
        (limit, None)
    }

    /// Whole blocks of one frame, or else the bytes up to the next block that is worth a request.
    fn after_lz4_blocks<R: Read>(
        &mut self,
        source: &mut Source<'_, R>,
        plan: &mut SplitPlan,
    ) -> Cut {
        let Some(lz4::Place { mut frame, offset: mut end }) = self.lz4_place else {
            source.fill(1);
            return (source.held(plan.max_input_len()).len(), None);
        };
        let fits = |plan: &mut SplitPlan, frame: Descriptor| plan.make_room(frame.largest_block());
        let mut are_blocks = end == 0 && frame.is_some_and(|frame| fits(plan, frame));
        let (limit, mut plain, mut is_lost) = (plan.max_input_len(), 0, false);
        while end < limit && plain < TARGET_OUTPUT_LEN {
            let wanted = end + if frame.is_some() { 4 } else { lz4::LONGEST_HEADER };
            source.fill(wanted);
            let (len, most);
            (len, most, frame) =
                match lz4::next_item(frame, source.held(wanted).get(end..).unwrap_or_default()) {
                    Item::Cut => break,
                    Item::Unknown => {
                        (is_lost, end) = (true, limit);
                        break;
                    }
                    Item::Block { len, most } if are_blocks => {
                        if end > 0 && (end + len > limit || plain + most > plan.output_capacity()) {
                            break;
                        }
                        (len, most.max(len), frame)
                    }
                    Item::Block { len, .. }
                        if end > 0 && (len >= MIN_LZ4_PIECE || end >= 8 * MIN_LZ4_PIECE) =>
                    {
                        break;
                    }
                    Item::Block { len, .. } => (len, 0, frame),
                    Item::Framing { .. } if are_blocks && end >= MIN_LZ4_PIECE => break,
                    Item::Framing { len, frame } => {
                        are_blocks = false;
                        (len, 0, frame)
                    }
                };
            (end, plain) = (end + len, plain + most);
        }
        source.fill(end.min(limit));
        // Part of a header or a length stays for the next piece, unless no more will come.
        let len = source
            .held(if end == 0 && source.input.is_exhausted { limit } else { end.min(limit) })
            .len();
        self.lz4_place =
            end.checked_sub(len).filter(|_| !is_lost).map(|offset| lz4::Place { frame, offset });
        self.start = self.start.filter(|_| are_blocks || len == 0);
        (len, frame.filter(|_| len == end && !is_lost).map(Boundary::Lz4Block))
    }
}

/// The input while one piece is cut.
struct Source<'a, R> {
    input: &'a mut Input<R>,
    since: Instant,
}

impl<R: Read> Source<'_, R> {
    fn held(&self, limit: usize) -> &[u8] {
        let unread = self.input.unread();
        &unread[..unread.len().min(limit)]
    }

    /// Reads once, unless the input has ended, or paused.
    fn read_more(&mut self) -> bool {
        let reads = !self.input.is_exhausted && !self.input.has_paused;
        if reads {
            self.input.read_more(self.since);
        }
        reads
    }

    /// Whether it could read until `len` bytes are held.
    fn fill(&mut self, len: usize) -> bool {
        while self.input.unread().len() < len && self.read_more() {}
        self.input.unread().len() >= len
    }
}

/// The offsets in `bytes` at which a member seems to start, searching from `from`.
fn find_members(format: Format, bytes: &[u8], from: usize) -> impl Iterator<Item = usize> {
    const RESERVED_FLAGS: u8 = 0xe0;
    let pattern: &[u8] =
        if format == Format::Zstd { &[0x28, 0xb5, 0x2f, 0xfd] } else { &[0x1f, 0x8b, 8] };
    let found =
        memmem::find_iter(bytes.get(from..).unwrap_or_default(), pattern).map(move |at| from + at);
    found.filter(move |&at| {
        format == Format::Zstd || bytes.get(at + 3).is_some_and(|flags| flags & RESERVED_FLAGS == 0)
    })
}
