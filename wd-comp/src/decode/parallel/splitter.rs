//! Cuts the input where a member or an independent chunk seems to start. These are only guesses.

use std::{io::Read, ops::Range};

use memchr::memmem;

use super::{Boundary, KIB, plan::SplitPlan};
use crate::{Error, Format, io::read_some};

pub(super) const READ_SIZE: usize = 128 * KIB;
const SYNC_MARKER: &[u8] = &[0, 0, 0xff, 0xff];
/// The most bytes needed to recognise a boundary.
const PATTERN_LEN: usize = 4;

pub(super) struct Splitter<R> {
    input: R,
    format: Format,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The boundary at the start of the unread bytes, if any.
    start: Option<Boundary>,
    is_exhausted: bool,
    /// The read error that ended the input. It is reported only after the input before it has been
    /// decoded.
    pub(super) failure: Option<Error>,
}

pub(super) struct InputPiece<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) start: Option<Boundary>,
    pub(super) end: Option<Boundary>,
}

impl<R: Read> Splitter<R> {
    /// `head` is what has been read from `input` already.
    pub(super) fn new(format: Format, head: Vec<u8>, input: R) -> Self {
        Self {
            input,
            format,
            unread: 0..head.len(),
            buffer: head,
            start: matches!(format, Format::Gzip | Format::Zstd).then_some(Boundary::Member),
            is_exhausted: false,
            failure: None,
        }
    }

    /// Whether the input starts like BGZF, whose members are small.
    pub(super) fn looks_like_bgzf(&self) -> bool {
        let head = &self.buffer[self.unread.clone()];
        self.format == Format::Gzip && head.get(12..14) == Some(b"BC")
    }

    /// The next piece, which is never empty.
    pub(super) fn cut(&mut self, plan: &SplitPlan) -> Option<InputPiece<'_>> {
        let (len, end) = self.find_end(plan);
        let bytes = &self.buffer[self.unread.start..][..len];
        self.unread.start += len;
        (len > 0).then(|| InputPiece { bytes, start: std::mem::replace(&mut self.start, end), end })
    }

    fn find_end(&mut self, plan: &SplitPlan) -> (usize, Option<Boundary>) {
        let (boundary, max_input_len) = (plan.boundary, plan.max_input_len());
        let mut from = plan.target;
        loop {
            let held = &self.buffer[self.unread.clone()];
            let held = &held[..held.len().min(max_input_len)];
            if let Some(end) = find_boundaries(self.format, boundary, held, from).next() {
                return (end, Some(boundary));
            }
            from = from.max(held.len().saturating_sub(PATTERN_LEN));
            if held.len() < max_input_len && !self.is_exhausted {
                self.read_more(max_input_len);
            } else if held.len() < max_input_len && boundary == Boundary::Member {
                return (held.len(), Some(boundary));
            } else if !plan.has_stats
                && self.format == Format::Gzip
                && let Some(end) = find_boundaries(self.format, Boundary::Member, held, 1).next()
            {
                // There are no sync markers. Cut at the next member, whose length will show whether
                // the file has many small ones.
                return (end, Some(Boundary::Member));
            } else {
                let early = &held[..held.len().min(plan.target + PATTERN_LEN)];
                let end = find_boundaries(self.format, boundary, early, 1).last();
                return (end.unwrap_or(held.len()), end.and(Some(boundary)));
            }
        }
    }

    fn read_more(&mut self, max_input_len: usize) {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let end = self.unread.end + READ_SIZE;
        if self.buffer.len() < end {
            self.buffer.reserve_exact(max_input_len + READ_SIZE - self.buffer.len());
            self.buffer.resize(end, 0);
        }
        let read = read_some(&mut self.input, &mut self.buffer[self.unread.end..end]);
        let read = read.unwrap_or_else(|error| {
            self.failure = Some(error);
            0
        });
        self.unread.end += read;
        self.is_exhausted = read == 0;
    }
}

/// The offsets in `bytes` that look like `boundary`, searching from `from`.
fn find_boundaries(
    format: Format,
    boundary: Boundary,
    bytes: &[u8],
    from: usize,
) -> impl Iterator<Item = usize> {
    const RESERVED_FLAGS: u8 = 0xe0;
    let pattern: &[u8] = match (boundary, format) {
        (Boundary::Marker, _) => SYNC_MARKER,
        (Boundary::Member, Format::Zstd) => &[0x28, 0xb5, 0x2f, 0xfd],
        (Boundary::Member, _) => &[0x1f, 0x8b, 8],
    };
    let found = memmem::find_iter(bytes.get(from..).unwrap_or_default(), pattern);
    found.map(move |at| from + at).filter_map(move |at| match (boundary, format) {
        (Boundary::Marker, _) => Some(at + SYNC_MARKER.len()),
        (Boundary::Member, Format::Zstd) => Some(at),
        (Boundary::Member, _) => (bytes.get(at + 3)? & RESERVED_FLAGS == 0).then_some(at),
    })
}
