//! Waking asyncio from wd's threads, which must not take the GIL.

use std::{
    io,
    os::fd::AsRawFd,
    sync::Arc,
    task::{Wake, Waker},
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use pyo3::prelude::*;

/// A descriptor that becomes readable when its waker is woken.
#[pyclass(frozen)]
pub(crate) struct Doorbell(Arc<Event>);

struct Event(EventFd);

impl Wake for Event {
    fn wake(self: Arc<Self>) {
        // It fails only if the counter is full, and then it is readable.
        let _ = self.0.write(1);
    }
}

#[pymethods]
impl Doorbell {
    #[new]
    fn new() -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Self(Arc::new(Event(event))))
    }

    fn fileno(&self) -> i32 {
        self.0.0.as_raw_fd()
    }
}

impl Doorbell {
    /// Forgets earlier wake-ups, and gives the waker for the next.
    pub(crate) fn arm(&self) -> Waker {
        let _ = self.0.0.read();
        self.0.clone().into()
    }
}
