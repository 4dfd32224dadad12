//! How often each symbol occurs, and what that makes it cost.

use super::symbols::{
    DISTANCE_SYMBOLS, LITLEN_SYMBOLS, LONGEST, SHORTEST, Token, distance_extra_bits, length_symbol,
};

/// Estimates count bits in these fractions. Integers keep the output the same on every machine.
pub(super) const BIT: u32 = 256;

#[derive(Clone)]
pub(super) struct Counts {
    pub(super) litlen: [u32; LITLEN_SYMBOLS],
    pub(super) distance: [u32; DISTANCE_SYMBOLS],
}

impl Counts {
    pub(super) const NONE: Self =
        Self { litlen: [0; LITLEN_SYMBOLS], distance: [0; DISTANCE_SYMBOLS] };

    #[inline(always)]
    pub(super) fn of(tokens: &[Token]) -> Self {
        let (mut heads, mut tails) = ([0; Token::HEADS], [[0; Token::TAILS]; 2]);
        // Taking turns halves the wait on the one count that all literals share.
        let (pairs, odd) = tokens.as_chunks::<2>();
        let mut count = |turn: usize, token: Token| {
            heads[token.head()] += 1;
            tails[turn][token.distance_symbol()] += 1;
        };
        for &[first, second] in pairs {
            count(0, first);
            count(1, second);
        }
        odd.iter().for_each(|&token| count(0, token));
        let mut counts = Self::NONE;
        counts.litlen[..256].copy_from_slice(&heads[..256]);
        for len in SHORTEST..=LONGEST {
            counts.litlen[length_symbol(len).0] += heads[256 + len - SHORTEST];
        }
        counts.distance = std::array::from_fn(|symbol| tails[0][symbol] + tails[1][symbol]);
        counts
    }

    #[inline(always)]
    pub(super) fn plus(&self, other: &Self) -> Self {
        Self {
            litlen: std::array::from_fn(|at| self.litlen[at] + other.litlen[at]),
            distance: std::array::from_fn(|at| self.distance[at] + other.distance[at]),
        }
    }

    /// About how many bits a block of these symbols takes, without their extra bits.
    #[inline(always)]
    pub(super) fn estimate(&self) -> u32 {
        let used = self.litlen.iter().chain(&self.distance).filter(|&&count| count > 0).count();
        let header = 100 + 3 * used as u32;
        entropy(&self.litlen) + entropy(&self.distance) + header
    }

    pub(super) fn extra_bits(&self) -> usize {
        let lengths = (265..285).map(|symbol| self.litlen[symbol] * ((symbol as u32 - 261) / 4));
        let distances = (0..DISTANCE_SYMBOLS).map(|at| self.distance[at] * distance_extra_bits(at));
        lengths.chain(distances).sum::<u32>() as usize
    }
}

#[inline(always)]
fn entropy(counts: &[u32]) -> u32 {
    let total: u32 = counts.iter().sum();
    let spent: u32 = counts.iter().map(|&count| count * log2(count)).sum();
    (total * log2(total)).saturating_sub(spent) / BIT
}

/// The logarithm in [`BIT`]s, to within a hundredth of a bit. It is 0 for 0.
#[inline(always)]
pub(super) fn log2(value: u32) -> u32 {
    // A float's exponent and fraction are a straight line through the logarithm's whole values.
    let line = ((value.max(1) as i32 as f32).to_bits() >> 15) - 127 * BIT;
    let fraction = line % BIT;
    line + ((fraction * (BIT - fraction) * 88) >> 16)
}
