//! Parses many stretches of a batch side by side.
//!
//! A parser that walks one chain at a time spends most of its time on cache misses and on wrongly
//! predicted branches. Here each lane takes one step a round. Every step tries a fixed number of
//! places, so the loads of all lanes overlap, and choices are made for eight lanes at once with no
//! branch. Only long matches take a path of their own.

use std::hint::select_unpredictable as select;

use bytemuck::Zeroable;

use super::{
    chains::{Chains, Tables},
    costs::{Costs, MatchCosts},
    kernel::{Kernel, WIDTH},
    phrase::Phrase,
    plan::{Feedback, Plan},
    sample::is_noise,
    search::{Search, lateness},
    stretches::{LANES, Stretches},
    symbols::whole_log2,
    window::RING,
};

/// The most places that one pass tries.
const MOST_TRIES: usize = 8;
/// A match of this length may be longer: a pass measures no further.
const LONGEST_MEASURED: u32 = WIDTH as u32 - 1;
const HAS_ENDED: u32 = 1;
const GOES_DEEPER: u32 = 2;

/// A value for each lane.
type Row<T = u32> = [T; LANES];

/// The lanes that have not ended come first in each row.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub(super) struct Lanes {
    /// Positions count on past the ring's end, so that they can be compared.
    at: Row,
    end: Row,
    /// Where in [`Stretches`] the lane's next phrase goes.
    slot: Row,
    /// The best match at `at`. One that a step put off is carried into the next.
    best: Row<Phrase>,
    /// The first four bytes at `at`, and what they cost as literals.
    word: Row,
    prices: Row,
    /// How far past `at` the chain for a later match starts, and from bit 16 on, in which table.
    anchor: Row,
    /// The best such match. Its length is its end, followed by whether the first two bytes are equal.
    later: Row<Phrase>,
    /// How many literals a step takes if it finds no match: 2, unless the second may start a triple.
    unmatched: Row,
    /// A step's phrases, and the slot of the first.
    output: [Row<Phrase>; 2],
    output_slot: Row,
    flags: Row,
    /// The places that a pass tried, and which of their bytes are equal.
    places: [Row; MOST_TRIES],
    masks: [Row; MOST_TRIES],
    live: usize,
}

