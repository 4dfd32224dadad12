//! Ends chunks where the content says, so that an edit changes only the output near it.
//!
//! It uses a gear hash, whose top bits depend on the last 64 bytes alone.

/// A chunk starts with 32 KiB of history to index, so shorter ones would be slow.
const MIN_CHUNK: usize = 16 << 10;
/// After the minimum, a cut comes every 32 KiB on average.
const CUT_BITS: u32 = 15;

/// SplitMix64's output. Another table would move every cut, and cost rsync's users a full transfer.
const GEAR: [u64; 256] = {
    let (mut table, mut index) = ([0; 256], 0);
    while index < table.len() {
        let mut word = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        table[index] = word ^ word >> 31;
        index += 1;
    }
    table
};

#[derive(Default)]
pub(super) struct Cutter {
    hash: u64,
}

impl Cutter {
    /// Takes `input` up to the first cut, and returns that length if there is one. The chunk has
    /// `chunk_len` bytes so far.
    pub(super) fn find(&mut self, input: &[u8], chunk_len: usize) -> Option<usize> {
        let least = MIN_CHUNK.saturating_sub(chunk_len);
        // Earlier bytes are shifted out before a cut is allowed.
        let start = least.saturating_sub(u64::BITS as usize).min(input.len());
        (start + 1..).zip(&input[start..]).find_map(|(len, &byte)| {
            self.hash = (self.hash << 1).wrapping_add(GEAR[usize::from(byte)]);
            (self.hash >> (u64::BITS - CUT_BITS) == 0 && len >= least).then_some(len)
        })
    }
}
