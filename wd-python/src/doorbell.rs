//! Waking asyncio from wd's threads, which must not take the GIL.

use std::{os::fd::AsRawFd, sync::Arc, task::Waker};

use pyo3::prelude::*;
use wd_core::wait::Signal;

use crate::error::OrRaise;

/// A descriptor that becomes readable when its waker is woken.
#[pyclass(frozen)]
pub(crate) struct Doorbell(Arc<Signal>);

#[pymethods]
impl Doorbell {
    #[new]
    fn new() -> PyResult<Self> {
        Signal::open().or_raise().map(Arc::new).map(Self)
    }

    fn fileno(&self) -> i32 {
        self.0.arm().expect("an open signal has its descriptor").as_raw_fd()
    }
}

impl Doorbell {
    /// Forgets earlier wake-ups, and gives the waker for the next.
    pub(crate) fn arm(&self) -> Waker {
        self.0.take();
        self.0.arm();
        self.0.clone().into()
    }
}
