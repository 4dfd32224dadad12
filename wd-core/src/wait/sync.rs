//! What threads synchronise and sleep with. With `--cfg wd_loom`, loom's take their place.
#![allow(unsafe_code)]

use std::time::Duration;
pub use std::{
    sync::{
        Condvar as StdCondvar, Mutex as StdMutex,
        atomic::{AtomicBool, AtomicUsize, fence},
    },
    thread,
};

pub use crate::wait::lock::Mutex;
pub use nix::sys::eventfd::EventFd;

/// How long a thread spins before it sleeps: about the cost of being woken.
pub const SPIN: Duration = Duration::from_micros(60);
/// How long a thread sleeps between polls when it has no descriptor to wake it.
pub const NAP: Duration = Duration::from_micros(100);
/// The longest sleep with work outstanding, since a device's descriptor may miss a completion.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// Sleeps until a descriptor is readable, a signal arrives or `timeout` has passed.
pub fn sleep_on(fds: &mut [libc::pollfd], timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: timeout.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), |timeout| timeout);
    let (fds, count) = (fds.as_mut_ptr(), fds.len() as libc::nfds_t);
    // SAFETY: the array and the timeout outlive the call. Any result just ends the sleep.
    unsafe { libc::ppoll(fds, count, timeout, std::ptr::null()) };
}