/// Runs a pass with its number of tries as a constant, so that its loops unroll.
macro_rules! with_tries {
    ($kernel:expr, $tries:expr, $name:ident => $pass:expr) => {
        with_tries!($kernel, $tries, $name => $pass; 1 2 3 4 6 8)
    };
    ($kernel:expr, $tries:expr, $name:ident => $pass:expr; $($count:literal)*) => {
        match $tries {
            $($count => {
                const $name: usize = $count;
                $kernel.run(#[inline(always)] || $pass)
            })*
            other => unreachable!("no pass makes {other} tries"),
        }
    };
}

/// Like `trailing_ones`, up to [`LONGEST_MEASURED`], but with instructions that vectors have.
#[inline(always)]
fn equal_len(mask: u32) -> u32 {
    let mask = mask & u32::MAX >> 1;
    whole_log2(!mask & (mask + 1))
}

impl Lanes {
    /// Starts a lane for each stretch but those of noise, which are filled with literals at once.
    #[inline(always)]
    fn start<K: Kernel>(
        &mut self,
        search: Search<'_, K>,
        tables: &Tables,
        plan: &Plan,
        stretches: &mut Stretches,
    ) {
        for stretch in 0..stretches.count() {
            let (range, slot) = stretches.bounds(stretch);
            if is_noise(search, tables.base(), range.clone())
                && (!plan.has_triples || is_noise(search, &tables.triples, range.clone()))
            {
                stretches.fill_with_literals(stretch, search.window);
                continue;
            }
            // Only a position in the first lap can be nearer to the start than a match reaches.
            let (lane, at) = (self.live, range.start.min(RING + range.start % RING));
            (self.at[lane], self.end[lane], self.slot[lane]) =
                (at as u32, (at + range.len()) as u32, slot);
            self.live += 1;
        }
        self.unmatched.fill(2);
    }

    #[inline(always)]
    fn retire_if_ended(&mut self, lane: usize, stretches: &mut Stretches) {
        if self.at[lane] >= self.end[lane] {
            stretches.close(self.slot[lane], self.at[lane] - self.end[lane]);
            self.live -= 1;
            for row in [&mut self.at, &mut self.end, &mut self.slot] {
                row[lane] = row[self.live];
            }
            self.best[lane] = self.best[self.live];
        }
    }

    #[inline(always)]
    fn live(&self) -> std::ops::Range<usize> {
        0..self.live.min(LANES)
    }

    /// The live lanes, and as many more as fill a vector.
    #[inline(always)]
    fn vectors(&self) -> std::ops::Range<usize> {
        0..self.live.next_multiple_of(8).min(LANES)
    }

    /// Tries `N` places for each position and one for the next, and chooses by rule of thumb.
    #[inline(always)]
    fn step_quickly<K: Kernel, const N: usize, const TRIPLES: bool>(
        &mut self,
        Search { kernel, window }: Search<'_, K>,
        tables: &Tables,
        costs: MatchCosts,
    ) -> u32 {
        for lane in self.live() {
            let at = self.at[lane] as u16;
            let (here, mut place) = (kernel.load(window.stretch(at, 0)), at);
            self.word[lane] = window.word(at);
            let mut try_place = |nth: usize, place: u16| {
                self.places[nth][lane] = place.into();
                self.masks[nth][lane] = kernel.equal(here, window.stretch(place, 0));
            };
            for nth in 0..N {
                place = tables.base().earlier(place);
                try_place(nth, place);
            }
            try_place(N, tables.base().earlier(at.wrapping_add(1)).wrapping_sub(1));
            if TRIPLES {
                try_place(N + 1, tables.triples.earlier(at));
                try_place(N + 2, tables.triples.earlier(at.wrapping_add(1)).wrapping_sub(1));
            }
        }
        let (mut triples_saving, live) = (0, self.live as u32);
        for lane in self.vectors() {
            let found = |nth: usize, late: u32| self.found(nth, lane, late);
            let (mut best, mut next) = (found(0, 0), found(N, 1));
            for nth in 1..N {
                best = best.or(found(nth, 0));
            }
            if TRIPLES {
                (best, next) = (best.or(found(N + 1, 0)), next.or(found(N + 2, 1)));
            }
            let best = select(costs.rough_saving(best) >= 0, best, Phrase::NONE);
            let is_late = (costs.rough_saving(next) >= 0)
                & (next.len() > best.len())
                & (next.back() < self.at[lane]);
            let chosen = select(is_late, next, best);
            let late = select(is_late, 1, select(best == Phrase::NONE, 2, 0));
            if TRIPLES {
                let counts = (chosen.len() == 3) & ((lane as u32) < live);
                triples_saving += select(counts, costs.rough_saving(chosen) as u32, 0);
            }
            self.advance(lane, late, chosen, u32::MAX);
        }
        triples_saving
    }

    /// Fills the stretches with phrases.
    pub(super) fn parse<K: Kernel>(
        search: Search<'_, K>,
        tables: &Tables,
        plan: &Plan,
        costs: &Costs,
        stretches: &mut Stretches,
    ) -> Feedback {
        let mut lanes = Self::zeroed();
        search.kernel.run(
            #[inline(always)]
            || lanes.start(search, tables, plan, stretches),
        );
        lanes.run(search, tables, plan, costs, stretches)
    }

    fn run<K: Kernel>(
        &mut self,
        search: Search<'_, K>,
        tables: &Tables,
        plan: &Plan,
        costs: &Costs,
        stretches: &mut Stretches,
    ) -> Feedback {
        let (kernel, mut feedback) = (search.kernel, Feedback::default());
        let (long_prefix, deep) = match plan.tries.long {
            0 => (u32::MAX, tables.base()),
            _ => (tables.long().prefix() as u32, tables.long()),
        };
        while self.live > 0 && plan.tries.later == 0 {
            feedback.triples_saving += match plan.has_triples {
                true => {
                    with_tries!(kernel, plan.tries.base, N => self.step_quickly::<K, N, true>(search, tables, costs.matches); 1 2)
                }
                false => {
                    with_tries!(kernel, plan.tries.base, N => self.step_quickly::<K, N, false>(search, tables, costs.matches); 1 2)
                }
            };
            kernel.run(
                #[inline(always)]
                || self.emit(search, deep, plan, costs, stretches),
            );
        }
        while self.live > 0 {
            with_tries!(kernel, plan.tries.base, N => self.try_here::<K, N>(search, tables.base(), Some(costs)));
            if plan.tries.long > 0 {
                with_tries!(kernel, plan.tries.long, N => self.try_here::<K, N>(search, tables.long(), None));
            }
            if plan.has_triples {
                kernel.run(
                    #[inline(always)]
                    || self.try_triples(search, &tables.triples, costs.matches),
                );
            }
            feedback.triples_saving += kernel.run(
                #[inline(always)]
                || self.weigh(costs.matches, long_prefix),
            );
            with_tries!(kernel, plan.tries.later, N => self.try_later::<K, N>(search, &tables.base_and_long));
            kernel.run(
                #[inline(always)]
                || self.choose(costs.matches, *plan),
            );
            feedback.late_gain += kernel.run(
                #[inline(always)]
                || self.emit(search, deep, plan, costs, stretches),
            );
        }
        feedback
    }

    /// Improves `best` from the first `N` places on each position's chain. A round's first pass is given
    /// the costs, and prices the bytes too.
    #[inline(always)]
    fn try_here<K: Kernel, const N: usize>(
        &mut self,
        Search { kernel, window }: Search<'_, K>,
        chains: &Chains,
        costs: Option<&Costs>,
    ) {
        for lane in self.live() {
            let at = self.at[lane] as u16;
            let (here, mut place) = (kernel.load(window.stretch(at, 0)), at);
            if let Some(costs) = costs {
                let word = window.word(at);
                (self.word[lane], self.prices[lane]) = (word, costs.prices(word));
            }
            for nth in 0..N {
                place = chains.earlier(place);
                self.places[nth][lane] = place.into();
                self.masks[nth][lane] = kernel.equal(here, window.stretch(place, 0));
            }
        }
        for lane in self.vectors() {
            let mut best = self.best[lane];
            for nth in 0..N {
                best = best.or(self.found(nth, lane, 0));
            }
            self.best[lane] = best;
        }
    }

    /// Improves `best` from the last triple like its own, and sets `unmatched`.
    #[inline(always)]
    fn try_triples<K: Kernel>(
        &mut self,
        Search { kernel, window }: Search<'_, K>,
        chains: &Chains,
        costs: MatchCosts,
    ) {
        for lane in self.live() {
            let at = self.at[lane] as u16;
            let here = kernel.load(window.stretch(at, 0));
            for late in 0..2 {
                let place = chains.earlier(at.wrapping_add(late)).wrapping_sub(late);
                self.places[usize::from(late)][lane] = place.into();
                self.masks[usize::from(late)][lane] = kernel.equal(here, window.stretch(place, 0));
            }
        }
        for lane in self.vectors() {
            self.best[lane] = self.best[lane].or(self.found(0, lane, 0));
            let next = self.found(1, lane, 1);
            self.unmatched[lane] = 2 - u32::from(next.is_match() & costs.may_pay(next));
        }
    }

    /// The match with a place that a pass tried, if it starts `late` bytes on: 0 or 1.
    #[inline(always)]
    fn found(&self, nth: usize, lane: usize, late: u32) -> Phrase {
        Phrase::repeat(equal_len(self.masks[nth][lane] | late) - late, self.step(nth, lane))
    }

    #[inline(always)]
    fn step(&self, nth: usize, lane: usize) -> u16 {
        self.places[nth][lane].wrapping_sub(self.at[lane]) as u16
    }

    /// Drops matches that do not pay, and sets the anchors. Returns what matches of 3 bytes save.
    #[inline(always)]
    fn weigh(&mut self, costs: MatchCosts, long_prefix: u32) -> u32 {
        let (mut triples_saving, live) = (0, self.live as u32);
        for lane in self.vectors() {
            let saving = costs.saving(self.best[lane], self.prices[lane]);
            let best = select(saving >= 0, self.best[lane], Phrase::NONE);
            let len = best.len();
            triples_saving += select((len == 3) & ((lane as u32) < live), saving as u32, 0);
            self.best[lane] = best;
            // A match that ends later holds this one's last bytes and the next.
            let in_long = (len + 1).wrapping_sub(long_prefix) | 1 << 16;
            self.anchor[lane] = select(len >= long_prefix, in_long, len.max(4) - 3);
        }
        triples_saving
    }

    /// Finds `later` among the first `N` places on each anchor's chain, and flags the chains that go on.
    #[inline(always)]
    fn try_later<K: Kernel, const N: usize>(
        &mut self,
        Search { kernel, window }: Search<'_, K>,
        tables: &[Chains; 2],
    ) {
        for lane in self.live() {
            let (at, offset) = (self.at[lane] as u16, self.anchor[lane] as u16);
            let chains = &tables[(self.anchor[lane] >> 16) as usize % 2];
            let (here, mut anchor) = (kernel.load(window.stretch(at, 0)), at.wrapping_add(offset));
            for nth in 0..N {
                anchor = chains.earlier(anchor);
                let place = anchor.wrapping_sub(offset);
                self.places[nth][lane] = place.into();
                self.masks[nth][lane] = kernel.equal(here, window.stretch(place, 0));
            }
        }
        for lane in self.vectors() {
            let mut later = Phrase::NONE;
            for nth in 0..N {
                let mask = self.masks[nth][lane];
                later = later
                    .or(Phrase::repeat(equal_len(mask | 3) << 2 | mask & 3, self.step(nth, lane)));
            }
            self.later[lane] = later;
            self.flags[lane] = u32::from((self.step(N - 1, lane) as i16) < 0);
        }
    }

    /// Chooses between `best`, `later` and literals.
    #[inline(always)]
    fn choose(&mut self, costs: MatchCosts, plan: Plan) {
        for lane in self.vectors() {
            let (at, best, prices) = (self.at[lane], self.best[lane], self.prices[lane]);
            let (end, late) = (self.later[lane].len() >> 2, lateness(self.later[lane].len()));
            let later = self.later[lane].with_len(end.saturating_sub(late));
            let has_none = best == Phrase::NONE;
            let is_worth_more = costs.worth(prices, late, later) > costs.worth(prices, 0, best);
            // The anchor's place lies within the input, but what comes before it may not.
            let is_valid = (later.len() >= 4) & (later.back() < at);
            let is_better = is_valid
                & (end > best.len())
                & select(has_none, costs.may_pay(later), is_worth_more);

            let chosen = select(is_better, later, best);
            let late = select(is_better, late, select(has_none, self.unmatched[lane], 0));
            let is_carried = is_better & (late > 0) & (chosen.len() < plan.tries.lazy_len);
            self.best[lane] = select(is_carried, chosen, Phrase::NONE);
            let may_improve = is_better | (self.flags[lane] != 0);
            let deep_len = select(may_improve, plan.deep_len, u32::MAX);
            self.advance(lane, late, select(is_carried, Phrase::NONE, chosen), deep_len);
        }
    }

    /// Sets a lane's output to `late` literals and any `found` match, and moves past them.
    #[inline(always)]
    fn advance(&mut self, lane: usize, late: u32, found: Phrase, deep_len: u32) {
        let covered = late + found.len();
        self.output[0][lane] = select(late > 0, Phrase::literals(late, self.word[lane]), found);
        self.output[1][lane] = found;
        self.output_slot[lane] = self.slot[lane];
        // Lanes that have ended run on with the rest of their vector, for any time.
        self.slot[lane] = self.slot[lane].wrapping_add(late.min(1) + found.len().min(1));
        self.at[lane] = self.at[lane].wrapping_add(covered);
        let goes_deeper = covered >= deep_len.min(LONGEST_MEASURED);
        self.flags[lane] = select(goes_deeper, GOES_DEEPER, 0)
            | select(self.at[lane] >= self.end[lane], HAS_ENDED, 0);
    }

    /// Stores the output, and attends to the flagged lanes. Returns [`Feedback::late_gain`].
    #[inline(always)]
    fn emit<K: Kernel>(
        &mut self,
        search: Search<'_, K>,
        chains: &Chains,
        plan: &Plan,
        costs: &Costs,
        stretches: &mut Stretches,
    ) -> u32 {
        for lane in self.live() {
            stretches.put(self.output_slot[lane], [self.output[0][lane], self.output[1][lane]]);
        }
        let mut flagged = 0;
        for lane in 0..LANES {
            flagged |= self.flags[lane].min(1) << lane;
        }
        let (mut flagged, mut late_gain) = (flagged & u32::MAX >> (LANES - self.live), 0);
        // From the last lane down, since one that ends is replaced by a later one.
        while let Some(lane) = flagged.checked_ilog2().map(|lane| lane as usize) {
            flagged ^= 1 << lane;
            if self.flags[lane] & GOES_DEEPER != 0 {
                let written = self.output[1][lane];
                let (at, slot) = (self.at[lane] - written.len(), self.slot[lane] - 1);
                let best = search.extended(at as u16, written.step());
                assert!(best.is_match(), "anything shorter would be written as other bytes");
                let found = search.deeper(chains, costs, at, best, plan.deep_tries(best.len()));
                let literals = Phrase::literals(found.late, search.window.word(at as u16));
                stretches.put(slot, [select(found.late > 0, literals, found.best), found.best]);
                self.slot[lane] += found.late.min(1);
                self.at[lane] = at + found.late + found.best.len();
                late_gain += found.late_gain;
            }
            self.retire_if_ended(lane, stretches);
        }
        late_gain
    }
}
