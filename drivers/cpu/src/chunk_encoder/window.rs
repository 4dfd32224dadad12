//! The last 32 KiB of input, and where each position's first bytes occurred before.
//!
//! Positions are 16 bits wide and wrap, so no table is ever shifted and no index needs a check. A
//! link may therefore be stale. It is only a hint: its distance and its bytes are always compared.
#![allow(unsafe_code)]

use std::mem::replace;

use super::avx2::WIDTH;

const RING: usize = 1 << 16;
const REACH: usize = 1 << 15;
/// Positions are linked this many at a time, ahead of the search.
pub(super) const BATCH: usize = 2048;
/// A search reads up to here past a position.
const OVERHANG: usize = 10 * WIDTH;
const SHORT_BITS: u32 = 14;

#[repr(C, align(64))]
pub(super) struct Window {
    /// Each batch is followed by the next one's start, so that no read has to wrap.
    bytes: [u8; RING + OVERHANG],
    /// The last position with each hash of `prefix` bytes.
    heads: [u16; 1 << 16],
    /// For each position, the one before it with its hash. Bytes, so that four are stored at once.
    links: [[u8; 2]; REACH],
    /// The same as `heads` for one byte fewer, but only of positions near a token's ends.
    shorts: [u16; 1 << SHORT_BITS],
    /// 5 in text, where chains of 4 bytes are crowded; 4 in binary data, where short matches pay.
    prefix: u16,
    short_multiplier: u32,
}

impl Window {
    pub(super) fn new() -> Box<Self> {
        // SAFETY: every field is integers, for which zeros are valid.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Takes in the batch of `input` that starts at `from`. They come in order, from 0.
    #[inline(always)]
    pub(super) fn load(&mut self, input: &[u8], from: usize) {
        if from == 0 {
            // A search may look just before the input, and must not find the last one there.
            self.bytes[RING - OVERHANG..].fill(0);
        }
        let mut first = from;
        if from.is_multiple_of(REACH) {
            let prefix = input.get(from..).map_or(self.prefix, prefix_for);
            if from == 0 || prefix != self.prefix {
                self.forget_links(prefix);
                first = from.saturating_sub(REACH);
            }
        }
        for from in (first..=from).step_by(BATCH) {
            let start = from % RING / BATCH * BATCH;
            self.copy(input.get(from..).unwrap_or_default(), start);
            self.link(start);
        }
    }

    fn forget_links(&mut self, prefix: u16) {
        self.heads.fill(0);
        self.shorts.fill(0);
        self.prefix = prefix;
        self.short_multiplier = 0x1e35_a7bd << (8 * (5 - prefix));
    }

    /// Zeros follow the input's end.
    #[inline(always)]
    fn copy(&mut self, rest: &[u8], start: usize) {
        let bytes = &mut self.bytes[start..start + BATCH + OVERHANG];
        let len = rest.len().min(bytes.len());
        bytes[..len].copy_from_slice(&rest[..len]);
        bytes[len..].fill(0);
    }

    #[inline(always)]
    fn link(&mut self, start: usize) {
        let links = &mut self.links[start % REACH..][..BATCH];
        hash(&self.bytes[start..start + BATCH + OVERHANG], self.prefix, links);
        // Stores bound this loop, so it merges those that it can.
        let mut at = start as u16;
        for group in links.as_flattened_mut().as_chunks_mut().0 {
            let (hashes, mut earlier) = (u64::from_le_bytes(*group), 0);
            for shift in [0, 16, 32, 48] {
                let head = &mut self.heads[usize::from((hashes >> shift) as u16)];
                earlier |= u64::from(replace(head, at)) << shift;
                at = at.wrapping_add(1);
            }
            *group = earlier.to_le_bytes();
        }
    }

    /// How many bytes the positions of a chain share, but for collisions.
    #[inline(always)]
    pub(super) fn prefix(&self) -> u16 {
        self.prefix
    }

    #[inline(always)]
    pub(super) fn stretch(&self, at: u16, offset: usize) -> &[u8; WIDTH] {
        self.bytes[usize::from(at) + offset..].first_chunk().expect("the ring has an overhang")
    }

    /// The next position on the chain of `at`.
    #[inline(always)]
    pub(super) fn earlier(&self, at: u16) -> u16 {
        u16::from_le_bytes(self.links[usize::from(at) % REACH])
    }

    /// Notes `at` under its shorter prefix, and returns the position that was noted there before.
    #[inline(always)]
    pub(super) fn note_short(&mut self, at: u16) -> u16 {
        let &[a, b, c, d, ..] = self.stretch(at, 0);
        let hash = u32::from_le_bytes([a, b, c, d]).wrapping_mul(self.short_multiplier);
        replace(&mut self.shorts[(hash >> (32 - SHORT_BITS)) as usize], at)
    }
}

/// Judges by a sample of the next 32 KiB.
fn prefix_for(rest: &[u8]) -> u16 {
    let sample = rest[..rest.len().min(REACH)].iter().step_by(61);
    let is_binary =
        10 * sample.clone().filter(|byte| !(9..127).contains(*byte)).count() > sample.len();
    if is_binary { 4 } else { 5 }
}

/// Works in 16-bit lanes, on even and odd positions apart, which the compiler can vectorise.
#[inline(always)]
fn hash(bytes: &[u8], prefix: u16, hashes: &mut [[u8; 2]]) {
    let fifth = if prefix == 5 { u16::MAX } else { 0 };
    let stir = |hash: u16, pair: u16| (hash ^ hash >> 7).wrapping_add(pair);
    let pair = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    for even in (0..BATCH / 2).map(|half| 2 * half) {
        for at in [even, even + 1] {
            let four = stir(pair(at).wrapping_mul(0x9e37), pair(at + 2)).wrapping_mul(0x6d2b);
            hashes[at] = stir(four, pair(at + 3) & fifth).wrapping_mul(0xb5ad).to_le_bytes();
        }
    }
}
