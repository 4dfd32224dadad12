//! Cuts the input where a member or an independent chunk seems to start. These are only guesses.

use std::{io::Read, ops::Range};

use memchr::memmem;

use super::{Edge, KIB, plan::Plan};
use crate::{Error, Format, io::read_some};

pub(super) const READ_SIZE: usize = 128 * KIB;
const SYNC_MARKER: &[u8] = &[0, 0, 0xff, 0xff];
/// Every pattern shows within this many bytes.
const PATTERN_LEN: usize = 4;

pub(super) struct Splitter<R> {
    input: R,
    format: Format,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// What the unread bytes start at.
    start: Option<Edge>,
    is_exhausted: bool,
    /// Why the input ended early. It counts only once all before it has been decoded.
    pub(super) failure: Option<Error>,
}

pub(super) struct Cut<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) start: Option<Edge>,
    pub(super) end: Option<Edge>,
}

impl<R: Read> Splitter<R> {
    /// `head` is what has been read from `input` already.
    pub(super) fn new(format: Format, head: Vec<u8>, input: R) -> Self {
        Self {
            input,
            format,
            unread: 0..head.len(),
            buffer: head,
            start: matches!(format, Format::Gzip | Format::Zstd).then_some(Edge::Member),
            is_exhausted: false,
            failure: None,
        }
    }

    /// Whether the input starts like BGZF, whose members are small.
    pub(super) fn seems_blocked(&self) -> bool {
        let head = &self.buffer[self.unread.clone()];
        self.format == Format::Gzip && head.get(12..14) == Some(b"BC")
    }

    /// The next piece, which is never empty.
    pub(super) fn cut(&mut self, plan: &Plan) -> Option<Cut<'_>> {
        let (len, end) = self.find_end(plan);
        let bytes = &self.buffer[self.unread.start..][..len];
        self.unread.start += len;
        (len > 0).then(|| Cut { bytes, start: std::mem::replace(&mut self.start, end), end })
    }

    fn find_end(&mut self, plan: &Plan) -> (usize, Option<Edge>) {
        let (edge, longest) = (plan.edge, plan.longest());
        let mut from = plan.target;
        loop {
            let held = &self.buffer[self.unread.clone()];
            let held = &held[..held.len().min(longest)];
            if let Some(end) = edges(self.format, edge, held, from).next() {
                return (end, Some(edge));
            }
            from = from.max(held.len().saturating_sub(PATTERN_LEN));
            if held.len() < longest && !self.is_exhausted {
                self.read_more(longest);
            } else if held.len() < longest && edge == Edge::Member {
                return (held.len(), Some(edge));
            } else if !plan.is_informed
                && self.format == Format::Gzip
                && let Some(end) = edges(self.format, Edge::Member, held, 1).next()
            {
                // No markers: passing one member will show whether the file has many.
                return (end, Some(Edge::Member));
            } else {
                let early = &held[..held.len().min(plan.target + PATTERN_LEN)];
                let end = edges(self.format, edge, early, 1).last();
                return (end.unwrap_or(held.len()), end.and(Some(edge)));
            }
        }
    }

    fn read_more(&mut self, longest: usize) {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let end = self.unread.end + READ_SIZE;
        if self.buffer.len() < end {
            self.buffer.reserve_exact(longest + READ_SIZE - self.buffer.len());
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

/// The places in `bytes` that look like `edge`, with a pattern that starts at `from` or later.
fn edges(format: Format, edge: Edge, bytes: &[u8], from: usize) -> impl Iterator<Item = usize> {
    const RESERVED_FLAGS: u8 = 0xe0;
    let pattern: &[u8] = match (edge, format) {
        (Edge::Marker, _) => SYNC_MARKER,
        (Edge::Member, Format::Zstd) => &[0x28, 0xb5, 0x2f, 0xfd],
        (Edge::Member, _) => &[0x1f, 0x8b, 8],
    };
    let found = memmem::find_iter(bytes.get(from..).unwrap_or_default(), pattern);
    found.map(move |at| from + at).filter_map(move |at| match (edge, format) {
        (Edge::Marker, _) => Some(at + SYNC_MARKER.len()),
        (Edge::Member, Format::Zstd) => Some(at),
        (Edge::Member, _) => (bytes.get(at + 3)? & RESERVED_FLAGS == 0).then_some(at),
    })
}
