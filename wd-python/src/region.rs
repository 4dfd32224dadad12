//! Registered memory, from which a peer fetches with no further copy.
#![allow(unsafe_code)]

use std::{collections::BTreeMap, ffi::c_int};

use pyo3::{ffi, prelude::*};
use wd_copy::{PagePool, Source};
use wd_core::{ForkCheck, wait::lock::Mutex};

use crate::{error::OrRaise, loan::Loan};

/// Every living region by its address. An array or a view of one shows only an address.
static REGIONS: Mutex<BTreeMap<usize, (PagePool, ForkCheck)>> = Mutex::new(BTreeMap::new());

/// Zeroed, registered memory with the buffer protocol. Sending any part of it saves a copy.
#[pyclass(frozen, module = "wd")]
pub(crate) struct Region {
    address: usize,
    len: usize,
}

#[pymethods]
impl Region {
    #[new]
    fn new(py: Python<'_>, length: usize) -> PyResult<Self> {
        // An empty mapping would have no address of its own.
        let mut region = py.detach(|| wd_copy::Region::new(length.max(1))).or_raise()?;
        let address = region.as_mut_ptr().expose_provenance();
        // A pool lends ranges without ever borrowing the whole, which Python may be writing.
        let pool = PagePool::new(region, length.max(1)).or_raise()?;
        REGIONS.lock().insert(address, (pool, ForkCheck::new()));
        Ok(Self { address, len: length })
    }

    fn __len__(&self) -> usize {
        self.len
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { address, len } = *this.get();
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the view is Python's. It gets a reference to this object, which keeps the memory mapped.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len as isize, 0, flags) }
        {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let removed = REGIONS.lock().remove(&self.address);
        // The parent's links may have registered it, and only they can undo that.
        std::mem::forget(removed.filter(|(_, fork)| fork.is_forked_child()));
    }
}

/// The bytes of `loan`, as a part of a region if they lie in one.
pub(crate) fn source_of(_: Python<'_>, loan: &Loan) -> wd_copy::Result<Source> {
    let (bytes, regions) = (loan.addresses(), REGIONS.lock());
    match regions.range(..=bytes.start).next_back() {
        Some((start, (pool, fork)))
            if bytes.end - start <= pool.page_len() && !fork.is_forked_child() =>
        {
            pool.source(std::iter::once(bytes.start - start..bytes.end - start))
        }
        _ => Ok(loan.share().into_source()),
    }
}
