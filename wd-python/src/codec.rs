//! `compress`, `decompress` and `Codec`.

use std::sync::Arc;

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBytes, PyList, PyMemoryView, PyString},
};
use wd_comp::{Format, GzipHeader, Preference};

use crate::{
    batch::Task,
    call::call,
    error::{OrRaise, exception, invalid},
    loan::{Loan, WritableLoan, check_disjoint, to_bytes},
    settings::{Settings, choose},
};

type Bytes<'py> = Bound<'py, PyBytes>;

/// Compress a buffer into one member or frame.
///
/// As in the gzip module, the level may also be the second argument or `compresslevel`.
#[pyfunction]
#[pyo3(signature = (data, format=None, level=None, *, compresslevel=None, mtime=None))]
pub(crate) fn compress<'py>(
    data: &Bound<'py, PyAny>,
    format: Option<&Bound<'py, PyAny>>,
    level: Option<i32>,
    compresslevel: Option<i32>,
    mtime: Option<f64>,
) -> PyResult<Bytes<'py>> {
    let py = data.py();
    let (mut settings, second) = match format.map(|format| (format, format.cast::<PyString>())) {
        Some((_, Ok(name))) => (Settings::named(name.to_str()?)?, None),
        Some((level, Err(_))) => (Settings::new(Format::Gzip), Some(level.extract()?)),
        None => (Settings::new(Format::Gzip), None),
    };
    let mut levels = [second, level, compresslevel].into_iter().flatten();
    settings.level = levels.next();
    if levels.next().is_some() {
        return Err(PyTypeError::new_err("compress() got two levels"));
    }
    let header = mtime.map(|mtime| header_with(mtime, settings)).transpose()?;
    let task = Task::Compress { is_bgzf: settings.is_bgzf };
    let packed = task.run(py, &settings.cached(py)?, &Loan::new(data)?)?;
    match header.filter(|header| header.mtime != 0) {
        Some(header) => to_bytes(py, header.replace_in(&packed).or_raise()?),
        None => to_bytes(py, packed),
    }
}

fn header_with(mtime: f64, settings: Settings) -> PyResult<GzipHeader> {
    if settings.format != Format::Gzip || settings.is_bgzf {
        return Err(invalid("only gzip stores an mtime"));
    } else if !(0.0..=u32::MAX.into()).contains(&mtime) {
        return Err(invalid(format!("gzip cannot store the mtime {mtime}")));
    }
    let mut header = GzipHeader::default();
    header.mtime = mtime as u32;
    Ok(header)
}

/// Decompress every member or frame of a buffer.
///
/// gzip, zlib, zstd and lz4 are detected. Set `max_output` for data that you do not trust.
#[pyfunction]
#[pyo3(signature = (data, format=None, *, max_output=None))]
pub(crate) fn decompress<'py>(
    data: &Bound<'py, PyAny>,
    format: Option<&str>,
    max_output: Option<u64>,
) -> PyResult<Bytes<'py>> {
    let (py, data) = (data.py(), Loan::new(data)?);
    let settings = match format {
        Some(name) => Settings::named(name)?,
        None => Settings::new(wd_comp::detect(data.bytes()).or_raise()?.format()),
    };
    to_bytes(py, Task::Decompress.run(py, &Settings { max_output, ..settings }.cached(py)?, &data)?)
}

/// One format with its settings. Make it once, and share it among threads.
#[pyclass(frozen, module = "wd")]
pub(crate) struct Codec {
    pub(crate) codec: Arc<wd_comp::Codec>,
    is_bgzf: bool,
    /// The arguments that make it again, for pickle.
    arguments: Arguments,
}

type Arguments = (String, i32, Option<Vec<u8>>, Option<u64>, String);

#[pymethods]
impl Codec {
    #[new]
    #[pyo3(signature = (format="gzip", level=None, dictionary=None, max_output=None, engine="auto"))]
    fn new(
        format: &str,
        level: Option<i32>,
        dictionary: Option<&Bound<'_, PyAny>>,
        max_output: Option<u64>,
        engine: &str,
    ) -> PyResult<Self> {
        let engines = [
            ("auto", Preference::Auto),
            ("cpu", Preference::CpuOnly),
            ("hardware", Preference::RequireHardware),
        ];
        let settings = Settings { level, max_output, ..Settings::named(format)? };
        let dictionary = dictionary.map(Loan::new).transpose()?.map(|loan| loan.bytes().to_vec());
        let builder = settings.builder().preference(choose("engine", engine, &engines)?);
        let codec =
            builder.dictionary(dictionary.clone().unwrap_or_default()).build().or_raise()?;
        let format = if settings.is_bgzf { "bgzf" } else { settings.format.name() };
        let arguments = (format.into(), codec.level(), dictionary, max_output, engine.into());
        Ok(Self { codec: Arc::new(codec), is_bgzf: settings.is_bgzf, arguments })
    }

