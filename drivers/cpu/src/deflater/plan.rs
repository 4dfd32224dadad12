//! How hard to search each batch: what the level allows, and what the data repays.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{
    chains::Tables,
    costs::QUARTERS,
    counts::BIT,
    kernel::{Kernel, WIDTH},
    levels::{LEVELS, Level, SPARSE, Tries},
    sample::{Sample, is_binary},
    search::Search,
    window::{BATCH, REACH},
};

/// A shorter batch is too small a sample to change the plan for.
const SHORTEST_SAMPLED: usize = 512;
/// Up to here, an input is searched as [`Level::early`] says.
const EARLY_END: usize = 8 << 10;
/// Data is sparse if its [`Sample::gap`] is at least this.
const SPARSE_GAP: u32 = 14 * BIT;
const EARLY_SPARSE_GAP: u32 = 25 * BIT / 2;
/// Binary data is taken for an array of numbers if its gap is less than this.
const ARRAY_GAP: u32 = 45 * BIT / 4;

/// What the lanes do in one batch.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) tries: Tries,
    pub(super) has_triples: bool,
    /// From this length on, a match is searched deeper if its chain goes on.
    pub(super) deep_len: u32,
    depth: u32,
}

impl Plan {
    /// A longer match can afford more tries at the same cost per byte.
    #[inline(always)]
    pub(super) fn deep_tries(&self, len: u32) -> u32 {
        len.min(128) * self.depth / 8
    }
}

/// What the optional searches gained in one batch.
#[derive(Default)]
pub(super) struct Feedback {
    /// In [`QUARTERS`] of a bit.
    pub(super) triples_saving: u32,
    /// The bytes that the second halves of deep searches added to matches.
    pub(super) late_gain: u32,
}

#[derive(Zeroable)]
pub(super) struct Planner {
    level: usize,
    /// 0 while the base chains serve alone.
    long_prefix: usize,
    depth: u32,
    /// The position at which triples get their next trial.
    triples_from: usize,
    triples_pause: usize,
    /// Whether the last batch had long phrases.
    is_repetitive: bool,
}

impl Planner {
    pub(super) fn new(level: usize) -> Self {
        let (least, most) = LEVELS[level - 1].depths;
        Self { level, depth: 4.clamp(least, most), ..Self::zeroed() }
    }

    pub(super) fn level(&self) -> &'static Level {
        &LEVELS[self.level - 1]
    }

    /// Links the chains that `batch` needs.
    pub(super) fn plan<K: Kernel>(
        &mut self,
        search: Search<'_, K>,
        tables: &mut Tables,
        batch: Range<usize>,
    ) -> Plan {
        let (Search { kernel, window }, level) = (search, self.level());
        let (is_binary, reach) =
            (is_binary(window, batch.clone()), batch.start.saturating_sub(REACH));
        // With only one try, a longer prefix finds better matches in text. A change means linking the
        // window again, which a short batch does not repay.
        let prefix = match tables.base().prefix() {
            current @ 1.. if batch.len() < EARLY_END => current,
            _ if level.usual.base == 1 && !is_binary => 5,
            _ => 4,
        };
        tables.base_and_long[0].update(kernel, window, prefix, reach);

        let sample = (level.crowded.is_some() && batch.len() >= SHORTEST_SAMPLED).then(|| {
            kernel.run(
                #[inline(always)]
                || Sample::of(search, tables.base(), batch.clone()),
            )
        });
        // In text, three literals seldom cost more than a match, unless longer matches are rare.
        let are_near = sample.as_ref().is_some_and(|sample| sample.has_near_triples);
        let is_sparse =
            batch.end > EARLY_END && sample.as_ref().is_some_and(|sample| sample.gap >= SPARSE_GAP);
        let may_pay = is_binary || is_sparse || level.is_thorough;
        let has_triples =
            level.has_triples && (are_near || (may_pay && batch.start >= self.triples_from));
        if has_triples {
            tables.triples.update(kernel, window, 3, batch.start);
        }
        let gap = sample.map(|sample| sample.gap);
        // An array of numbers has a few crowded chains in each element, which the mean hides.
        let is_array = is_binary && batch.end > EARLY_END && gap.is_some_and(|gap| gap < ARRAY_GAP);
        if let Some(gap) = gap {
            self.choose_long_prefix(if is_array { gap.min(7 * BIT) } else { gap });
        }
        let mut plan =
            Plan { tries: level.usual, has_triples, deep_len: WIDTH as u32, depth: self.depth };
        let crowded = level.crowded.filter(|_| self.long_prefix > 0 || level.is_thorough);
        if let Some(tries) = crowded {
            tables.base_and_long[1].update(kernel, window, self.long_prefix.max(6), reach);
            (plan.tries, plan.deep_len) = (tries, if level.is_thorough { 12 } else { 16 });
        }
        // The first batch has no phrases to go by, and too little before it to fill its chains.
        let starts_crowded = batch.start == 0 && gap.is_some_and(|gap| gap < 15 * BIT / 2);
        if let Some(tries) = level.repetitive.filter(|_| self.is_repetitive || starts_crowded) {
            plan.tries = Tries { long: crowded.map_or(0, |_| tries.long), ..tries };
            plan.depth = if starts_crowded { level.depths.1 } else { self.depth.max(2) };
            plan.deep_len = 12;
        } else if let Some(early) = level.early.filter(|_| crowded.is_none()) {
            let is_early = batch.end <= EARLY_END;
            if gap >= Some(if is_early { EARLY_SPARSE_GAP } else { SPARSE_GAP }) {
                plan.tries = SPARSE;
            } else if is_early {
                plan.tries = early;
            }
        }
        plan
    }

    /// Triples are tried again soon, and ever less often if they keep failing.
    fn pause_triples(&mut self, at: usize) {
        self.triples_pause = (2 * self.triples_pause).clamp(BATCH, 16 * BATCH);
        self.triples_from = at + self.triples_pause;
    }

    /// If 4 bytes recur after 2^`gap` bytes, they hold about `gap` bits. A chain is short enough
    /// when its prefix holds 13.
    fn choose_long_prefix(&mut self, gap: u32) {
        let quarter_bytes = (4 * 4 * 13 * BIT / gap.max(1)) as usize;
        // A change means linking the window again, so it takes a clear difference.
        let current = self.long_prefix.max(4);
        if quarter_bytes.abs_diff(4 * current) > current {
            self.long_prefix = match quarter_bytes {
                ..=20 => 0,
                21..28 => 6,
                28..40 => 8,
                40..56 => 12,
                _ => 16,
            };
        }
    }

    /// `batch` was parsed to `plan`, and gave so many `phrases`.
    pub(super) fn learn(
        &mut self,
        plan: &Plan,
        batch: Range<usize>,
        phrases: usize,
        feedback: &Feedback,
    ) {
        if batch.len() < SHORTEST_SAMPLED {
            return;
        }
        self.is_repetitive = phrases * 8 < batch.len();
        // Triples must save a hundredth of the output, and a phrase takes about 12 bits.
        if plan.has_triples && 100 * ((feedback.triples_saving / QUARTERS) as usize) < 12 * phrases
        {
            self.pause_triples(batch.end);
        } else if plan.has_triples {
            self.triples_pause = 0;
        }
        // Deep searches go on while their second halves add about a hundredth of the input.
        let depth = match 110 * feedback.late_gain as usize / batch.len() {
            0 => self.depth / 2,
            1 => self.depth,
            _ => self.depth * 2,
        };
        let (least, most) = self.level().depths;
        self.depth = depth.clamp(least, most);
    }
}
