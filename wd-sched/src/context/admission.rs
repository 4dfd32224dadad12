//! Admission control: how many requests of each priority a context takes, and whether it is in service.

use std::{
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
    time::{Duration, Instant},
};

use wd_core::Error;

use super::Context;
use crate::Priority;

/// How long a high-priority request keeps the other priorities' queues short.
const HIGH_PRIORITY_PERIOD: Duration = Duration::from_secs(1);
/// How long a place is kept free for an overdue request.
const RESERVATION_PERIOD: Duration = Duration::from_millis(100);
/// How long a priority may be turned away before its first request is overdue.
const STARVATION_LIMIT: Duration = Duration::from_millis(10);
/// How long requests with nowhere else to go wait for a full device. It is longer than other
/// programs keep an idle queue by default.
const QUEUE_WAIT: Duration = Duration::from_secs(5);
/// After that wait, requests fail at once for this long, so that a backlog does not wait one by one.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(1);

/// Which of a context's limits applies to a request.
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

/// Measures how long a request has been turned away.
#[derive(Default)]
pub(crate) struct StarvationTimer(Option<Instant>);

impl StarvationTimer {
    /// Notes a refusal, and returns whether the request is now overdue.
    pub(crate) fn is_overdue(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() >= STARVATION_LIMIT
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn end(&mut self) {
        self.0 = None;
    }
}

/// What a context's limits are worked out from.
#[derive(Debug, Default)]
pub(super) struct Service {
    is_down: bool,
    back_at: Option<Instant>,
    high_priority_until: Option<Instant>,
    reserved_until: Option<Instant>,
    /// Why the last attempt to open a queue failed, if it did.
    open_failure: Option<Error>,
    /// When the wait for a free queue ends, and when a request first failed because it had.
    queue_wait: Option<(Instant, Option<Instant>)>,
}

impl Context {
    /// Takes one place for a request of `bytes`, if it needs one. Returns false if there is none.
    #[inline(always)]
    pub(crate) fn admit(&self, bytes: usize, admission: Admission) -> bool {
        self.admit_all(1, bytes, admission)
    }

    /// Like [`admit`](Self::admit), for several requests of `bytes` in all, or for none of them.
    #[inline(always)]
    pub(crate) fn admit_all(&self, requests: usize, bytes: usize, admission: Admission) -> bool {
        if self.is_inline() {
            return true;
        }
        if admission == Admission::High {
            self.note_high_priority();
        }
        let limit = self.limit(admission);
        let add = |held| Some(held + requests).filter(|&held| held <= limit);
        match self.load.requests.fetch_update(Acquire, Relaxed, add) {
            Ok(_) => {
                self.load.bytes.fetch_add(bytes as u64, Relaxed);
                true
            }
            Err(held) => {
                if held < self.depth() {
                    self.lift_expired_limits();
                }
                false
            }
        }
    }

    /// Gives back the places of `requests` that had `bytes` in all.
    #[inline]
    pub(crate) fn release(&self, requests: usize, bytes: u64) {
        self.load.requests.fetch_sub(requests, Release);
        self.load.bytes.fetch_sub(bytes, Relaxed);
    }

    #[inline]
    pub(super) fn limit(&self, admission: Admission) -> usize {
        self.limits[admission as usize].load(Relaxed)
    }

    /// Call before [`set_up`](Self::set_up).
    pub(crate) fn set_depth(&self, depth: usize) {
        self.depth.store(depth, Relaxed);
    }

    #[inline]
    pub(crate) fn is_on_standby(&self) -> bool {
        self.is_on_standby.load(Relaxed)
    }

    /// Puts it in service, with an open queue.
    pub(crate) fn set_up(&self) {
        self.update_limits(|service| {
            (service.is_down, service.open_failure, service.queue_wait) = (false, None, None);
        });
        self.is_on_standby.store(false, Relaxed);
    }

    /// Puts it in service without a queue. Its next request opens one.
    pub(crate) fn set_standby(&self) {
        self.is_on_standby.store(true, Relaxed);
        self.update_limits(|service| (service.is_down, service.back_at) = (true, None));
    }

    /// Takes it out of service. `back_at` is the next attempt to bring it back, if there will be one.
    pub(crate) fn set_down(&self, back_at: Option<Instant>) {
        self.update_limits(|service| (service.is_down, service.back_at) = (true, back_at));
        self.is_on_standby.store(false, Relaxed);
    }

    pub(crate) fn back_at(&self) -> Option<Instant> {
        self.service.lock().back_at
    }

    /// Returns whether the attempt before this one had not failed.
    pub(crate) fn note_open_failure(&self, cause: Error) -> bool {
        self.service.lock().open_failure.replace(cause).is_none()
    }

    pub(crate) fn open_failure(&self) -> Option<Error> {
        self.service.lock().open_failure.clone()
    }

    /// Whether its last attempt to open a queue found none free.
    pub(crate) fn is_device_full(&self) -> bool {
        self.service.lock().open_failure.as_ref().is_some_and(Error::is_busy)
    }

    /// Whether a request with nowhere else to go should still wait for its full device.
    pub(crate) fn waits_for_queue(&self) -> bool {
        let (service, now) = (&mut *self.service.lock(), Instant::now());
        let wait = &mut service.queue_wait;
        wait.take_if(|(_, gave_up)| gave_up.is_some_and(|at| at + FAIL_FAST_PERIOD <= now));
        wait.get_or_insert((now + QUEUE_WAIT, None)).0 > now
    }

    /// Ends the wait for a free queue. A new one can begin a little later.
    pub(crate) fn give_up_on_queue(&self) {
        let (wait, now) = (&mut self.service.lock().queue_wait, Instant::now());
        let earlier =
            wait.and_then(|(_, gave_up)| gave_up).filter(|&at| now < at + FAIL_FAST_PERIOD);
        *wait = Some((now, earlier.or(Some(now))));
    }

    /// Keeps one place free, so that a fast submitter cannot starve overdue requests.
    pub(crate) fn reserve_for_overdue(&self) {
        let until = Instant::now() + RESERVATION_PERIOD;
        self.update_limits(|service| service.reserved_until = Some(until));
    }

    #[cold]
    fn note_high_priority(&self) {
        let until = Instant::now() + HIGH_PRIORITY_PERIOD;
        self.update_limits(|service| service.high_priority_until = Some(until));
    }

    #[cold]
    fn lift_expired_limits(&self) {
        self.update_limits(|service| {
            for until in [&mut service.high_priority_until, &mut service.reserved_until] {
                until.take_if(|until| *until <= Instant::now());
            }
        });
    }

    fn update_limits(&self, change: impl FnOnce(&mut Service)) {
        let mut service = self.service.lock();
        change(&mut service);
        let all = if service.is_down { 0 } else { self.depth() };
        let shared = all.saturating_sub(service.reserved_until.is_some().into());
        let (normal, background) = match service.high_priority_until {
            Some(_) => (2 * self.width, self.width),
            None => (shared, 2 * self.width),
        };
        let limits = [shared, normal.min(shared), background.min(shared), all];
        self.limits.iter().zip(limits).for_each(|(limit, value)| limit.store(value, Relaxed));
    }
}
