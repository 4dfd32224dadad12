//! What threads synchronise and sleep with. The model-checking tests put loom's in their place.
#![allow(unsafe_code)]

use std::time::Duration;
pub(crate) use std::{
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence},
    thread,
};

pub(crate) use nix::sys::eventfd::EventFd;
pub(crate) use parking_lot::{Mutex, MutexGuard};

/// How long a thread spins before it sleeps: about the cost of being woken.
pub(crate) const SPIN: Duration = Duration::from_micros(60);
/// The sleep of a thread that nothing will wake.
pub(crate) const NAP: Duration = Duration::from_micros(100);
/// The longest sleep with work outstanding. A device's descriptor is only a hint.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// Sleeps until a descriptor is readable, a signal arrives or `timeout` has passed.
pub(crate) fn sleep_on(fds: &mut [libc::pollfd], timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: timeout.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), |timeout| timeout);
    let (fds, count) = (fds.as_mut_ptr(), fds.len() as libc::nfds_t);
    // SAFETY: the array and the timeout outlive the call. Any result just ends the sleep.
    unsafe { libc::ppoll(fds, count, timeout, std::ptr::null()) };
}
