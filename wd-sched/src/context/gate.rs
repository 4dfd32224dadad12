//! How many requests a context may hold before it turns each class away.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wd_core::Error;

use crate::Priority;

/// How long urgent work keeps the other classes' queues short.
const URGENCY: Duration = Duration::from_secs(1);
/// How long a place is kept free for a request that has waited too long.
const CLAIM: Duration = Duration::from_millis(100);
/// How long a line of requests may go unserved before its first is overdue.
const PATIENCE: Duration = Duration::from_millis(10);
/// How long requests with nowhere else to go wait for a full device. It is longer than other
/// programs keep an idle queue by default.
const QUEUE_WAIT: Duration = Duration::from_secs(5);
/// After that wait, requests fail at once for this long, so that a backlog does not wait one by one.
const GIVING_UP: Duration = Duration::from_secs(1);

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
    /// By admission. All are 0 while the context has no queue.
    limits: [AtomicUsize; 4],
    depth: AtomicUsize,
    /// Whether it is in service without a queue, and opens one for its next request.
    is_on_standby: AtomicBool,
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
    /// Why the last attempt to open a queue failed, if it did.
    open_failure: Option<Error>,
    /// When the wait for a free queue ends, and when a request first found that it had.
    queue_wait: Option<(Instant, Option<Instant>)>,
}

impl Gate {
    pub(super) fn new(depth: usize, width: usize) -> Self {
        let (limits, is_on_standby, state) = Default::default();
        let gate = Self { limits, depth: depth.into(), is_on_standby, width, state };
        gate.change(|_| {});
        gate
    }

    #[inline(always)]
    pub(super) fn limit(&self, admission: Admission) -> usize {
        self.limits[admission as usize].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        self.depth.load(Relaxed)
    }

    /// Call before [`open`](Self::open).
    pub(crate) fn set_depth(&self, depth: usize) {
        self.depth.store(depth, Relaxed);
    }

    #[inline]
    pub(crate) fn is_on_standby(&self) -> bool {
        self.is_on_standby.load(Relaxed)
    }

    pub(crate) fn open(&self) {
        self.change(|state| {
            (state.is_down, state.open_failure, state.queue_wait) = (false, None, None);
        });
        self.is_on_standby.store(false, Relaxed);
    }

    pub(crate) fn stand_by(&self) {
        self.is_on_standby.store(true, Relaxed);
        self.change(|state| (state.is_down, state.back_at) = (true, None));
    }

    /// `back_at` is the next attempt to reopen, if there will be one.
    pub(crate) fn close(&self, back_at: Option<Instant>) {
        self.change(|state| (state.is_down, state.back_at) = (true, back_at));
        self.is_on_standby.store(false, Relaxed);
    }

    /// Returns whether the attempt before this one had not failed.
    pub(crate) fn note_open_failure(&self, cause: Error) -> bool {
        self.state.lock().open_failure.replace(cause).is_none()
    }

    pub(crate) fn open_failure(&self) -> Option<Error> {
        self.state.lock().open_failure.clone()
    }

    /// Whether its device is full, and a request with nowhere else to go should still wait for it.
    pub(crate) fn waits_for_queue(&self) -> bool {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        if !state.open_failure.as_ref().is_some_and(Error::is_busy) {
            return false;
        }
        state.queue_wait.take_if(|(_, gave_up)| gave_up.is_some_and(|at| at + GIVING_UP <= now));
        let (until, gave_up) = state.queue_wait.get_or_insert((now + QUEUE_WAIT, None));
        if *until <= now {
            gave_up.get_or_insert(now);
        }
        gave_up.is_none()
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
        let open = if state.is_down { 0 } else { self.depth() };
        let shared = open.saturating_sub(state.claimed_until.is_some().into());
        let (normal, background) = match state.urgent_until {
            Some(_) => (2 * self.width, self.width),
            None => (shared, 2 * self.width),
        };
        let limits = [shared, normal.min(shared), background.min(shared), open];
        self.limits.iter().zip(limits).for_each(|(limit, value)| limit.store(value, Relaxed));
    }
}
