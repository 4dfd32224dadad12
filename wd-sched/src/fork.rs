//! Noticing that this process is a forked child.
//!
//! A child has none of its parent's threads or queue mappings, and a lock may have been held at the
//! moment of the fork. So it touches nothing that it inherited, and builds its own on first use.
#![allow(unsafe_code)]

use std::sync::{
    Once,
    atomic::{AtomicUsize, Ordering},
};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Birthplace(usize);

impl Birthplace {
    pub(crate) fn here() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static WATCHING: Once = Once::new();
        // SAFETY: the handler only adds to an atomic, which a child may do.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub(crate) fn is_an_ancestor(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}
