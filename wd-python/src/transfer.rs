//! A transfer under way, and its callback.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake},
    thread,
    time::Duration,
};

use pyo3::{
    PyTraverseError, PyVisit, exceptions::PyBaseException, prelude::*, types::PyWeakrefReference,
};
use wd_copy::{CallbackError, Canceller, Chunk, Finished, Summary};
use wd_core::{NotInherited, wait::lock::Mutex};

use crate::{
    call::call,
    doorbell::{Doorbell, Waiters},
    error::{OrRaise, exception},
    fork::ours,
    loan::Loan,
    wait::{GRACE, wait_for},
};

/// Its lock is taken only under the GIL. It is emptied when the transfer ends, so that none of wd's threads
/// drops a Python object.
#[derive(Clone)]
pub(crate) struct Callback(Arc<Mutex<CallbackState>>);

#[derive(Default)]
struct CallbackState {
    /// Weak, because the collector clears weak references before it takes a cycle apart. A worker would
    /// otherwise call a function that is half gone.
    function: Option<Py<PyWeakrefReference>>,
    raised: Option<Py<PyBaseException>>,
}

impl Callback {
    pub(crate) fn new(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        let function = PyWeakrefReference::new(function)?.unbind();
        let state = CallbackState { function: Some(function), ..CallbackState::default() };
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    pub(crate) fn call(&self, chunk: Chunk<'_>) -> Result<(), CallbackError> {
        let result = Python::try_attach(|py| {
            let function = self.0.lock().function.as_ref()?.bind(py).upgrade()?;
            let (key, index, offset) = (chunk.request(), chunk.index(), chunk.offset());
            let facts = (key, index, offset, chunk.len(), chunk.total(), chunk.is_last());
            let result = call(&function, facts);
            Some(result.map(drop).map_err(|error| {
                let text = error.to_string();
                let raised = error.into_value(py);
                self.0.lock().raised = Some(raised);
                text.into()
            }))
        });
        result.flatten().unwrap_or_else(|| Err("the program has given up the transfer".into()))
    }

    /// Returns what the function has raised.
    fn end(&self) -> Option<Py<PyBaseException>> {
        let state = mem::take(&mut *self.0.lock());
        state.raised
    }
}

#[pyclass(frozen)]
pub(crate) struct Transfer(NotInherited<Inner>);

struct Inner {
    /// Locked only without the GIL, since a callback takes that while this is held.
    stage: Mutex<Stage>,
    /// This and `loans` are locked only under the GIL, and emptied at the end.
    canceller: Mutex<Option<Canceller>>,
    loans: Mutex<Vec<Loan>>,
    callback: Option<Callback>,
    waiters: Arc<Waiters>,
}

enum Stage {
    Running(wd_copy::Transfer),
    Ended(Ending),
}

#[derive(Clone)]
struct Ending {
    result: wd_copy::Result<Summary>,
    is_withheld: bool,
}

impl Transfer {
    pub(crate) fn new(
        transfer: wd_copy::Transfer,
        loans: Vec<Loan>,
        callback: Option<Callback>,
    ) -> Self {
        let (canceller, loans) = (Mutex::new(Some(transfer.canceller())), Mutex::new(loans));
        let stage = Mutex::new(Stage::Running(transfer));
        Self(NotInherited::new(Inner {
            stage,
            canceller,
            loans,
            callback,
            waiters: Arc::default(),
        }))
    }
}

#[pymethods]
impl Transfer {
    /// Waits up to `timeout`, and says whether it has ended.
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        Ok(ours(&self.0)?.wait(py, timeout)?.is_some())
    }

    /// Waits for the end. Returns the bytes, the chunks and the bytes on the link.
    fn result(&self, py: Python<'_>) -> PyResult<(u64, u64, u64)> {
        let inner = ours(&self.0)?;
        let ending = inner.wait(py, None)?.expect("a wait with no timeout ends with a result");
        if let Some(raised) = inner.callback.as_ref().and_then(Callback::end) {
            return Err(PyErr::from_value(raised.into_bound(py).into_any()));
        }
        match ending {
            Ending { result: Err(error), is_withheld: true } => {
                let cause = format!("{error}; the link may still use the buffers");
                Err(exception("WithheldError", cause))
            }
            _ => ending.result.or_raise().map(|done| (done.bytes, done.chunks, done.wire_bytes)),
        }
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(ours(&self.0)?.cancel(py))
    }

