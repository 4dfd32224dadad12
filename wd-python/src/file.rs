//! The streams behind `wd.open`. The `io` module's buffered layer above them makes the calls one at a time.

use std::{
    io::{self, Read, Write},
    mem,
    sync::Arc,
};

use pyo3::{
    exceptions::{PyBlockingIOError, PyValueError},
    prelude::*,
    types::PyBytes,
};
use wd_comp::Flush;
use wd_core::{
    NotInherited,
    wait::lock::{Mutex, MutexGuard},
};

use crate::{
    call::call,
    codec::Codec,
    error::{OrRaise, exception},
    fork::ours,
    loan::{Loan, WritableLoan},
    settings::Settings,
};

/// The most that one call reads or writes. The layer above checks for Ctrl-C between calls.
const MAX_STEP: usize = 1 << 20;

/// The `read` method of a Python file.
struct Input {
    read: Py<PyAny>,
    /// What it has raised. wd's errors are kept for later calls, and an exception in one would tie its
    /// traceback into a cycle that Python cannot see.
    raised: Arc<Mutex<Option<PyErr>>>,
}

impl Input {
    fn fill(&self, py: Python<'_>, room: &mut [u8]) -> PyResult<usize> {
        let data = call(self.read.bind(py), (room.len(),))?;
        if data.is_none() {
            return Err(PyBlockingIOError::new_err("wd.open needs a file that blocks"));
        }
        let data = Loan::new(&data)?;
        let too_long = || PyValueError::new_err("the file's read returned more than was asked for");
        room.get_mut(..data.len()).ok_or_else(too_long)?.copy_from_slice(data.bytes());
        Ok(data.len())
    }
}

impl Read for Input {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let result = Python::try_attach(|py| {
            self.fill(py, room).map_err(|error| *self.raised.lock() = Some(error))
        });
        result.and_then(Result::ok).ok_or_else(|| io::Error::other("an earlier read has failed"))
    }
}

#[pyclass(frozen)]
pub(crate) struct Reader {
    state: NotInherited<Mutex<Reading>>,
    read: Py<PyAny>,
    /// `None` to detect the format.
    codec: Option<Arc<wd_comp::Codec>>,
    max_output: Option<u64>,
    parallel: bool,
    raised: Arc<Mutex<Option<PyErr>>>,
}

#[derive(Default)]
struct Reading {
    stream: Stream,
    position: u64,
}

#[derive(Default)]
enum Stream {
    /// Detecting the format may block, so it waits for the first read.
    #[default]
    Unread,
    Open(Box<dyn Read + Send>),
    /// Bytes have been taken and not delivered, so going on would skip them.
    Broken,
}

#[pymethods]
impl Reader {
    #[new]
    fn new(
        read: Py<PyAny>,
        codec: Option<&Codec>,
        max_output: Option<u64>,
        parallel: bool,
    ) -> Self {
        let (state, codec) =
            (NotInherited::new(Mutex::default()), codec.map(|it| it.codec.clone()));
        Self { state, read, codec, max_output, parallel, raised: Arc::default() }
    }

    fn readinto(&self, buffer: &Bound<'_, PyAny>) -> PyResult<usize> {
        let (py, mut loan, mut state) =
            (buffer.py(), WritableLoan::new(buffer)?, lock(&self.state)?);
        if matches!(state.stream, Stream::Unread) {
            state.stream = Stream::Broken;
            state.stream = Stream::Open(prefer(&self.raised, self.open(py))?);
        }
        let Stream::Open(stream) = &mut state.stream else {
            return Err(exception("IoError", "an earlier read has failed or was interrupted"));
        };
        let room = loan.bytes_mut();
        let len = room.len().min(MAX_STEP);
        let len = prefer(&self.raised, py.detach(|| stream.read(&mut room[..len])).or_raise())?;
        state.position += len as u64;
        Ok(len)
    }

    fn tell(&self) -> PyResult<u64> {
        Ok(lock(&self.state)?.position)
    }

    /// The next read starts a stream at the file's position then.
    fn restart(&self) -> PyResult<()> {
        *lock(&self.state)? = Reading::default();
        Ok(())
    }

