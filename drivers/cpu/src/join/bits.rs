//! Reads a stream by bit position, least significant bit first.

/// How many bits of a [`peek`] are valid at the worst alignment.
pub(super) const PEEK_BITS: usize = 57;

/// The bits from `position` on. Those past the end of the stream are zero.
#[inline(always)]
pub(super) fn peek(stream: &[u8], position: usize) -> u64 {
    peek_within(stream, position).unwrap_or_else(|| peek_tail(stream, position))
}

/// Like [`peek`], but `None` where that would need padding.
#[inline(always)]
pub(super) fn peek_within(stream: &[u8], position: usize) -> Option<u64> {
    let byte = position / 8;
    let word = stream.get(byte..byte + 8)?.first_chunk()?;
    Some(u64::from_le_bytes(*word) >> (position % 8))
}

#[cold]
fn peek_tail(stream: &[u8], position: usize) -> u64 {
    let tail = stream.get(position / 8..).unwrap_or_default();
    let word = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    word >> (position % 8)
}

/// A cursor for header fields. It may run past the end, where it reads zeros.
pub(super) struct Reader<'a> {
    stream: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(stream: &'a [u8], position: usize) -> Self {
        Self { stream, position }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn peek(&self, count: usize) -> usize {
        peek(self.stream, self.position) as usize & ((1 << count) - 1)
    }

    pub(super) fn skip(&mut self, count: usize) {
        self.position += count;
    }

    pub(super) fn take(&mut self, count: usize) -> usize {
        let value = self.peek(count);
        self.skip(count);
        value
    }

    pub(super) fn align_to_byte(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }
}
