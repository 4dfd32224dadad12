//! What a forked child inherits.

use std::mem;

use pyo3::prelude::*;
use wd_core::ForkCheck;

use crate::error::exception;

/// A value that a forked child can neither use nor drop, because it depends on the parent's threads or
/// shares its links and files.
pub(crate) struct NotInherited<T> {
    value: Option<T>,
    fork: ForkCheck,
}

impl<T> NotInherited<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), fork: ForkCheck::new() }
    }

    /// `None` in a forked child.
    pub(crate) fn if_ours(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.fork.is_forked_child())
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        let cause = "it belongs to the process from which this one was forked; open another";
        self.if_ours().ok_or_else(|| exception("UnavailableError", cause))
    }
}

impl<T> Drop for NotInherited<T> {
    fn drop(&mut self) {
        mem::forget(self.value.take_if(|_| self.fork.is_forked_child()));
    }
}
