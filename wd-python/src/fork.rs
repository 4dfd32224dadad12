//! What a forked child inherits.

use std::{mem, sync::Arc};

use pyo3::prelude::*;
use wd_core::{ForkCheck, wait::lock::Mutex};

use crate::error::exception;

/// A value that each process makes for itself.
pub(crate) struct PerProcess<T>(Mutex<Option<(ForkCheck, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// `make` must keep the GIL.
    pub(crate) fn get<E>(
        &self,
        _: Python<'_>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let mut slot = self.0.lock();
        mem::forget(slot.take_if(|(fork, _)| fork.is_forked_child()));
        match &*slot {
            Some((_, value)) => Ok(value.clone()),
            None => Ok(slot.insert((ForkCheck::new(), Arc::new(make()?))).1.clone()),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        mem::forget(self.0.get_mut().take_if(|(fork, _)| fork.is_forked_child()));
    }
}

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
