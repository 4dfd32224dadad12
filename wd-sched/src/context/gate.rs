//! How many requests a context may hold before it turns each class away.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::Priority;

/// How long urgent work keeps the other classes' queues short.
const URGENCY: Duration = Duration::from_secs(1);
/// How long a place is kept free for a request that has waited too long.
const CLAIM: Duration = Duration::from_millis(100);
/// How long a line of requests may go unserved before its first is overdue.
const PATIENCE: Duration = Duration::from_millis(10);

/// The grounds on which a request asks for a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    High,
    Normal,
    Background,
    /// It has waited too long, and may take any free place.
    Overdue,
}

impl From<Priority> for Admission {
    #[inline]
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Normal => Self::Normal,
            Priority::Background => Self::Background,
        }
    }
}

/// How long a line of requests has been turned away.
#[derive(Default)]
pub(crate) struct Wait(Option<Instant>);

impl Wait {
    /// Notes a refusal, and returns whether the line's first request is now overdue.
    pub(crate) fn is_overdue(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() >= PATIENCE
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn end(&mut self) {
        self.0 = None;
    }
}

#[derive(Debug)]
pub(crate) struct Gate {
    /// By admission. All are 0 while the context is out of service.
    limits: [AtomicUsize; 4],
    depth: usize,
    /// How many requests the device works on at once.
    width: usize,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    is_down: bool,
    back_at: Option<Instant>,
    urgent_until: Option<Instant>,
    claimed_until: Option<Instant>,
}

impl Gate {
    pub(super) fn new(depth: usize, width: usize) -> Self {
        let gate = Self { limits: Default::default(), depth, width, state: Mutex::default() };
        gate.change(|_| {});
        gate
    }

    #[inline(always)]
    pub(super) fn limit(&self, admission: Admission) -> usize {
        self.limits[admission as usize].load(Relaxed)
    }

    pub(crate) fn open(&self) {
        self.change(|state| state.is_down = false);
    }

    /// `back_at` is the next attempt to reopen, if there will be one.
    pub(crate) fn close(&self, back_at: Option<Instant>) {
        self.change(|state| (state.is_down, state.back_at) = (true, back_at));
    }

    pub(crate) fn back_at(&self) -> Option<Instant> {
        self.state.lock().back_at
    }

    #[cold]
    pub(super) fn note_urgent_work(&self) {
        self.change(|state| state.urgent_until = Some(Instant::now() + URGENCY));
    }

    /// Keeps the last place for overdue requests, or those who refill it at once would keep it.
    pub(crate) fn claim_a_place(&self) {
        self.change(|state| state.claimed_until = Some(Instant::now() + CLAIM));
    }

    /// Lifts the restrictions whose time is up.
    #[cold]
    pub(super) fn relax(&self) {
        self.change(|state| {
            for until in [&mut state.urgent_until, &mut state.claimed_until] {
                until.take_if(|until| *until <= Instant::now());
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let open = if state.is_down { 0 } else { self.depth };
        let shared = open.saturating_sub(state.claimed_until.is_some().into());
        let (normal, background) = match state.urgent_until {
            Some(_) => (2 * self.width, self.width),
            None => (shared, 2 * self.width),
        };
        let limits = [shared, normal.min(shared), background.min(shared), open];
        self.limits.iter().zip(limits).for_each(|(limit, value)| limit.store(value, Relaxed));
    }
}
