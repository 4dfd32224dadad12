//! The last 64 KiB of input.
//!
//! Positions are 16 bits wide and wrap, so nothing is ever shifted and no index needs a check.

use bytemuck::Zeroable;

use super::kernel::WIDTH;

pub(super) const RING: usize = 1 << 16;
/// The farthest that a match may reach back.
pub(super) const REACH: usize = 1 << 15;
/// Input is loaded, linked and parsed up to this many bytes at a time.
pub(super) const BATCH: usize = 1 << 14;
/// A search reads up to here past a position.
pub(super) const OVERHANG: usize = 10 * WIDTH;

#[derive(Zeroable)]
pub(super) struct Window {
    /// The ring is followed by a copy of its start, so that no read has to wrap.
    bytes: [u8; RING + OVERHANG],
    /// How much of the stream has been loaded.
    pub(super) loaded: usize,
}

impl Window {
    pub(super) fn reset(&mut self) {
        self.loaded = 0;
        // A search may look just before the input, and what it sees there must not vary.
        self.bytes[RING - OVERHANG..].fill(0);
    }

    /// Takes the start of `input`, and returns how much that is. Batches are aligned, so none wraps.
    /// Zeros follow what has been loaded, whichever way a read gets there.
    pub(super) fn load(&mut self, input: &[u8]) -> usize {
        let input = &input[..input.len().min(BATCH - self.loaded % BATCH)];
        let start = self.loaded % RING;
        let (batch, after) = self.bytes[start..].split_at_mut(input.len());
        batch.copy_from_slice(input);
        after[..OVERHANG].fill(0);
        self.bytes[..(start + input.len() + OVERHANG).saturating_sub(RING)].fill(0);
        if start < OVERHANG && self.loaded >= RING {
            self.bytes.copy_within(..OVERHANG, RING);
        }
        self.loaded += input.len();
        input.len()
    }

    #[inline(always)]
    pub(super) fn stretch(&self, at: u16, offset: usize) -> &[u8; WIDTH] {
        self.from(at)[offset..].first_chunk().expect("the ring has an overhang")
    }

    /// The four bytes at `at`, the first lowest.
    #[inline(always)]
    pub(super) fn word(&self, at: u16) -> u32 {
        let &[a, b, c, d, ..] = self.stretch(at, 0);
        u32::from_le_bytes([a, b, c, d])
    }

    /// The bytes from `at` to the end of the overhang.
    #[inline(always)]
    pub(super) fn from(&self, at: u16) -> &[u8] {
        &self.bytes[usize::from(at)..]
    }

    /// A range of the stream, in two parts, unless it has been overwritten.
    pub(super) fn recent(&self, from: usize, len: usize) -> Option<[&[u8]; 2]> {
        let (start, is_intact) = (from % RING, self.loaded - from <= RING - OVERHANG);
        let first = len.min(RING - start);
        is_intact.then(|| [&self.bytes[start..start + first], &self.bytes[..len - first]])
    }
}