    /// Cancels it, and waits only briefly for its buffers.
    fn abandon(&self, py: Python<'_>) {
        self.0.if_ours().inspect(|inner| inner.abandon(py, GRACE));
    }

    /// Runs the callbacks that are due, and says whether it has ended. If not, `bell` reports `token` when there
    /// is more.
    fn poll(&self, py: Python<'_>, bell: &Doorbell, token: u64) -> PyResult<bool> {
        let inner = ours(&self.0)?;
        let waker = inner.waiters.add(bell, token);
        let poll = |transfer: &mut wd_copy::Transfer| match Pin::new(transfer)
            .poll(&mut Context::from_waker(&waker))
        {
            Poll::Ready(finished) => Some(finished),
            Poll::Pending => None,
        };
        let has_ended = py.detach(|| inner.advance_by(Duration::ZERO, poll)).is_some();
        if has_ended {
            inner.waiters.wake_by_ref();
            inner.release(py);
        }
        Ok(has_ended)
    }

    /// The traceback of a callback's exception often leads to the object that holds the transfer.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let callback = self.0.if_ours().and_then(|inner| inner.callback.as_ref());
        let Some(state) = callback.and_then(|callback| callback.0.try_lock()) else {
            return Ok(());
        };
        visit.call(&state.raised)
    }
}

impl Inner {
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Ending>> {
        let may_wait = self.canceller.lock().as_ref().map_or(Ok(()), Canceller::check_may_wait);
        // Merely looking is no mistake, and the transfer cannot end before its callback.
        if may_wait.is_err() && timeout == Some(0.0) {
            return Ok(None);
        }
        may_wait.or_raise()?;
        let ending = wait_for(py, timeout, |time| self.advance(time))?;
        if ending.is_some() {
            self.release(py);
        }
        Ok(ending)
    }

    fn advance(&self, time: Duration) -> Option<Ending> {
        let ending = self.advance_by(time / 10, |transfer| match time {
            Duration::ZERO => transfer.poll(),
            time => transfer.wait_timeout(time),
        });
        // That has displaced the tasks' waker, or kept them from setting it.
        self.waiters.wake_by_ref();
        ending
    }

    fn advance_by(
        &self,
        pause: Duration,
        step: impl FnOnce(&mut wd_copy::Transfer) -> Option<Finished>,
    ) -> Option<Ending> {
        let Some(mut stage) = self.stage.try_lock() else {
            // Another thread is waiting, and this one must still keep its own timeout.
            thread::sleep(pause);
            return None;
        };
        let finished = match &mut *stage {
            Stage::Ended(ending) => return Some(ending.clone()),
            Stage::Running(transfer) => step(transfer)?,
        };
        let ending = Ending { result: finished.result, is_withheld: finished.is_memory_lost };
        *stage = Stage::Ended(ending.clone());
        Some(ending)
    }

    fn cancel(&self, py: Python<'_>) -> bool {
        let canceller = self.canceller.lock().clone();
        canceller.is_some_and(|canceller| py.detach(move || canceller.cancel()))
    }

    fn abandon(&self, py: Python<'_>, patience: Duration) {
        self.cancel(py);
        self.callback.as_ref().map(Callback::end);
        if py.detach(|| self.advance(patience)).is_some() {
            self.release(py);
        }
    }

    fn release(&self, py: Python<'_>) {
        let canceller = self.canceller.lock().take();
        // As the last hold on the connection, it would wait for the peer.
        py.detach(|| drop(canceller));
        let loans = mem::take(&mut *self.loans.lock());
        drop(loans);
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let Some(inner) = self.0.if_ours() else { return };
        Python::attach(|py| {
            // A program may drop thousands at once, and the peer may be silent.
            inner.abandon(py, Duration::from_millis(1));
            let error = wd_copy::Error::new(wd_copy::ErrorKind::Cancelled, "it was dropped");
            let ended = Stage::Ended(Ending { result: Err(error), is_withheld: false });
            py.detach(|| *inner.stage.lock() = ended);
            inner.release(py);
        });
    }
}
