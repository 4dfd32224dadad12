//! Borrowing the bytes of any object with the buffer protocol.
//!
//! While a buffer is exported, Python keeps its object alive and refuses to resize it. Ending the export
//! needs the GIL, which wd's threads must not wait for. So they only hold a [`Share`], and a thread with
//! the GIL ends the export once no share is left.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    mem::{self, ManuallyDrop},
    ops::{Deref, Range},
    ptr::NonNull,
    slice,
    sync::Arc,
};

use pyo3::{exceptions::PyTypeError, ffi, prelude::*, types::PyBytes};
use wd_copy::{Region, Source};
use wd_core::{PerProcess, wait::lock::Mutex};

use crate::error::invalid;

/// Below this length, a copy is over sooner than another thread could use the GIL.
const MIN_DETACHED_COPY: usize = 256 << 10;

/// Exports whose last share outlasted their loan. They wait here for a thread with the GIL.
fn returned() -> &'static Mutex<Vec<Export>> {
    static RETURNED: PerProcess<Mutex<Vec<Export>>> = PerProcess::new();
    RETURNED.get_or_init(Mutex::default)
}

/// An exported buffer. It is boxed because an exporter may keep pointers into the view.
struct Export(Box<ffi::Py_buffer>);

// SAFETY: the view is not changed until it is released, under the GIL. The bytes belong to no thread.
unsafe impl Send for Export {}
// SAFETY: as above.
unsafe impl Sync for Export {}

impl Export {
    fn release(mut self, _: Python<'_>) {
        // SAFETY: the view was filled, nothing else has it, and this thread has the GIL.
        unsafe { ffi::PyBuffer_Release(&mut *self.0) };
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // A release clears the view's object.
        if !self.0.obj.is_null() {
            let export = Self(mem::replace(&mut self.0, Box::new(ffi::Py_buffer::new())));
            returned().lock().push(export);
        }
    }
}

/// Keeps a buffer exported. It may be dropped on any thread.
#[derive(Clone)]
pub(crate) struct Share(Arc<Export>);

/// A buffer that is lent to wd. Drop it only with the GIL, and with no lock held, since that may run
/// Python code.
pub(crate) struct Loan {
    share: ManuallyDrop<Share>,
}

/// A loan that may be written.
pub(crate) struct WritableLoan(Loan);

impl Share {
    fn start(&self) -> *mut u8 {
        NonNull::new(self.0.0.buf.cast()).unwrap_or(NonNull::dangling()).as_ptr()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.0.len as usize
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.start().addr()..self.start().addr() + self.len()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the export keeps these bytes in place. As with the standard library's modules, the
        // program must not write them during a call that reads them.
        unsafe { slice::from_raw_parts(self.start(), self.len()) }
    }

    pub(crate) fn into_source(self) -> Source {
        // SAFETY: as in `bytes`, and the closure keeps the export.
        unsafe { Source::from_raw(self.start(), self.len(), move || drop(self)) }
    }
}

impl Loan {
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::export(object, ffi::PyBUF_SIMPLE)
    }

    fn export(object: &Bound<'_, PyAny>, flags: i32) -> PyResult<Self> {
        release_returned(object.py());
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and the view is ours.
        let mut ask =
            |flags| match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, flags) } {
                0 => Ok(()),
                _ => Err(PyErr::fetch(object.py())),
            };
        // Some types, such as NumPy's dates, have bytes but no format.
        ask(flags | ffi::PyBUF_C_CONTIGUOUS | ffi::PyBUF_FORMAT).or_else(|_| ask(flags))?;
        // SAFETY: a format is a string that lasts as long as the export.
        let format = (!view.format.is_null()).then(|| unsafe { CStr::from_ptr(view.format) });
        let has_objects = match format {
            Some(format) => has_objects(format.to_bytes()),
            None => dtype_has_objects(object),
        };
        let loan = Self { share: ManuallyDrop::new(Share(Arc::new(Export(view)))) };
        if has_objects {
            return Err(PyTypeError::new_err(
                "an array of Python objects or of variable-width strings holds pointers, not data",
            ));
        }
        Ok(loan)
    }

    pub(crate) fn share(&self) -> Share {
        Share::clone(self)
    }
}

impl Deref for Loan {
    type Target = Share;

    fn deref(&self) -> &Share {
        &self.share
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let share = unsafe { ManuallyDrop::take(&mut self.share) };
        // If the interpreter is gone, there is nothing to give back.
        Python::try_attach(|py| Arc::into_inner(share.0).map(|export| export.release(py)));
    }
}

impl WritableLoan {
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Loan::export(object, ffi::PyBUF_WRITABLE).map(Self)
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.0.addresses()
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the export is writable and keeps these bytes in place. The program must leave them
        // alone during a call that writes them.
        unsafe { slice::from_raw_parts_mut(self.0.start(), self.0.len()) }
    }

    pub(crate) fn into_region(self) -> (Region, Loan) {
        let share = self.0.share();
        // SAFETY: as in `bytes_mut`, and the closure keeps the export.
        (unsafe { Region::from_raw(share.start(), share.len(), move || drop(share)) }, self.0)
    }
}

/// In the struct module's notation, `O` is an object, and the names of fields stand between colons.
fn has_objects(format: &[u8]) -> bool {
    format.split(|&byte| byte == b':').step_by(2).any(|codes| codes.contains(&b'O'))
}

/// NumPy gives no format for variable-width strings, or for records with a date among their fields.
fn dtype_has_objects(array: &Bound<'_, PyAny>) -> bool {
    array.getattr("dtype").and_then(|dtype| dtype.getattr("hasobject")?.extract()).unwrap_or(false)
}

pub(crate) fn release_returned(py: Python<'_>) {
    // A release may run Python code, so the lock is not held meanwhile.
    let exports = mem::take(&mut *returned().lock());
    exports.into_iter().for_each(|export| export.release(py));
}

pub(crate) fn check_disjoint(buffers: impl IntoIterator<Item = Range<usize>>) -> PyResult<()> {
    let mut buffers = Vec::from_iter(buffers.into_iter().filter(|buffer| !buffer.is_empty()));
    buffers.sort_unstable_by_key(|buffer| buffer.start);
    if buffers.windows(2).any(|pair| pair[0].end > pair[1].start) {
        return Err(invalid("a buffer that is written overlaps another of the same call"));
    }
    Ok(())
}

/// The stable ABI cannot shrink a `bytes`, so a result of unknown length is copied into one.
pub(crate) fn to_bytes<'py>(py: Python<'py>, content: Vec<u8>) -> PyResult<Bound<'py, PyBytes>> {
    // SAFETY: with a null pointer, the call returns a new `bytes` of that length for us to fill, or
    // null. It is filled before anything else can see it.
    unsafe {
        let bytes = ffi::PyBytes_FromStringAndSize(std::ptr::null(), content.len() as isize);
        let bytes = Bound::from_owned_ptr_or_err(py, bytes)?.cast_into_unchecked::<PyBytes>();
        let start = ffi::PyBytes_AsString(bytes.as_ptr()).cast::<mem::MaybeUninit<u8>>();
        let room = slice::from_raw_parts_mut(start, content.len());
        if content.len() < MIN_DETACHED_COPY {
            room.write_copy_of_slice(&content);
        } else {
            py.detach(move || _ = room.write_copy_of_slice(&content));
        }
        Ok(bytes)
    }
}
