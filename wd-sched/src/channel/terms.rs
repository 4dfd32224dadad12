//! What can be asked for one request beyond its task.

use std::time::{Duration, Instant};

use crate::Priority;

/// The conditions under which one request runs.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Terms {
    pub(super) priority: Option<Priority>,
    pub(super) deadline: Option<Instant>,
    pub(super) after: Option<Handle>,
}

/// Names a request on the channel that accepted it. It stays safe to use after the request is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle {
    pub(super) channel: u64,
    pub(super) token: u64,
}

impl Terms {
    /// No conditions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its class, in place of the session's.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = Some(priority);
        self
    }

    /// If it is not done by then, it completes with [`TimedOut`](wd_core::ErrorKind::TimedOut), as
    /// if [cancelled](crate::Submitter::cancel). If it has begun, its buffers are
    /// [withheld](crate::Custody::Withheld), the input too.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// A [`deadline`](Self::deadline) this long from now.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.deadline = Instant::now().checked_add(timeout);
        self
    }

    /// It starts only once `earlier`, a request of the same channel, has completed, with success or
    /// not. With a handle of another channel, it completes with
    /// [`InvalidSetting`](wd_core::ErrorKind::InvalidSetting).
    pub fn after(mut self, earlier: Handle) -> Self {
        self.after = Some(earlier);
        self
    }
}
