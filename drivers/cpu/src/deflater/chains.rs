//! Hash chains: for each position, the last one before it that starts with the same bytes.
//!
//! Positions wrap, so a link may be stale. It is only a hint: its distance and its bytes are always
//! compared.

use std::mem::replace;

use bytemuck::Zeroable;

use super::{
    kernel::Kernel,
    window::{OVERHANG, RING, Window},
};

/// Positions are hashed this many at a time, so that their hashes stay in the cache.
const GROUP: usize = 1024;
/// This many even positions are hashed at once, and as many odd ones.
const VECTOR: usize = 16;

#[derive(Zeroable)]
pub(super) struct Tables {
    /// Chains of 4 or 5 bytes, and longer ones for data in which those are crowded.
    pub(super) base_and_long: [Chains; 2],
    /// Chains of 3 bytes, of which only the first link is used.
    pub(super) triples: Chains,
}

impl Tables {
    #[inline(always)]
    pub(super) fn base(&self) -> &Chains {
        &self.base_and_long[0]
    }

    #[inline(always)]
    pub(super) fn long(&self) -> &Chains {
        &self.base_and_long[1]
    }

    /// Input of a known, short `len` gets small tables, which take less time to clear.
    pub(super) fn reset(&mut self, most_bits: u32, len: usize) {
        let bits = (len.max(64).ilog2() + 2).min(most_bits);
        self.base_and_long.iter_mut().for_each(|chains| chains.reset(bits));
        self.triples.reset(bits.min(14));
    }
}

#[derive(Zeroable)]
pub(super) struct Chains {
    /// The last position with each hash.
    heads: [u16; 1 << 16],
    links: [u16; RING],
    /// How many bytes the positions of a chain share, but for collisions. 0 before the first use.
    prefix: usize,
    /// Hashes are narrowed by this many bits.
    shift: u32,
    linked: usize,
}

impl Chains {
    fn reset(&mut self, hash_bits: u32) {
        (self.prefix, self.shift, self.linked) = (0, 16 - hash_bits, 0);
    }

    /// Links all that `window` has loaded since the last call, or since `from`, whichever is later.
    pub(super) fn update(
        &mut self,
        kernel: impl Kernel,
        window: &Window,
        prefix: usize,
        from: usize,
    ) {
        let mut at = self.linked;
        if self.prefix != prefix || at < from {
            // Every chain then ends at the first position, which leads to itself.
            let heads = &mut self.heads[..1 << 16 >> self.shift];
            kernel.run(
                #[inline(always)]
                || heads.fill(from as u16),
            );
            (self.prefix, at) = (prefix, from);
        }
        while at < window.loaded {
            let len = (GROUP - at % GROUP).min(window.loaded - at);
            kernel.run(
                #[inline(always)]
                || self.link(kernel, window, at as u16, len),
            );
            at += len;
        }
        self.linked = at;
        // A search may follow links from just past the input, and where they lead must not vary.
        let end = at % RING;
        self.links[end..RING.min(end + OVERHANG)].fill((at - 1) as u16);
        self.links[..(end + OVERHANG).saturating_sub(RING)].fill((at - 1) as u16);
    }

    #[inline(always)]
    fn link(&mut self, kernel: impl Kernel, window: &Window, start: u16, len: usize) {
        let mut hashes = [[[0; VECTOR]; 2]; GROUP / (2 * VECTOR)];
        let hashes = &mut hashes[..len.div_ceil(2 * VECTOR)];
        let (bytes, prefix, shift) = (window.from(start), self.prefix, self.shift % 16);
        match prefix.div_ceil(2) {
            2 => hash::<2>(bytes, prefix, shift, hashes),
            3 => hash::<3>(bytes, prefix, shift, hashes),
            4 => hash::<4>(bytes, prefix, shift, hashes),
            6 => hash::<6>(bytes, prefix, shift, hashes),
            _ => hash::<8>(bytes, prefix, shift, hashes),
        }
        let (links, mut at) = (&mut self.links[usize::from(start)..][..len], start);
        let mut swap = |hash: u16| {
            let earlier = replace(&mut self.heads[usize::from(hash)], at);
            at = at.wrapping_add(1);
            earlier
        };
        // Loads and stores bound this loop, so it merges those that it can.
        let (whole, rest) = links.as_chunks_mut::<{ 2 * VECTOR }>();
        for (links, &hashes) in whole.iter_mut().zip(&*hashes) {
            let words: [[u64; VECTOR / 4]; 2] = bytemuck::cast(hashes);
            for (index, links) in links.as_chunks_mut().0.iter_mut().enumerate() {
                let fours: [[u16; 4]; 2] =
                    [0, 1].map(|parity| bytemuck::cast(words[parity][index]));
                *links = kernel.collect(
                    #[inline(always)]
                    |at| swap(fours[at % 2][at / 2]),
                );
            }
        }
        for (at, link) in rest.iter_mut().enumerate() {
            *link = swap(hashes[whole.len()][at % 2][at / 2]);
        }
    }

    #[inline(always)]
    pub(super) fn prefix(&self) -> usize {
        self.prefix
    }

    /// The next position on the chain of `at`.
    #[inline(always)]
    pub(super) fn earlier(&self, at: u16) -> u16 {
        self.links[usize::from(at)]
    }
}

/// Works on pairs of bytes, for even and odd positions apart, which the compiler can vectorise.
#[inline(always)]
fn hash<const PAIRS: usize>(
    bytes: &[u8],
    prefix: usize,
    shift: u32,
    hashes: &mut [[[u16; VECTOR]; 2]],
) {
    const FACTORS: [u16; 3] = [0x9e37, 0x6d2b, 0xb5ad];
    let last_mask = if prefix % 2 == 1 { 0xff } else { 0xffff };
    for (index, both) in hashes.iter_mut().enumerate() {
        let bytes: &[u8; 4 * VECTOR] =
            bytes[2 * VECTOR * index..].first_chunk().expect("the ring has an overhang");
        for (parity, hashes) in both.iter_mut().enumerate() {
            let mut mixed = [0_u16; VECTOR];
            for nth in 0..PAIRS {
                let pairs: [u16; VECTOR] =
                    bytemuck::pod_read_unaligned(&bytes[parity + 2 * nth..][..2 * VECTOR]);
                let mask = if nth == PAIRS - 1 { last_mask } else { 0xffff };
                for (hash, pair) in mixed.iter_mut().zip(pairs) {
                    *hash = (*hash ^ *hash >> 7)
                        .wrapping_add(u16::from_le(pair) & mask)
                        .wrapping_mul(FACTORS[nth % 3]);
                }
            }
            *hashes = mixed.map(|hash| hash >> shift);
        }
    }
}
