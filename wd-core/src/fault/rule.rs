//! When a point fires.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MAX_ARGUMENT_BYTES: usize = 4096;

/// When a point fires, and what it is told. A new rule fires on every visit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a rule does nothing until it is given to `fault::set`"]
pub struct Rule {
    pub(super) probability_x: u32,
    pub(super) probability_y: u32,
    pub(super) interval: u32,
    pub(super) max_faults: u64,
    pub(super) err_code: i32,
    pub(super) argument: Option<String>,
    pub(super) seed: u32,
}

impl Rule {
    /// A rule that always fires.
    pub const fn new() -> Self {
        Self {
            probability_x: 1,
            probability_y: 1,
            interval: 1,
            max_faults: 0,
            err_code: 0,
            argument: None,
            seed: 0,
        }
    }

    /// Fires on `x` of `y` candidate visits, at random. `x` = 0 is never; otherwise `y` = 0 is always.
    pub fn probability(self, x: u32, y: u32) -> Self {
        Self { probability_x: x, probability_y: y, ..self }
    }

    /// Makes only every `interval`-th visit a candidate. 0 acts as 1.
    pub fn interval(self, interval: u32) -> Self {
        Self { interval, ..self }
    }

    /// Stops after this many firings. 0 is no limit.
    pub fn max_faults(self, max_faults: u64) -> Self {
        Self { max_faults, ..self }
    }

    /// A number for the point to read.
    pub fn err_code(self, err_code: i32) -> Self {
        Self { err_code, ..self }
    }

    /// Text for the point to read. It is cut at 4096 bytes.
    pub fn argument(self, argument: impl Into<String>) -> Self {
        let mut argument = argument.into();
        argument.truncate(argument.floor_char_boundary(MAX_ARGUMENT_BYTES));
        Self { argument: Some(argument), ..self }
    }

    /// The first state of the rule's own random generator; 0 by default.
    pub fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }
}

impl Default for Rule {
    fn default() -> Self {
        Self::new()
    }
}

/// What has happened under a rule since it was set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Visits while the switch was on.
    pub visits: u64,
    /// Visits that fired.
    pub firings: u64,
}

/// A rule in force.
#[derive(Debug)]
pub(super) struct ActiveRule {
    pub(super) rule: Rule,
    visits: AtomicU64,
    firings: AtomicU64,
    random_state: AtomicU64,
}

impl ActiveRule {
    pub(super) fn new(rule: Rule) -> Self {
        let random_state = u64::from(rule.seed).into();
        Self { rule, visits: 0.into(), firings: 0.into(), random_state }
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { firings: self.firings.load(Relaxed), visits: self.visits.load(Relaxed) }
    }

    /// Decides one visit. The steps are in CaRT's order, so that a seed gives the same firings.
    pub(super) fn should_fire(&self) -> bool {
        let Rule { probability_x: x, probability_y: y, interval, max_faults, .. } = self.rule;
        let visit = self.visits.fetch_add(1, Relaxed) + 1;
        let below_limit = |firings| max_faults == 0 || firings < max_faults;
        // The limit is checked again as the firing is counted: threads race for the last one.
        let count = |firings| below_limit(firings).then_some(firings + 1);
        x != 0
            && below_limit(self.firings.load(Relaxed))
            && visit.is_multiple_of(interval.max(1).into())
            && (y == 0 || self.nrand48() % y < x)
            && self.firings.fetch_update(Relaxed, Relaxed, count).is_ok()
    }

    /// POSIX's generator. libc's cannot be shared by threads without a lock.
    fn nrand48(&self) -> u32 {
        let step = |state: u64| state.wrapping_mul(0x5_DEEC_E66D).wrapping_add(11) % (1 << 48);
        let (Ok(previous) | Err(previous)) =
            self.random_state.fetch_update(Relaxed, Relaxed, |state| Some(step(state)));
        (step(previous) >> 17) as u32
    }
}
