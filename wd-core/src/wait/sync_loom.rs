//! The primitives of `sync.rs` on loom. No safety timeout ever ends, so a lost wake-up is a deadlock.
#![allow(unsafe_code, missing_docs, missing_debug_implementations, clippy::new_without_default)]

use std::{
    cell::RefCell,
    io,
    os::fd::{AsFd, BorrowedFd, RawFd},
    rc::Rc,
    sync::atomic::Ordering,
    time::Duration,
};

use loom::sync::Condvar;
pub use loom::sync::atomic::{AtomicUsize, fence};
pub use loom::sync::{Condvar as StdCondvar, Mutex as StdMutex, MutexGuard};
use nix::sys::eventfd::EfdFlags;

// A model must not depend on real time, so each of these expires either at once or never.
pub const SPIN: Duration = Duration::ZERO;
pub const NAP: Duration = Duration::from_secs(1000);
pub const LONGEST_SLEEP: Duration = Duration::from_secs(1_000_000);

/// Loom leaves a store unordered against another thread's `swap`, which no processor does, so
/// stores are swaps here. That orders no other memory.
#[derive(Default)]
pub struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub fn new(value: bool) -> Self {
        Self(value.into())
    }

    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    pub fn store(&self, value: bool, order: Ordering) {
        self.swap(value, order);
    }

    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, order)
    }
}

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }
}

#[derive(Default)]
struct Kernel {
    /// By descriptor.
    readable: Mutex<Vec<bool>>,
    changed: Condvar,
}

thread_local! {
    /// All of a model's threads run on one real thread.
    static KERNEL: RefCell<Option<Rc<Kernel>>> = const { RefCell::new(None) };
}

/// Runs `model` in every execution with up to so many preemptions, or `LOOM_MAX_PREEMPTIONS`.
pub fn check(preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.max_branches = 10_000;
    checker.check(move || {
        KERNEL.set(Some(Rc::default()));
        spawn(model).join().unwrap();
    });
}

pub fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().spawn(run).unwrap()
}

fn kernel() -> Rc<Kernel> {
    KERNEL.with_borrow(Clone::clone).expect("only models may run in this build")
}

pub struct EventFd(usize);

impl EventFd {
    pub fn from_flags(_: EfdFlags) -> nix::Result<Self> {
        let kernel = kernel();
        let mut readable = kernel.readable.lock();
        readable.push(false);
        Ok(Self(readable.len() - 1))
    }

    pub fn read(&self) -> io::Result<()> {
        let was_readable = std::mem::take(&mut kernel().readable.lock()[self.0]);
        if was_readable { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    pub fn write(&self, _: u64) -> io::Result<()> {
        kernel().readable.lock()[self.0] = true;
        kernel().changed.notify_all();
        Ok(())
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the number goes only to `sleep_on`, and never to the real kernel.
        unsafe { BorrowedFd::borrow_raw(self.0 as RawFd) }
    }
}

pub fn sleep_on(fds: &mut [libc::pollfd], timeout: Option<Duration>) {
    if timeout.is_some_and(|timeout| timeout <= NAP) {
        return loom::thread::yield_now();
    }
    let kernel = kernel();
    let mut readable = kernel.readable.lock();
    while !fds.iter().any(|entry| readable[entry.fd as usize]) {
        readable = kernel.changed.wait(readable).unwrap();
    }
}

/// Parking is reimplemented here, because loom's `unpark` also ends a wait for a lock.
pub mod thread {
    use std::{cell::OnceCell, io, sync::Arc, time::Duration};

    use super::{Condvar, Mutex};

    /// Loom's default is too small for a debug build.
    const STACK: usize = 1 << 15;

    loom::thread_local! {
        static CURRENT: OnceCell<Thread> = OnceCell::new();
    }

    #[derive(Clone, Default)]
    pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

    impl Thread {
        pub fn id(&self) -> usize {
            Arc::as_ptr(&self.0).addr()
        }

        pub fn unpark(&self) {
            *self.0.0.lock() = true;
            self.0.1.notify_one();
        }
    }

    pub fn current() -> Thread {
        CURRENT.with(|current| current.get_or_init(Thread::default).clone())
    }

    pub fn park() {
        let (token, unparked) = &*current().0;
        let mut token = token.lock();
        while !std::mem::take(&mut *token) {
            token = unparked.wait(token).unwrap();
        }
    }

    pub fn park_timeout(_: Duration) {
        loom::thread::yield_now();
    }

    pub struct Builder;

    impl Builder {
        pub fn new() -> Self {
            Self
        }

        pub fn name(self, _: String) -> Self {
            self
        }

        pub fn spawn<T: Send + 'static>(
            self,
            run: impl FnOnce() -> T + Send + 'static,
        ) -> io::Result<JoinHandle<T>> {
            let thread = Thread::default();
            let own = thread.clone();
            let inner = loom::thread::Builder::new().stack_size(STACK).spawn(move || {
                CURRENT.with(|current| _ = current.set(own));
                run()
            })?;
            Ok(JoinHandle { inner, thread })
        }
    }

    pub struct JoinHandle<T> {
        inner: loom::thread::JoinHandle<T>,
        thread: Thread,
    }

    impl<T> JoinHandle<T> {
        pub fn thread(&self) -> &Thread {
            &self.thread
        }

        pub fn join(self) -> std::thread::Result<T> {
            self.inner.join()
        }
    }
}
