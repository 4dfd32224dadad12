//! Noticing that this process is a forked child.
#![allow(unsafe_code)]

use std::{
    fmt, mem,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use once_cell::race::OnceBox;

/// It grows with each fork, in the child.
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
        // A child would wait for ever on a `Once` that the fork had interrupted. Threads that race here
        // register the handler twice, which does no harm.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which a child may do.
            unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            IS_REGISTERED.store(true, Ordering::Release);
        }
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

/// A value that each process makes for itself. A forked child neither uses nor drops its parent's.
///
/// It takes no lock, so a fork may come at any moment.
#[doc(hidden)]
pub struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    fork: ForkCheck,
    /// `None` only while it is dropped.
    value: Option<T>,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    /// One that has no value yet.
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value. If several threads come first, each calls `make`, and one value is kept.
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let generation = self.0.get_or_init(|| {
            Box::new(Generation { fork: ForkCheck::new(), value: Some(make()), child: Self::new() })
        });
        match &generation.value {
            Some(value) if !generation.fork.is_forked_child() => value,
            _ => generation.child.get_or_init(make),
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Generation<T> {
    fn drop(&mut self) {
        mem::forget(self.value.take_if(|_| self.fork.is_forked_child()));
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerProcess").finish_non_exhaustive()
    }
}
