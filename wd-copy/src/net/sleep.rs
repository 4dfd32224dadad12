//! Sleeping on the descriptors of links.

use std::{os::fd::RawFd, thread, time::Instant};

use wd_core::wait::PollSet;

/// Sleeps until one of the armed descriptors is readable, or at the latest `until`. A link that
/// gives `None` has work already, so the thread then only yields.
pub(crate) fn sleep(armed: impl IntoIterator<Item = Option<RawFd>>, until: Option<Instant>) {
    let mut set = PollSet::default();
    for fd in armed {
        if fd.is_none() {
            return thread::yield_now();
        }
        set.add(fd);
    }
    until.inspect(|&until| set.wake_by(until));
    set.sleep();
}
