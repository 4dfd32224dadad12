//! Canonical Huffman codes (RFC 1951, section 3.2.2).

use super::JoinError;

pub(super) const MAX_CODE_BITS: usize = 15;
pub(super) const MAX_SYMBOLS: usize = 288;

pub(super) struct Code {
    /// Ordered by length and then by value, which is the order of the codewords.
    symbols: [u16; MAX_SYMBOLS],
    groups: [Group; MAX_CODE_BITS + 1],
}

/// The codewords of one length, which are consecutive numbers.
#[derive(Clone, Copy)]
struct Group {
    first_codeword: u16,
    first_slot: u16,
    count: u16,
}

impl Code {
    pub(super) const EMPTY: Self = Self {
        symbols: [0; MAX_SYMBOLS],
        groups: [Group { first_codeword: 0, first_slot: 0, count: 0 }; MAX_CODE_BITS + 1],
    };

    /// Accepts an incomplete code: its spare codewords just do not decode.
    pub(super) fn new(lengths: &[u8]) -> Result<Self, JoinError> {
        let mut code = Self::EMPTY;
        for &length in lengths {
            code.groups[usize::from(length)].count += 1;
        }

        // Unused symbols are sorted too, which is cheaper than branching on them.
        let (mut codeword, mut slot) = (0_u32, code.groups[0].count);
        for (length, group) in code.groups.iter_mut().enumerate().skip(1) {
            codeword *= 2;
            group.first_codeword = codeword as u16;
            group.first_slot = slot;
            codeword += u32::from(group.count);
            slot += group.count;
            if codeword > 1 << length {
                return Err(JoinError::Malformed);
            }
        }

        let mut next_slots = code.groups.map(|group| group.first_slot);
        for (symbol, &length) in (0..).zip(lengths) {
            let slot = &mut next_slots[usize::from(length)];
            code.symbols[usize::from(*slot)] = symbol;
            *slot += 1;
        }
        Ok(code)
    }

    /// The symbols of one length, each with its codeword in stream bit order.
    pub(super) fn codewords(&self, length: usize) -> impl Iterator<Item = (usize, usize)> {
        let group = self.groups[length];
        let symbols = &self.symbols[group.first_slot.into()..][..group.count.into()];
        symbols.iter().zip(group.first_codeword..).map(move |(&symbol, codeword)| {
            let reversed = codeword.reverse_bits() >> (16 - length);
            (symbol.into(), reversed.into())
        })
    }

    /// The symbol that `bits` starts with and the length of its codeword.
    pub(super) fn decode(&self, bits: u64) -> Option<(usize, usize)> {
        let reversed = (bits as u16).reverse_bits();
        (1..=MAX_CODE_BITS).rev().find_map(|length| {
            let group = self.groups[length];
            let rank = (reversed >> (16 - length)).wrapping_sub(group.first_codeword);
            (rank < group.count).then(|| {
                let symbol = self.symbols[usize::from(group.first_slot + rank)];
                (symbol.into(), length)
            })
        })
    }

    /// Sets each entry of `table`, whose size is a power of two, from the symbol
    /// and length of the codeword its index starts with, or else to `unknown`.
    pub(super) fn fill<T: Copy>(
        &self,
        table: &mut [T],
        unknown: T,
        entry: impl Fn(usize, usize) -> T,
    ) {
        table[0] = unknown;
        // Doubling repeats the shorter codewords by block copy.
        for length in 1..=table.len().ilog2() as usize {
            let half = 1 << (length - 1);
            table.copy_within(..half, half);
            for (symbol, codeword) in self.codewords(length) {
                table[codeword] = entry(symbol, length);
            }
        }
    }
}
