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

/// The most that a call collects if its count has reached what it expects already.
const MOST_UNASKED: u32 = 1024;
/// DPDK forgets the requests that a poll does not return. So this is longer than it takes the engine
/// to find that a device hangs, or to give up on a full one.
const LONGEST_WAIT: Duration = Duration::from_secs(6);
/// A waiting poll only yields for this long, and then naps between rounds.
const EAGER_WAIT: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(50);

pub(super) type UserPoll = unsafe extern "C" fn(u32, u32, *mut u32) -> c_int;

/// How one context is polled.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    None,
    User(UserPoll),
    Library,
}

impl Source {
    /// Returns how many requests finished.
    #[inline]
    fn poll(self, index: u32, most: u32) -> Result<u32> {
        match self {
            Self::None => Err(Code::EINVAL),
            Self::Library => match poll_context(index, most) {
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

    /// Goes round until it has `missing` more, or none is in flight, or it has waited too long. With
    /// none missing, it takes what has finished.
    #[inline]
    fn collect(
        self,
        contexts: impl Iterator<Item = u32> + Clone,
        missing: u32,
        found: &mut u32,
    ) -> Result {
        let (wanted, mut started) = (if missing == 0 { MOST_UNASKED } else { missing }, None);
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
                waited if waited < EAGER_WAIT => thread::yield_now(),
                waited if waited < LONGEST_WAIT => thread::sleep(NAP),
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
        let (source, mut found) = (scheduler.source, 0);
        if count.is_null() || matches!(source, Source::None) {
            return Err(Code::EINVAL);
        }
        // SAFETY: it is not null.
        let missing = expected.saturating_sub(unsafe { count.read() });
        let result = match scheduler.policy {
            Policy::None => source.collect(0..1, missing, &mut found),
            Policy::Single => source.collect(1..2, missing, &mut found),
            Policy::RoundRobin | Policy::Device => {
                let regions = scheduler.regions.lock().clone();
                let polled = regions.iter().filter(|region| region.mode == ASYNC);
                source.collect(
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