    /// The format's name.
    #[getter]
    fn format(&self) -> &str {
        &self.arguments.0
    }

    /// The level.
    #[getter]
    fn level(&self) -> i32 {
        self.codec.level()
    }

    /// Compress a buffer into one member or frame.
    fn compress<'py>(&self, data: &Bound<'py, PyAny>) -> PyResult<Bytes<'py>> {
        self.run(self.compression(), data)
    }

    /// Decompress every member or frame of a buffer.
    fn decompress<'py>(&self, data: &Bound<'py, PyAny>) -> PyResult<Bytes<'py>> {
        self.run(Task::Decompress, data)
    }

    /// Compress each buffer by itself, on all cores. The results are in the same order.
    fn compress_batch<'py>(&self, items: &Bound<'py, PyAny>) -> PyResult<Vec<Bytes<'py>>> {
        self.run_many(self.compression(), items)
    }

    /// Decompress each buffer by itself, on all cores. The results are in the same order.
    fn decompress_batch<'py>(&self, items: &Bound<'py, PyAny>) -> PyResult<Vec<Bytes<'py>>> {
        self.run_many(Task::Decompress, items)
    }

    /// A coroutine that does `compress` on a thread of asyncio's.
    fn compress_async<'py>(
        this: &Bound<'py, Self>,
        data: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_thread(this.getattr("compress")?, data)
    }

    /// A coroutine that does `decompress` on a thread of asyncio's.
    fn decompress_async<'py>(
        this: &Bound<'py, Self>,
        data: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_thread(this.getattr("decompress")?, data)
    }

    /// Compress into `out`, with no copy, and return the bytes written.
    fn compress_into(&self, data: &Bound<'_, PyAny>, out: &Bound<'_, PyAny>) -> PyResult<usize> {
        if self.is_bgzf {
            return Err(exception("UnsupportedError", "bgzf is written by compress and open"));
        }
        fill(data, out, |src, dst| self.codec.compress_into(src, dst))
    }

    /// Decompress into `out`, with no copy, and return the bytes written.
    fn decompress_into(&self, data: &Bound<'_, PyAny>, out: &Bound<'_, PyAny>) -> PyResult<usize> {
        fill(data, out, |src, dst| self.codec.decompress_into(src, dst))
    }

    /// The room in which `compress_into` always fits `length` bytes.
    fn bound(&self, length: usize) -> usize {
        self.codec.bound(length)
    }

    fn __getnewargs__(&self) -> Arguments {
        self.arguments.clone()
    }

    fn __repr__(&self) -> String {
        format!("Codec('{}', {})", self.format(), self.level())
    }
}

impl Codec {
    fn compression(&self) -> Task {
        Task::Compress { is_bgzf: self.is_bgzf }
    }

    fn run<'py>(&self, task: Task, data: &Bound<'py, PyAny>) -> PyResult<Bytes<'py>> {
        to_bytes(data.py(), task.run(data.py(), &self.codec, &Loan::new(data)?)?)
    }

    fn run_many<'py>(&self, task: Task, items: &Bound<'py, PyAny>) -> PyResult<Vec<Bytes<'py>>> {
        let py = items.py();
        // A generator is the program's code.
        let items = call(py.get_type::<PyList>().as_any(), (items,))?;
        let loans = items.try_iter()?.map(|item| Loan::new(&item?));
        let results = task.run_many(py, &self.codec, &loans.collect::<PyResult<Vec<_>>>()?)?;
        results.into_iter().map(|result| to_bytes(py, result)).collect()
    }
}

fn fill(
    data: &Bound<'_, PyAny>,
    out: &Bound<'_, PyAny>,
    work: impl FnOnce(&[u8], &mut [u8]) -> wd_comp::Result<usize> + Send,
) -> PyResult<usize> {
    let (src, mut dst) = (Loan::new(data)?, WritableLoan::new(out)?);
    check_disjoint([src.addresses(), dst.addresses()])?;
    data.py().detach(|| work(src.bytes(), dst.bytes_mut())).or_raise()
}

/// The view keeps `data` from being resized before the thread has begun.
fn to_thread<'py>(
    method: Bound<'py, PyAny>,
    data: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    data.py().import("asyncio")?.call_method1("to_thread", (method, PyMemoryView::from(data)?))
}
