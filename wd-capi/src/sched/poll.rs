//! `poll_policy`: collecting from a scheduler's async contexts.

use std::{
    ffi::c_int,
    thread,
    time::{Duration, Instant},
};

use super::{Policy, SCHEDULERS};
use crate::{
    boundary::{Code, Result, status},
    comp::{
        abi::ASYNC,
        asynchronous::{has_requests, poll_context},
    },
};

/// The most completions that a call collects when `*count` has already reached `expected`.
const MAX_EXTRA_COMPLETIONS: u32 = 1024;
/// DPDK loses any request that a poll does not return. So a poll waits longer than the engine takes
/// to detect a hung device, or to give up on a full one.
const MAX_POLL_WAIT: Duration = Duration::from_secs(6);
/// A waiting poll yields for this long, and after that sleeps between rounds.
const YIELD_TIME: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_micros(50);

pub(super) type UserPoll = unsafe extern "C" fn(u32, u32, *mut u32) -> c_int;

/// How one context is polled.
#[derive(Clone, Copy)]
pub(crate) enum PollMethod {
    None,
    User(UserPoll),
    Library,
}

impl PollMethod {
    /// Returns how many requests finished.
    #[inline]
    fn poll(self, index: u32, max_count: u32) -> Result<u32> {
        match self {
            Self::None => Err(Code::EINVAL),
            Self::Library => match poll_context(index, max_count) {
                (count, Ok(()) | Err(Code::EAGAIN)) => Ok(count),
                (_, Err(code)) => Err(code),
            },
            Self::User(poll) => {
                let mut count = 0;
                // SAFETY: it is the program's own function. UADK also asks it for one at a time.
                match unsafe { poll(index, 1, &mut count) } {
                    0.. => Ok(count),
                    code if code == -Code::EAGAIN.0 => Ok(0),
                    code => Err(Code(code.saturating_neg())),
                }
            }
        }
    }

    /// Polls the contexts in turn until `missing` more requests have completed, none is in flight,
    /// or the wait times out. If `missing` is 0, it only collects those that have already
    /// completed.
    #[inline]
    fn collect(
        self,
        contexts: impl Iterator<Item = u32> + Clone,
        missing: u32,
        found: &mut u32,
    ) -> Result {
        let (wanted, mut started) =
            (if missing == 0 { MAX_EXTRA_COMPLETIONS } else { missing }, None);
        loop {
            let before = *found;
            for index in contexts.clone() {
                *found = found.saturating_add(self.poll(index, wanted - *found)?);
                if *found >= wanted {
                    return Ok(());
                }
            }
            if *found > before {
                continue;
            } else if missing == 0 || !contexts.clone().any(has_requests) {
                return Ok(());
            }
            match started.get_or_insert_with(Instant::now).elapsed() {
                waited if waited < YIELD_TIME => thread::yield_now(),
                waited if waited < MAX_POLL_WAIT => thread::sleep(POLL_INTERVAL),
                _ => return Ok(()),
            }
        }
    }
}

/// As in UADK, this adds to `*count`, and fewer than `expected` is no error.
pub(super) unsafe extern "C" fn poll_policy(
    handle: usize,
    expected: u32,
    count: *mut u32,
) -> c_int {
    status(|| {
        let scheduler = SCHEDULERS.get(handle).ok_or(Code::EINVAL)?;
        let (poll_method, mut found) = (scheduler.poll_method, 0);
        if count.is_null() || matches!(poll_method, PollMethod::None) {
            return Err(Code::EINVAL);
        }
        // SAFETY: it is not null.
        let missing = expected.saturating_sub(unsafe { count.read() });
        let result = match scheduler.policy {
            Policy::None => poll_method.collect(0..1, missing, &mut found),
            Policy::Single => poll_method.collect(1..2, missing, &mut found),
            Policy::RoundRobin | Policy::Device => {
                let regions = scheduler.regions.lock().clone();
                let polled = regions.iter().filter(|region| region.mode == ASYNC);
                poll_method.collect(
                    polled.flat_map(|region| region.begin..=region.end),
                    missing,
                    &mut found,
                )
            }
        };
        // SAFETY: as above.
        unsafe { count.write(count.read().wrapping_add(found)) };
        result
    })
}
