//! Reads deflate's bit stream, lowest bit first.

/// After a [`refill`](Self::refill), at least 56 bits may be consumed and 64 looked at. Past the end of
/// the input they are zeros, so callers ask [`has_overrun`](Self::has_overrun) before they trust them.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    pub input: &'a [u8],
    /// The first byte that `count` does not cover.
    pub next: usize,
    pub buffer: u64,
    pub count: u32,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub fn at_bit(input: &'a [u8], position: usize) -> Self {
        let mut bits = Self { input, next: position / 8, buffer: 0, count: 0 };
        bits.refill();
        bits.consume(position as u32 % 8);
        bits
    }

    #[inline(always)]
    pub fn refill(&mut self) {
        let word = match self.input.get(self.next..).and_then(<[u8]>::first_chunk) {
            Some(&word) => u64::from_le_bytes(word),
            None => last_word(self.input, self.next),
        };
        self.buffer |= word << self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn consume(&mut self, bits: u32) {
        self.buffer >>= bits;
        self.count -= bits;
    }

    #[inline(always)]
    pub fn take(&mut self, bits: u32) -> usize {
        let value = self.buffer & ((1 << bits) - 1);
        self.consume(bits);
        value as usize
    }

    /// How many bits have been consumed.
    #[inline(always)]
    pub fn position(&self) -> usize {
        8 * self.next - self.count as usize
    }

    /// How many bytes have been consumed, in whole or in part.
    #[inline(always)]
    pub fn bytes_read(&self) -> usize {
        self.next - self.count as usize / 8
    }

    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        self.bytes_read() > self.input.len()
    }
}

#[cold]
fn last_word(input: &[u8], start: usize) -> u64 {
    let bytes = input.get(start..).unwrap_or_default();
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}
