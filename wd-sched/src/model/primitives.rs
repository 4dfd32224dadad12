//! The scheduler's primitives on loom. No safety timeout ever ends, so a lost wake-up is a deadlock.
#![allow(unsafe_code)]

use std::{
    cell::RefCell,
    io,
    os::fd::{AsFd, BorrowedFd, RawFd},
    rc::Rc,
    sync::atomic::Ordering,
    time::Duration,
};

use loom::sync::Condvar;
pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{AtomicU64, AtomicUsize, fence};
use nix::sys::eventfd::EfdFlags;

// Real time must not steer a model, so these are either over at once or never.
pub(crate) const SPIN: Duration = Duration::ZERO;
pub(crate) const NAP: Duration = Duration::from_secs(1000);
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1_000_000);

/// Loom leaves a store unordered against another thread's `swap`, which no processor does, so
/// stores are swaps here. That orders no other memory.
#[derive(Default)]
pub(crate) struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        Self(value.into())
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.swap(value, order);
    }

    pub(crate) fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, order)
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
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

/// Call at the start of each execution.
pub(crate) fn boot() {
    KERNEL.set(Some(Rc::default()));
}

fn kernel() -> Rc<Kernel> {
    KERNEL.with_borrow(Clone::clone).expect("only models may run with this feature")
}

pub(crate) struct EventFd(usize);

impl EventFd {
    pub(crate) fn from_flags(_: EfdFlags) -> io::Result<Self> {
        let kernel = kernel();
        let mut readable = kernel.readable.lock();
        readable.push(false);
        Ok(Self(readable.len() - 1))
    }

    pub(crate) fn read(&self) -> io::Result<()> {
        let was_readable = std::mem::take(&mut kernel().readable.lock()[self.0]);
        if was_readable { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    pub(crate) fn write(&self, _: u64) -> io::Result<()> {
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

pub(crate) fn sleep_on(fds: &mut [libc::pollfd], timeout: Option<Duration>) {
    if timeout.is_some_and(|timeout| timeout <= NAP) {
        return loom::thread::yield_now();
    }
    let kernel = kernel();
    let mut readable = kernel.readable.lock();
    while !fds.iter().any(|entry| readable[entry.fd as usize]) {
        readable = kernel.changed.wait(readable).unwrap();
    }
}

/// Parking is built anew, because loom's `unpark` also ends a wait for a lock.
pub(crate) mod thread {
    use std::{cell::OnceCell, io, sync::Arc, time::Duration};

    use super::{Condvar, Mutex};

    /// Loom's default is too small for a debug build.
    const STACK: usize = 1 << 15;

    loom::thread_local! {
        static CURRENT: OnceCell<Thread> = OnceCell::new();
    }

    #[derive(Clone, Default)]
    pub(crate) struct Thread(Arc<(Mutex<bool>, Condvar)>);

    impl Thread {
        pub(crate) fn id(&self) -> usize {
            Arc::as_ptr(&self.0).addr()
        }

        pub(crate) fn unpark(&self) {
            *self.0.0.lock() = true;
            self.0.1.notify_one();
        }
    }

    pub(crate) fn current() -> Thread {
        CURRENT.with(|current| current.get_or_init(Thread::default).clone())
    }

    pub(crate) fn park() {
        let (token, unparked) = &*current().0;
        let mut token = token.lock();
        while !std::mem::take(&mut *token) {
            token = unparked.wait(token).unwrap();
        }
    }

    pub(crate) fn park_timeout(_: Duration) {
        loom::thread::yield_now();
    }

    pub(crate) struct Builder;

    impl Builder {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn name(self, _: String) -> Self {
            self
        }

        pub(crate) fn spawn<T: Send + 'static>(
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

    pub(crate) struct JoinHandle<T> {
        inner: loom::thread::JoinHandle<T>,
        thread: Thread,
    }

    impl<T> JoinHandle<T> {
        pub(crate) fn thread(&self) -> &Thread {
            &self.thread
        }

        pub(crate) fn join(self) -> std::thread::Result<T> {
            self.inner.join()
        }
    }
}
