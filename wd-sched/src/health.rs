//! A device's health: when its broken queues may be reopened, and when it is given up.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use wd_core::Error;
use wd_core::wait::lock::Mutex;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Trying a hung device costs a whole timeout, so it rests longer.
const FIRST_PAUSE_IN_TIMEOUTS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Tells a pool's users that some of its contexts need attention.
#[derive(Default)]
pub(crate) struct MaintenanceTimer {
    is_set: AtomicBool,
    due: Mutex<Option<Instant>>,
}

impl MaintenanceTimer {
    #[inline(always)]
    pub(crate) fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Relaxed)
    }

    pub(crate) fn set_for(&self, when: Instant) {
        let mut due = self.due.lock();
        *due = Some(due.map_or(when, |due| due.min(when)));
        self.is_set.store(true, Ordering::Relaxed);
    }

    /// Clears it if its time has come, and says so.
    pub(crate) fn take_if_due(&self) -> bool {
        let mut due = self.due.lock();
        let was_due = due.take_if(|due| *due <= Instant::now()).is_some();
        self.is_set.store(due.is_some(), Ordering::Relaxed);
        was_due
    }
}

/// What all queues of one device share, whichever operation they serve.
pub(crate) struct DeviceHealth {
    /// One for each pool that has a queue on the device.
    timers: Mutex<Vec<Arc<MaintenanceTimer>>>,
    pub(crate) hang_timeout: Duration,
    quarantine_limit: u64,
    quarantined: AtomicU64,
    /// After a hang, none of its contexts gets work until then.
    rest: Mutex<Option<(Instant, Error)>>,
}

impl DeviceHealth {
    pub(crate) fn new(hang_timeout: Duration, quarantine_limit: u64) -> Self {
        Self {
            timers: Mutex::default(),
            hang_timeout,
            quarantine_limit,
            quarantined: AtomicU64::new(0),
            rest: Mutex::default(),
        }
    }

    pub(crate) fn add_timer(&self, timer: Arc<MaintenanceTimer>) {
        self.timers.lock().push(timer);
    }

    /// Has all of its queues maintained by the first request that comes after `when`.
    pub(crate) fn maintain_at(&self, when: Instant) {
        self.timers.lock().iter().for_each(|timer| timer.set_for(when));
    }

    /// Returns whether these bytes have retired the device.
    pub(crate) fn add_quarantined(&self, bytes: u64) -> bool {
        let before = self.quarantined.fetch_add(bytes, Ordering::Relaxed);
        before < self.quarantine_limit.max(1) && self.is_retired()
    }

    /// Whether it has kept so much memory that it is never used again.
    pub(crate) fn is_retired(&self) -> bool {
        self.quarantined.load(Ordering::Relaxed) >= self.quarantine_limit.max(1)
    }

    pub(crate) fn rest_until(&self, until: Instant, cause: Error) {
        *self.rest.lock() = Some((until, cause));
    }

    pub(crate) fn end_rest(&self) {
        *self.rest.lock() = None;
    }

    /// Until when it rests, and why.
    pub(crate) fn resting(&self) -> Option<(Instant, Error)> {
        self.rest.lock().clone().filter(|(until, _)| *until > Instant::now())
    }

    /// The pause after a failure that `earlier` others went before without a success in between.
    pub(crate) fn pause(&self, earlier: u32, has_hung: bool) -> Duration {
        let first = if has_hung {
            self.hang_timeout.saturating_mul(FIRST_PAUSE_IN_TIMEOUTS)
        } else {
            FIRST_PAUSE
        };
        first.saturating_mul(1 << earlier.min(16)).min(LONGEST_PAUSE)
    }
}
