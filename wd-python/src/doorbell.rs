//! Waking asyncio from wd's threads, which must not take the GIL.

use std::{
    collections::HashMap,
    mem,
    os::fd::AsRawFd,
    sync::Arc,
    task::{Wake, Waker},
};

use pyo3::prelude::*;
use wd_core::wait::{Signal, lock::Mutex};

use crate::error::OrRaise;

/// An event loop's descriptor, which becomes readable when any of its waiters is woken.
#[pyclass(frozen)]
pub(crate) struct Doorbell(Arc<Shared>);

struct Shared {
    signal: Signal,
    woken: Mutex<Vec<u64>>,
}

#[pymethods]
impl Doorbell {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Arc::new(Shared { signal: Signal::open().or_raise()?, woken: Mutex::default() })))
    }

    fn fileno(&self) -> i32 {
        self.0.signal.arm().expect("an open signal has its descriptor").as_raw_fd()
    }

    /// The tokens of the waiters that have been woken since the last call.
    fn take_woken(&self) -> Vec<u64> {
        self.0.signal.take();
        self.0.signal.arm();
        mem::take(&mut self.0.woken.lock())
    }
}

/// The tasks that await one transfer, by their tokens. Each is woken once.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<u64, Arc<Shared>>>);

impl Waiters {
    /// Returns a waker for all of them.
    pub(crate) fn add(self: &Arc<Self>, bell: &Doorbell, token: u64) -> Waker {
        self.0.lock().insert(token, bell.0.clone());
        self.clone().into()
    }
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let waiters = mem::take(&mut *self.0.lock());
        for (token, bell) in waiters {
            bell.woken.lock().push(token);
            bell.signal.set();
        }
    }
}
