//! Calling the program's Python code.
//!
//! Before Python 3.14, a thread that wants the GIL while the interpreter exits is ended by `pthread_exit`.
//! That must not unwind through Rust, so the thread is parked for good instead, as later versions do.
#![allow(unsafe_code)]

use std::{hint::black_box, mem, thread};

use pyo3::{
    ffi::{self, PyObject},
    prelude::*,
    types::PyTuple,
};

struct ParkOnUnwind;

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

pub(crate) fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Bound<'py, PyAny>> {
    type Declared = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
    type Unwinding = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
    let arguments = arguments.into_pyobject(function.py())?;
    // SAFETY: the two types differ only in allowing an unwind. `black_box` hides the declaration, from which
    // the optimiser would conclude that there is none. Both objects are alive, and the result is ours.
    unsafe {
        let call_object =
            black_box(mem::transmute::<Declared, Unwinding>(ffi::PyObject_CallObject));
        let guard = ParkOnUnwind;
        let result = call_object(function.as_ptr(), arguments.as_ptr());
        mem::forget(guard);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}
