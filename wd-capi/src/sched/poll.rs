//! `poll_policy`: collecting from a scheduler's async contexts.

use std::ffi::c_int;

use super::{Policy, SCHEDULERS};
use crate::{
    boundary::{Code, Result, status},
    comp::{abi::ASYNC, asynchronous::poll_context},
};

/// The most that a call collects if its count has reached what it expects already.
const MOST_UNASKED: u32 = 1024;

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

    /// Goes round until it has `wanted`, or a whole round brings nothing.
    #[inline]
    fn collect(
        self,
        contexts: impl Iterator<Item = u32> + Clone,
        wanted: u32,
        found: &mut u32,
    ) -> Result {
        loop {
            let before = *found;
            for index in contexts.clone() {
                *found = found.saturating_add(self.poll(index, wanted - *found)?);
                if *found >= wanted {
                    return Ok(());
                }
            }
            if *found == before {
                return Ok(());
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
        let wanted = match expected.saturating_sub(unsafe { count.read() }) {
            0 => MOST_UNASKED,
            missing => missing,
        };
        let result = match scheduler.policy {
            Policy::None => source.collect(0..1, wanted, &mut found),
            Policy::Single => source.collect(1..2, wanted, &mut found),
            Policy::RoundRobin | Policy::Device => {
                let regions = scheduler.regions.lock().clone();
                let polled = regions.iter().filter(|region| region.mode == ASYNC);
                source.collect(
                    polled.flat_map(|region| region.begin..=region.end),
                    wanted,
                    &mut found,
                )
            }
        };
        // SAFETY: as above.
        unsafe { count.write(count.read().wrapping_add(found)) };
        result
    })
}
