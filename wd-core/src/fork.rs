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

/// A value that a forked child can neither use nor drop, because it depends on the parent's threads or
/// shares its links and files.
#[doc(hidden)]
#[derive(Debug)]
pub struct NotInherited<T> {
    /// `None` only while it is dropped.
    value: Option<T>,
    fork: ForkCheck,
}

impl<T> NotInherited<T> {
    /// One that belongs to the calling process.
    pub fn new(value: T) -> Self {
        Self { value: Some(value), fork: ForkCheck::new() }
    }

    /// `None` in a forked child.
    pub fn if_ours(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.fork.is_forked_child())
    }
}

impl<T> Drop for NotInherited<T> {
    fn drop(&mut self) {
        mem::forget(self.value.take_if(|_| self.fork.is_forked_child()));
    }
}

/// A value that each process makes for itself. A forked child neither uses nor drops its parent's.
///
/// It takes no lock, so a fork may come at any moment.
#[doc(hidden)]
pub struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    value: NotInherited<T>,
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
            Box::new(Generation { value: NotInherited::new(make()), child: Self::new() })
        });
        generation.value.if_ours().unwrap_or_else(|| generation.child.get_or_init(make))
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerProcess").finish_non_exhaustive()
    }
}
