//! A transfer under way, and its callback.

use std::{
    mem,
    sync::Arc,
    thread::{self, ThreadId},
    time::Duration,
};

use pyo3::prelude::*;
use wd_copy::{CallbackError, Canceller, Chunk, Summary};
use wd_core::wait::lock::Mutex;

use crate::{
    call::call,
    error::{OrRaise, exception, invalid},
    fork::NotInherited,
    loan::Loan,
    wait::{GRACE, wait_for},
};

/// Its lock is taken only under the GIL. It is emptied when the transfer ends, so that none of wd's threads
/// drops a Python object.
#[derive(Clone)]
pub(crate) struct Callback(Arc<Mutex<CallbackState>>);

#[derive(Default)]
struct CallbackState {
    function: Option<Py<PyAny>>,
    raised: Option<PyErr>,
    running_on: Option<ThreadId>,
}

impl Callback {
    pub(crate) fn new(function: Py<PyAny>) -> Self {
        let state = CallbackState { function: Some(function), ..CallbackState::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn call(&self, chunk: Chunk<'_>) -> Result<(), CallbackError> {
        let result = Python::try_attach(|py| {
            let function = self.0.lock().function.as_ref()?.clone_ref(py);
            self.0.lock().running_on = Some(thread::current().id());
            let (key, index, offset) = (chunk.request(), chunk.index(), chunk.offset());
            let facts = (key, index, offset, chunk.len(), chunk.total(), chunk.is_last());
            let result = call(function.bind(py), facts);
            self.0.lock().running_on = None;
            Some(result.map(drop).map_err(|error| {
                let text = error.to_string();
                self.0.lock().raised = Some(error);
                text.into()
            }))
        });
        result.flatten().unwrap_or_else(|| Err("the program has given up the transfer".into()))
    }

    fn is_running_here(&self) -> bool {
        self.0.lock().running_on == Some(thread::current().id())
    }

    /// Returns what the function has raised.
    fn end(&self) -> Option<PyErr> {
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
    has_regions: bool,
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
        has_regions: bool,
    ) -> Self {
        let (canceller, loans) = (Mutex::new(Some(transfer.canceller())), Mutex::new(loans));
        let stage = Mutex::new(Stage::Running(transfer));
        Self(NotInherited::new(Inner { stage, canceller, loans, callback, has_regions }))
    }
}

#[pymethods]
impl Transfer {
    /// Waits up to `timeout`, and says whether it has ended.
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        Ok(self.0.get()?.wait(py, timeout)?.is_some())
    }

    /// Waits for the end. Returns the bytes, the chunks and the bytes on the link.
    fn result(&self, py: Python<'_>) -> PyResult<(u64, u64, u64)> {
        let inner = self.0.get()?;
        let ending = inner.wait(py, None)?.expect("a wait with no timeout ends with a result");
        if let Some(raised) = inner.callback.as_ref().and_then(Callback::end) {
            return Err(raised);
        }
        match ending {
            Ending { result: Err(error), is_withheld: true } => {
                let cause = format!("{error}; the link may still write the buffers");
                Err(exception("WithheldError", cause))
            }
            _ => ending.result.or_raise().map(|done| (done.bytes, done.chunks, done.wire_bytes)),
        }
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.get()?.cancel(py))
    }

    /// Cancels it, and waits only briefly for its buffers.
    fn abandon(&self, py: Python<'_>) {
        self.0.if_ours().inspect(|inner| inner.abandon(py));
    }
}

impl Inner {
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Ending>> {
        if self.callback.as_ref().is_some_and(Callback::is_running_here) {
            return Err(invalid("a callback cannot wait for its own transfer"));
        }
        let ending = wait_for(py, timeout, |time| self.advance(time))?;
        if ending.is_some() {
            self.release(py);
        }
        Ok(ending)
    }

    fn advance(&self, time: Duration) -> Option<Ending> {
        let Some(mut stage) = self.stage.try_lock() else {
            // Another thread is waiting, and this one must still keep its own timeout.
            thread::sleep(time / 10);
            return None;
        };
        let finished = match &mut *stage {
            Stage::Ended(ending) => return Some(ending.clone()),
            Stage::Running(transfer) if time.is_zero() => transfer.poll()?,
            Stage::Running(transfer) => transfer.wait_timeout(time)?,
        };
        let is_withheld = self.has_regions && finished.regions.is_empty();
        let ending = Ending { result: finished.result, is_withheld };
        *stage = Stage::Ended(ending.clone());
        Some(ending)
    }

    fn cancel(&self, py: Python<'_>) -> bool {
        let canceller = self.canceller.lock().clone();
        canceller.is_some_and(|canceller| py.detach(move || canceller.cancel()))
    }

    fn abandon(&self, py: Python<'_>) {
        self.cancel(py);
        self.callback.as_ref().map(Callback::end);
        if py.detach(|| self.advance(GRACE)).is_some() {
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
            inner.abandon(py);
            let error = wd_copy::Error::new(wd_copy::ErrorKind::Cancelled, "it was dropped");
            let ended = Stage::Ended(Ending { result: Err(error), is_withheld: false });
            py.detach(|| *inner.stage.lock() = ended);
            inner.release(py);
        });
    }
}
