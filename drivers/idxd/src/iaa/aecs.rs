//! The state block (AECS) from which the compressor takes a block's header and codes.

use bytemuck::{Pod, Zeroable};
use wd_core::comp::deflate::{
    Code, DISTANCE_SYMBOLS, DYNAMIC, END_OF_BLOCK, FIXED, Header, Held, LITLEN_SYMBOLS, Writer,
    fixed_codes,
};

const MOST_CODE_BITS: usize = 15;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct Aecs {
    checksum_seeds: [u32; 2],
    reserved: [u32; 5],
    pending_bits: u32,
    /// What the device writes before the first symbol.
    pending: [u8; 256],
    pub(super) tables: Tables,
}

/// For each symbol its code, or after a counting pass its count.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tables {
    litlen: [u32; LITLEN_SYMBOLS],
    reserved: [u32; 2],
    distance: [u32; DISTANCE_SYMBOLS],
    reserved_too: [u32; 2],
}

impl Aecs {
    pub(super) fn fixed(is_final: bool) -> Self {
        let (mut aecs, (litlen, distance)) = (Self::zeroed(), fixed_codes());
        (aecs.pending[0], aecs.pending_bits) = (FIXED as u8 | u8::from(is_final), 3);
        aecs.set_codes(&litlen, &distance);
        aecs
    }

    /// The shorter of a block in fixed codes and one with its own, for `len` bytes that have these
    /// `counts`. Also returns how many bytes its header and codes take, which leaves out the extra bits.
    pub(super) fn fitting(counts: &Tables, len: usize, is_final: bool) -> (Self, usize) {
        // A wrong count must not overflow the sums.
        let mut litlen_counts = counts.litlen.map(|count| count.min(len as u32));
        let distance_counts = counts.distance.map(|count| count.min(len as u32));
        litlen_counts[END_OF_BLOCK] = 1;
        let litlen = Code::fitting(&litlen_counts, MOST_CODE_BITS);
        let distance = Code::fitting(&distance_counts, MOST_CODE_BITS);
        let header = Header::describing(&litlen.lens, &distance.lens);
        let (fixed_litlen, fixed_distance) = fixed_codes();
        let dynamic = header.bits() + litlen.cost(&litlen_counts) + distance.cost(&distance_counts);
        let fixed = fixed_litlen.cost(&litlen_counts) + fixed_distance.cost(&distance_counts);

        let mut aecs = Self::zeroed();
        let pending_bits = 3 + header.bits();
        if fixed <= dynamic || pending_bits > 8 * aecs.pending.len() {
            return (Self::fixed(is_final), fixed / 8);
        }
        let mut out = Writer::new(&mut aecs.pending, Held::default());
        out.put(DYNAMIC | u64::from(is_final), 3);
        header.write(&mut out);
        aecs.pending_bits = pending_bits as u32;
        aecs.set_codes(&litlen, &distance);
        (aecs, dynamic / 8)
    }

    fn set_codes<const L: usize, const D: usize>(&mut self, litlen: &Code<L>, distance: &Code<D>) {
        fill(&mut self.tables.litlen, litlen);
        fill(&mut self.tables.distance, distance);
    }
}

/// An entry has the length from bit 15 on, and below that the code, with its first bit highest.
fn fill<const N: usize>(entries: &mut [u32], code: &Code<N>) {
    for ((entry, word), len) in entries.iter_mut().zip(code.words()).zip(code.lens) {
        *entry = u32::from(len) << 15 | u32::from(word.reverse_bits()) >> (16 - len);
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// `linux/idxd.h` does not have these. They are what the kernel's iaa_crypto and QPL use.
    #[test]
    fn the_layout_and_the_fixed_codes_are_those_of_other_drivers() {
        let offsets =
            [offset_of!(Aecs, pending_bits), offset_of!(Aecs, pending), offset_of!(Aecs, tables)];
        assert_eq!(
            (offsets, offset_of!(Tables, distance), size_of::<Aecs>()),
            ([28, 32, 288], 1152, 1568)
        );
        let Tables { litlen, distance, .. } = Aecs::fixed(true).tables;
        assert_eq!(
            [litlen[0], litlen[144], litlen[256], litlen[285]],
            [0x40030, 0x48190, 0x38000, 0x400c5]
        );
        assert_eq!([distance[0], distance[29]], [0x28000, 0x2801d]);
    }
}
