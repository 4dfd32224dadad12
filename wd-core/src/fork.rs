//! Noticing that this process is a forked child.
#![allow(unsafe_code)]

use std::sync::{
    Once,
    atomic::{AtomicUsize, Ordering},
};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// Records the process that created it. Checking for a fork needs no system call.
///
/// A forked child has none of its parent's threads or queue mappings, and a lock may have been held
/// at the moment of the fork. So in a child, wd does not use any state inherited from the parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForkCheck(pub(crate) usize);

impl ForkCheck {
    /// One for the calling process.
    pub fn new() -> Self {
        extern "C" fn count_fork() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler only adds to an atomic, which a child may do.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self(GENERATION.load(Ordering::Relaxed))
    }

    /// Whether the caller is a descendant of the process that made this.
    #[inline]
    pub fn is_forked_child(self) -> bool {
        self.0 != GENERATION.load(Ordering::Relaxed)
    }
}

impl Default for ForkCheck {
    fn default() -> Self {
        Self::new()
    }
}
