//! Policies that go by measured rates and queued bytes.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Candidates, Placement, Policy};

/// Hardware contexts that one choice looks at. With more, it looks at others each time, so the
/// cost does not grow with their number.
const SAMPLES: usize = 4;
const NEARBY_SAMPLES: usize = 2;
/// A queue this long means load.
const LOADED: usize = 4;
/// This many choices in a row that find an empty queue mean that the load is gone.
const CALM: u32 = 64;

/// Takes the context with the earliest expected finish, the CPU included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Throughput;

impl Policy for Throughput {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        candidates.trial(request).unwrap_or_else(|| earliest_anywhere(request, candidates))
    }
}

/// When idle, takes whichever answers soonest of the nearest hardware and the CPU. Once requests
/// queue up, it uses every engine as [`Throughput`] does, until the queues have stayed empty for a
/// while.
#[derive(Debug, Default)]
pub struct Adaptive {
    /// 0 when idle. Under load, the calm choices that it takes to be idle again.
    calm_choices_needed: AtomicU32,
}

impl Policy for Adaptive {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        if let Some(trial) = candidates.trial(request) {
            return trial;
        }
        let calm_choices_needed = self.calm_choices_needed.load(Relaxed);
        let chosen = match calm_choices_needed {
            0 => Search::new(request, candidates).among_nearest().among_cpu().best,
            _ => earliest_anywhere(request, candidates),
        };
        let next = match candidates[chosen].in_flight() {
            0 => calm_choices_needed.saturating_sub(1),
            queued if queued >= LOADED || calm_choices_needed > 0 => CALM,
            _ => 0,
        };
        // Threads share this word, so it is written only when it changes.
        if next != calm_choices_needed {
            self.calm_choices_needed.store(next, Relaxed);
        }
        chosen
    }
}

#[inline]
fn earliest_anywhere(request: &Placement, candidates: &Candidates) -> usize {
    let (hardware, mut search) = (candidates.cpu().start, Search::new(request, candidates));
    search.sample(hardware, SAMPLES, |index| index);
    if hardware <= SAMPLES {
        return search.among_cpu().best;
    }
    let last_winner = candidates.last_winner.load(Relaxed);
    search.consider(last_winner);
    if search.best != last_winner {
        candidates.last_winner.store(search.best, Relaxed);
    }
    search.among_cpu().best
}

/// The best context seen so far. Of equals, the first stays.
struct Search<'a> {
    request: &'a Placement,
    candidates: &'a Candidates,
    best: usize,
    finish: u64,
}

impl<'a> Search<'a> {
    #[inline(always)]
    fn new(request: &'a Placement, candidates: &'a Candidates) -> Self {
        Self { request, candidates, best: 0, finish: u64::MAX }
    }

    #[inline(always)]
    fn consider(&mut self, index: usize) {
        let finish = self.candidates.expected_finish(index, self.request);
        if finish < self.finish {
            (self.best, self.finish) = (index, finish);
        }
    }

    /// Considers up to `most` of `count` places, evenly spread, from a start that rotates.
    #[inline(always)]
    fn sample(&mut self, count: usize, most: usize, index_at: impl Fn(usize) -> usize) {
        let Some(mut place) = self.request.turn.checked_rem(count) else { return };
        let stride = (count / most).max(1);
        for _ in 0..count.min(most) {
            self.consider(index_at(place));
            place += stride;
            place -= if place >= count { count } else { 0 };
        }
    }

    #[inline(always)]
    fn among_nearest(mut self) -> Self {
        let nearest = self.candidates.nearest(self.request.node);
        self.sample(nearest.len(), NEARBY_SAMPLES, |place| nearest[place]);
        self
    }

    #[inline(always)]
    fn among_cpu(mut self) -> Self {
        let cpu = self.candidates.cpu();
        self.sample(cpu.len(), 1, |place| cpu.start + place);
        self
    }
}
