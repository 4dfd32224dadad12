//! What a forked child inherits.

use pyo3::prelude::*;
use wd_core::NotInherited;

use crate::error::exception;

/// Raises in a forked child.
pub(crate) fn ours<T>(value: &NotInherited<T>) -> PyResult<&T> {
    let cause = "it belongs to the process from which this one was forked; open another";
    value.if_ours().ok_or_else(|| exception("UnavailableError", cause))
}
