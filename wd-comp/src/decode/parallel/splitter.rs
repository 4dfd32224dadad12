//! Cuts the input where a member or a block seems to start.

use std::{io::Read, num::NonZeroU8, time::Instant};

use memchr::memmem;

use super::{
    Boundary, KIB,
    finder::{Headers, LONGEST_HEADER, find_block},
    input::Input,
    lz4::{self, Descriptor},
    plan::{SplitPlan, TARGET_OUTPUT_LEN, Unit},
};
use crate::Format;

/// The most bytes needed to recognise a member.
const PATTERN_LEN: usize = 4;
/// If no usual header is found, this much of the input is searched again for any.
const SECOND_SEARCH: usize = 128 * KIB;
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
    /// The LZ4 frame that the input is in, and how far into the unread bytes its next block starts.
    lz4_place: Option<(Descriptor, usize)>,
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
    pub(super) fn new(format: Format, lz4_place: Option<(Descriptor, usize)>) -> Self {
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
                self.pause.0 = 0;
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
        let pause = (2 * self.pause.0 + 1).min(LONGEST_PAUSE);
        (self.pause, self.headers) = ((pause, pause - 1), Headers::Usual);
        (limit, None)
    }

    /// Whole blocks of one frame, or else the bytes up to the next block.
    fn after_lz4_blocks<R: Read>(
        &mut self,
        source: &mut Source<'_, R>,
        plan: &mut SplitPlan,
    ) -> Cut {
        let Some((mut descriptor, mut end)) = self.lz4_place else {
            source.fill(1);
            return (source.held(plan.max_input_len()).len(), None);
        };
        let fits = plan.make_room(descriptor.largest_block());
        let (limit, mut plain) = (plan.max_input_len(), 0);
        while (end == 0 || plain > 0) && plain < TARGET_OUTPUT_LEN && source.fill(end + 4) {
            let word = *source.held(end + 4).last_chunk().expect("it has been filled");
            match descriptor.block(word) {
                Some((len, most))
                    if end == 0
                        || (end + len <= limit && plain + most <= plan.output_capacity()) =>
                {
                    (end, plain) = (end + len, plain + most.max(len));
                    if end > limit {
                        break;
                    }
                }
                None if end == 0 => {
                    // The longest header has 15 bytes.
                    source.fill(descriptor.ending_len() + 15);
                    let next =
                        source.held(limit).get(descriptor.ending_len()..).map(lz4::Header::at);
                    let Some(lz4::Header::Independent { descriptor: next, len, .. }) = next else {
                        self.lz4_place = None;
                        return (source.held(limit).len(), None);
                    };
                    (end, descriptor) = (descriptor.ending_len() + len, next);
                }
                _ => break,
            }
        }
        let wanted = end.max(1).min(limit);
        source.fill(wanted);
        // With part of a block's first word, there is nothing to cut yet, unless no more will come.
        let len = source
            .held(if end == 0 && source.input.is_exhausted { limit } else { end.min(limit) })
            .len();
        self.lz4_place = end.checked_sub(len).map(|left| (descriptor, left));
        (len, (len == end && fits).then_some(Boundary::Lz4Block(descriptor)))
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