    /// Frees the stream. Reads fail until a restart.
    fn stop(&self) {
        if let Ok(mut state) = lock(&self.state) {
            state.stream = Stream::Broken;
        }
    }
}

impl Reader {
    fn open(&self, py: Python<'_>) -> PyResult<Box<dyn Read + Send>> {
        let input = Input { read: self.read.clone_ref(py), raised: self.raised.clone() };
        let (codec, input): (_, Box<dyn Read + Send>) = match &self.codec {
            Some(codec) => (codec.clone(), Box::new(input)),
            None => {
                let input = wd_comp::detect(input).or_raise()?;
                let settings =
                    Settings { max_output: self.max_output, ..Settings::new(input.format()) };
                (settings.cached(py)?, Box::new(input))
            }
        };
        Ok(match self.parallel {
            true => Box::new(codec.parallel_reader(input).or_raise()?),
            false => Box::new(codec.reader(input).or_raise()?),
        })
    }
}

/// The file's own exception, if it has raised one, and otherwise `result`.
fn prefer<T>(raised: &Mutex<Option<PyErr>>, result: PyResult<T>) -> PyResult<T> {
    result.map_err(|error| raised.lock().take().unwrap_or(error))
}

/// It never waits, because the holder may be waiting for the GIL.
fn lock<T>(state: &NotInherited<Mutex<T>>) -> PyResult<MutexGuard<'_, T>> {
    let busy = || exception("UnavailableError", "another call is using the raw stream");
    ours(state)?.try_lock().ok_or_else(busy)
}

#[pyclass(frozen)]
pub(crate) struct Writer {
    state: NotInherited<Mutex<Writing>>,
    /// The `write` method of a Python file.
    write: Py<PyAny>,
}

struct Writing {
    /// `None` once it has ended, and once output has been lost.
    stream: Option<wd_comp::Writer<Vec<u8>>>,
    position: u64,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(write: Py<PyAny>, codec: &Codec, parallel: bool) -> PyResult<Self> {
        let (codec, output) = (&codec.codec, Vec::new());
        let stream = if parallel { codec.parallel_writer(output) } else { codec.writer(output) };
        let state = Writing { stream: Some(stream.or_raise()?), position: 0 };
        Ok(Self { state: NotInherited::new(Mutex::new(state)), write })
    }

    fn write(&self, data: &Bound<'_, PyAny>) -> PyResult<usize> {
        let loan = Loan::new(data)?;
        let bytes = &loan.bytes()[..loan.len().min(MAX_STEP)];
        self.step(data.py(), |stream| stream.write_all(bytes))?.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.step(py, Write::flush).map(drop)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.step(py, |stream| Ok(stream.flush_with(Flush::Finish)?))?.stream = None;
        Ok(())
    }

    fn tell(&self) -> PyResult<u64> {
        Ok(lock(&self.state)?.position)
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.state.if_ours().is_none()
    }
}

impl Writer {
    /// Runs `work` and writes its output. After a failure the stream never gets a trailer, so the file
    /// cannot pass for whole.
    fn step(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut wd_comp::Writer<Vec<u8>>) -> io::Result<()> + Send,
    ) -> PyResult<MutexGuard<'_, Writing>> {
        let mut state = lock(&self.state)?;
        let failed =
            || exception("IoError", "an earlier write has failed, so the file is cut short");
        let mut stream = state.stream.take().ok_or_else(failed)?;
        let result = py.detach(|| work(&mut stream)).or_raise();
        match result.and_then(|()| self.write_all(py, &mem::take(stream.get_mut()))) {
            Ok(()) => state.stream = Some(stream),
            Err(error) => {
                py.detach(|| drop(stream.abandon()));
                return Err(error);
            }
        }
        Ok(state)
    }

    fn write_all(&self, py: Python<'_>, mut output: &[u8]) -> PyResult<()> {
        while !output.is_empty() {
            let count: usize = call(self.write.bind(py), (PyBytes::new(py, output),))?.extract()?;
            let rest = output.get(count..).filter(|_| count > 0);
            let cause = || format!("the file's write returned {count} for {} bytes", output.len());
            output = rest.ok_or_else(|| exception("IoError", cause()))?;
        }
        Ok(())
    }
}
