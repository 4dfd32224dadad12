//! What tokens are likely to cost, going by those before them.

use super::{
    counts::{BIT, Counts, log2},
    symbols::{LONGEST, SHORTEST, Token, distance_extra_bits, length_symbol},
};

/// Costs are in quarters of a bit.
const QUARTERS: u32 = 4;
/// What it is worth for a match to cover one byte more.
pub(super) const BYTE_COVERED: u32 = 4 * QUARTERS;
/// With so few different literals, as in DNA or digits, they can beat longer matches too.
const SMALL_ALPHABET: u32 = 32;

pub(super) struct Costs {
    heads: [u8; Token::HEADS],
    tails: [u8; Token::TAILS],
    /// Matches up to this long may cost more than their literals.
    pub(super) doubtful_len: usize,
}

impl Costs {
    /// For the start of an input.
    pub(super) fn guess() -> Self {
        let mut heads = [7 * QUARTERS as u8; Token::HEADS];
        heads[256..].fill(4 * QUARTERS as u8);
        let tails =
            std::array::from_fn(|symbol| ((5 + distance_extra_bits(symbol)) * QUARTERS) as u8);
        Self { heads, tails, doubtful_len: 4 }
    }

    /// A rare symbol's cost is capped, or it would stay rare for being dear.
    #[inline(always)]
    pub(super) fn after(counts: &Counts) -> Self {
        let litlens = log2(counts.litlen.iter().sum());
        let distances = log2(counts.distance.iter().sum());
        let cost = |all: u32, count: u32, most: u32| {
            (all + BIT - log2(2 * count + 1).min(all + BIT)).min(most) / (BIT / QUARTERS)
        };
        let alphabet = counts.litlen[..256].iter().filter(|&&count| count > 0).count() as u32;
        let is_small = alphabet <= SMALL_ALPHABET;
        let dearest_literal = if is_small { log2(alphabet) + BIT / 4 } else { 13 * BIT };

        let (mut heads, mut tails) = ([0; Token::HEADS], [0; Token::TAILS]);
        for (head, &count) in heads.iter_mut().zip(&counts.litlen[..256]) {
            *head = cost(litlens, count, dearest_literal) as u8;
        }
        let lengths: [u32; 29] =
            std::array::from_fn(|at| cost(litlens, counts.litlen[257 + at], 10 * BIT));
        for len in SHORTEST..=LONGEST {
            let (symbol, extra) = length_symbol(len);
            heads[256 + len - SHORTEST] = (lengths[symbol - 257] + extra * QUARTERS) as u8;
        }
        for (symbol, &count) in counts.distance.iter().enumerate() {
            let own = cost(distances, count, 13 * BIT / 2);
            tails[symbol] = (own + distance_extra_bits(symbol) * QUARTERS) as u8;
        }
        Self { heads, tails, doubtful_len: if is_small { 7 } else { 4 } }
    }

    #[inline(always)]
    pub(super) fn token(&self, token: Token) -> u32 {
        u32::from(self.heads[token.head()]) + u32::from(self.tails[token.distance_symbol()])
    }

    #[inline(always)]
    pub(super) fn literals(&self, bytes: &[u8]) -> u32 {
        bytes.iter().map(|&byte| u32::from(self.heads[usize::from(byte)])).sum()
    }
}
