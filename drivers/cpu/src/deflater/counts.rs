//! How often each symbol occurs, and what that makes it cost.

use bytemuck::Zeroable;

use super::symbols::{DISTANCE_SYMBOLS, LITLEN_SYMBOLS, SHORTEST, Token, distance_extra_bits};

/// Estimates count bits in these fractions. Integers keep the output the same on every machine.
pub(super) const BIT: u32 = 256;

#[derive(Clone, Zeroable)]
pub(super) struct Counts {
    pub(super) litlen: [u32; LITLEN_SYMBOLS],
    pub(super) distance: [u32; DISTANCE_SYMBOLS],
}

impl Counts {
    pub(super) const NONE: Self =
        Self { litlen: [0; LITLEN_SYMBOLS], distance: [0; DISTANCE_SYMBOLS] };

    #[inline(always)]
    pub(super) fn of_bytes(bytes: impl Iterator<Item = u8>) -> Self {
        let mut counts = Self::NONE;
        bytes.for_each(|byte| counts.litlen[usize::from(byte)] += 1);
        counts
    }

    /// The counts, and how many bytes the tokens stand for.
    #[inline(always)]
    pub(super) fn of(tokens: &[Token]) -> (Self, usize) {
        let (mut heads, mut tails) = ([0_u32; Token::VALUES], [0_u32; Token::VALUES]);
        for &token in tokens {
            heads[token.head()] += 1;
            tails[token.tail()] += 1;
        }
        let mut counts = Self::NONE;
        let mut len = 0;
        for byte in 0..256 {
            counts.litlen[byte] = heads[byte] + tails[byte];
            len += counts.litlen[byte] + heads[256 + byte] * (byte + SHORTEST) as u32;
        }
        let (by_len, by_symbol) = (&heads[256..], &mut counts.litlen[257..]);
        by_symbol[..8].copy_from_slice(&by_len[..8]);
        for extra in 1..=5 {
            for quarter in 0..4 {
                by_symbol[4 + 4 * extra + quarter] =
                    by_len[(4 + quarter) << extra..][..1 << extra].iter().sum();
            }
        }
        // The longest match has a symbol of its own.
        (by_symbol[27], by_symbol[28]) = (by_symbol[27] - by_len[255], by_len[255]);
        counts.distance.copy_from_slice(&tails[256..][..DISTANCE_SYMBOLS]);
        (counts, len as usize)
    }

    #[inline(always)]
    pub(super) fn plus(&self, other: &Self) -> Self {
        Self {
            litlen: std::array::from_fn(|at| self.litlen[at] + other.litlen[at]),
            distance: std::array::from_fn(|at| self.distance[at] + other.distance[at]),
        }
    }

    /// How many literals and matches there are.
    pub(super) fn symbols(&self) -> u32 {
        self.litlen.iter().sum()
    }

    /// About how many bits a block of these symbols takes, without their extra bits.
    #[inline(always)]
    pub(super) fn estimate(&self) -> u32 {
        let used = self.litlen.iter().chain(&self.distance).filter(|&&count| count > 0).count();
        let header = 100 + 3 * used as u32;
        entropy(&self.litlen) + entropy(&self.distance) + header
    }

    #[inline(always)]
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
