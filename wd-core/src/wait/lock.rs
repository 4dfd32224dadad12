//! The locks of all of wd's crates. Each is a futex, so its sleepers are known only to the kernel.
//!
//! `parking_lot` must not take their place. It lists sleeping threads in one table for the whole
//! process, and a forked child inherits the parent's entries, which then break the child's own locks.
#![allow(unsafe_code)]

use std::{
    num::NonZeroUsize,
    ptr::NonNull,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rustix::thread::futex::{self, Flags};
use rustix_futex_sync::lock_api::GetThreadId;
pub use rustix_futex_sync::{Mutex, MutexGuard, RwLock};

/// A mutex that the thread which holds it may lock again.
pub type ReentrantMutex<T> = rustix_futex_sync::ReentrantMutex<ThreadAddress, T>;

/// Tells threads apart by the address of a thread-local variable.
#[derive(Debug)]
pub struct ThreadAddress;

// SAFETY: no two running threads have the variable at the same address.
unsafe impl GetThreadId for ThreadAddress {
    const INIT: Self = Self;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| NonNull::from(mark).addr())
    }
}

/// A condition variable that makes no system call to notify nobody. A wait may end for no reason.
///
/// A thread that notifies must have held the mutex since it changed the condition, or while it did.
// That of `rustix_futex_sync` always makes one, and its timed wait reads the vDSO in a way that
// crashes under Valgrind.
#[derive(Debug, Default)]
pub struct Condvar {
    notifications: AtomicU32,
    /// It changes only under the mutex.
    sleepers: AtomicUsize,
}

impl Condvar {
    /// One that nobody waits on.
    pub const fn new() -> Self {
        Self { notifications: AtomicU32::new(0), sleepers: AtomicUsize::new(0) }
    }

    /// Wakes one waiting thread.
    #[inline]
    pub fn notify_one(&self) {
        self.notify(1);
    }

    /// Wakes every waiting thread.
    #[inline]
    pub fn notify_all(&self) {
        self.notify(i32::MAX.cast_unsigned());
    }

    #[inline]
    fn notify(&self, threads: u32) {
        if self.sleepers.load(Relaxed) > 0 {
            self.notifications.fetch_add(1, Relaxed);
            // It fails only for a bad address.
            _ = futex::wake(&self.notifications, Flags::PRIVATE, threads);
        }
    }

    /// Unlocks the mutex, sleeps until notified, and locks it again.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_until(guard, None);
    }

    /// Like [`wait`](Self::wait), but it ends at `deadline` if there is one.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Option<Instant>) {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| futex::Timespec::try_from(left).ok());
        let seen = self.notifications.load(Relaxed);
        self.sleepers.fetch_add(1, Relaxed);
        // Any result just ends the wait.
        MutexGuard::unlocked(guard, || {
            _ = futex::wait(&self.notifications, Flags::PRIVATE, seen, timeout.as_ref());
        });
        self.sleepers.fetch_sub(1, Relaxed);
    }

    /// Waits for as long as `condition` holds.
    pub fn wait_while<T>(&self, guard: &mut MutexGuard<'_, T>, condition: impl Fn(&T) -> bool) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// Like [`wait_while`](Self::wait_while), but returns false if `timeout` passes first.
    pub fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl Fn(&T) -> bool,
        timeout: Duration,
    ) -> bool {
        let deadline = Instant::now().checked_add(timeout);
        while condition(guard) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }
            self.wait_until(guard, deadline);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_take_turns_lose_no_notification() {
        let (count, changed) = (&Mutex::new(0), &Condvar::new());
        thread::scope(|scope| {
            for me in 0..3 {
                scope.spawn(move || {
                    for _ in 0..2000 {
                        let mut count = count.lock();
                        changed.wait_while(&mut count, |count| count % 3 != me);
                        *count += 1;
                        drop(count);
                        changed.notify_all();
                    }
                });
            }
        });
        assert_eq!(*count.lock(), 6000);
    }

    #[test]
    fn a_timed_wait_says_whether_the_condition_ended() {
        let (mutex, changed) = (Mutex::new(()), Condvar::new());
        assert!(!changed.wait_while_for(&mut mutex.lock(), |()| true, Duration::from_millis(1)));
        assert!(changed.wait_while_for(&mut mutex.lock(), |()| false, Duration::MAX));
    }

    #[test]
    fn only_its_holder_locks_a_reentrant_mutex_again() {
        let mutex = ReentrantMutex::new(());
        let _held = mutex.lock();
        assert!(mutex.try_lock().is_some());
        thread::scope(|scope| _ = scope.spawn(|| assert!(mutex.try_lock().is_none())));
    }
}
