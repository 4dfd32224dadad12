//! What phrases are likely to cost, going by those before them. Costs are in quarters of a bit.

use std::hint::select_unpredictable as select;

use bytemuck::Zeroable;

use super::{
    counts::{BIT, Counts, log2},
    phrase::Phrase,
    symbols::{SHORTEST, whole_log2},
};

pub(super) const QUARTERS: u32 = 4;
/// From this length on a match is always taken. Otherwise, data could settle on literals alone, which
/// makes them cheap and matches dear.
const SURE_LEN: u32 = 9;
/// The least that a literal is taken to cost before any has been written.
const LEAST_GUESS: u8 = 4 * QUARTERS as u8;

#[derive(Zeroable)]
pub(super) struct Costs {
    literals: [u8; 256],
    pub(super) matches: MatchCosts,
}

/// Tables of eight 4-bit entries, so that a vector shift looks them up.
#[derive(Clone, Copy, Zeroable)]
pub(super) struct MatchCosts {
    /// In halves of a bit, by the distance's logarithm, without its extra bits.
    distances: [u32; 2],
    /// In halves of a bit, from the shortest length on. The last stands for all longer ones.
    lengths: u32,
    mean_literal: u32,
    /// What it is worth for a match to cover one byte more.
    byte_covered: i32,
}

impl Costs {
    /// For the start of an input, of which `sample` counts some bytes.
    #[inline(always)]
    pub(super) fn guess(mut sample: Counts) -> Self {
        let bytes: u32 = sample.litlen.iter().sum();
        for (count, rank) in sample.litlen[257..].iter_mut().zip(1..=8) {
            *count = bytes / 12 / rank;
        }
        sample.distance.fill(1);
        let mut costs = Self::after(&sample, 3 * BIT);
        // The commonest bytes will mostly be within matches, so they are dearer than they look.
        // With very few different bytes, they do well enough as literals.
        if sample.litlen[..256].iter().filter(|&&count| count > 0).count() > 8 {
            costs.literals = costs.literals.map(|price| price.max(LEAST_GUESS));
            costs.matches.mean_literal = costs.matches.mean_literal.max(LEAST_GUESS.into());
        }
        costs
    }

    /// `bits_per_byte` is in [`BIT`]s. A rare symbol's cost is capped, or it would stay rare for being dear.
    #[inline(always)]
    pub(super) fn after(counts: &Counts, bits_per_byte: u32) -> Self {
        let cost = |all: u32, count: u32, most: u32| {
            (all + BIT).saturating_sub(log2(2 * count + 1)).clamp(BIT, most)
        };
        let (litlens, bytes) = (log2(counts.litlen.iter().sum()), &counts.litlen[..256]);
        let (mut literals, mut spent, mut seen) = ([0; 256], 0, 0);
        for (literal, &count) in literals.iter_mut().zip(bytes) {
            let quarters = cost(litlens, count, 13 * BIT) / (BIT / QUARTERS);
            (*literal, spent, seen) = (quarters as u8, spent + quarters * count, seen + count);
        }

        let table = |entry: &dyn Fn(usize) -> u32| {
            (0..8).map(|at| ((entry(at) + BIT / 4) / (BIT / 2)) << (4 * at)).sum()
        };
        let distances = log2(counts.distance.iter().sum());
        let distance = |bits: usize| {
            let pair = &counts.distance[2 * bits.min(14)..];
            cost(distances, (pair[0] + pair[1]) / 2, 5 * BIT)
        };
        let matches = MatchCosts {
            distances: [table(&distance), table(&|bits| distance(8 + bits))],
            lengths: table(&|at| cost(litlens, counts.litlen[257 + at], 7 * BIT)),
            // A byte at the end of a match is a little dearer than the mean.
            byte_covered: (bits_per_byte * 6 / 5 / (BIT / QUARTERS) + 2).clamp(4, 24) as i32,
            mean_literal: spent.checked_div(seen).unwrap_or(6 * QUARTERS),
        };
        Self { literals, matches }
    }

    /// For each byte of `word`, what it costs as a literal.
    #[inline(always)]
    pub(super) fn prices(&self, word: u32) -> u32 {
        u32::from_le_bytes(word.to_le_bytes().map(|byte| self.literals[usize::from(byte)]))
    }
}

impl MatchCosts {
    #[inline(always)]
    fn of(self, found: Phrase) -> i32 {
        let bits = whole_log2(found.back() | 1);
        let symbol = select(bits < 8, self.distances[0], self.distances[1]) >> (bits % 8 * 4) & 15;
        let len = self.lengths >> (found.len().wrapping_sub(SHORTEST as u32).min(7) * 4) & 15;
        (2 * (symbol + len) + QUARTERS * bits.saturating_sub(1)) as i32
    }

    /// By how much a match beats its literals, of which `prices` has the first four. It is negative
    /// if the match should not be taken.
    #[inline(always)]
    pub(super) fn saving(self, found: Phrase, prices: u32) -> i32 {
        let len = found.len();
        let three = (prices & 255) + (prices >> 8 & 255) + (prices >> 16 & 255);
        let rest = select(len > 3, prices >> 24, 0) + len.saturating_sub(4) * self.mean_literal;
        let saving = (three + rest) as i32 - self.of(found) + 1;
        select(len >= SURE_LEN, 0, select(found.is_match(), saving, -1))
    }

    /// Whether a match is worth a closer look, before the prices of its bytes are known.
    #[inline(always)]
    pub(super) fn may_pay(self, found: Phrase) -> bool {
        let literals = found.len() * self.mean_literal + 2 * QUARTERS;
        (found.len() >= SURE_LEN) | (literals as i32 >= self.of(found))
    }

    /// The rule of thumb of a quick step: a match takes 7 bits more than its distance has.
    #[inline(always)]
    pub(super) fn rough_saving(self, found: Phrase) -> i32 {
        let cost = QUARTERS * (7 + whole_log2(found.back() | 1));
        select(found.is_match(), (found.len() * self.mean_literal) as i32 - cost as i32, -1)
    }

    /// How good a way on it is to write `late` literals and then `found`.
    #[inline(always)]
    pub(super) fn worth(self, prices: u32, late: u32, found: Phrase) -> i32 {
        let literals = select(late > 0, prices & 255, 0) + select(late > 1, prices >> 8 & 255, 0);
        (late + found.len()) as i32 * self.byte_covered - literals as i32 - self.of(found)
    }
}
