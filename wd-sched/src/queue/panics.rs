//! Keeping a driver's panic from unwinding, which would strand every job in the queue.

use std::{
    ops::{Deref, DerefMut},
    panic::{AssertUnwindSafe, catch_unwind},
};

use wd_core::{Operation, Result, driver::Queue};

use super::broken;

/// Makes a driver's panic an error.
#[inline(always)]
pub(crate) fn catch_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(broken("the driver panicked")))
}

/// A driver's queue, whose drop never unwinds.
pub(crate) struct OpenQueue<O: Operation>(Option<Box<dyn Queue<O>>>);

const OPEN: &str = "only `drop` takes the queue";

impl<O: Operation> OpenQueue<O> {
    pub(super) fn new(queue: Box<dyn Queue<O>>) -> Self {
        Self(Some(queue))
    }
}

impl<O: Operation> Deref for OpenQueue<O> {
    type Target = dyn Queue<O>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.0.as_deref().expect(OPEN)
    }
}

impl<O: Operation> DerefMut for OpenQueue<O> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_deref_mut().expect(OPEN)
    }
}

impl<O: Operation> Drop for OpenQueue<O> {
    fn drop(&mut self) {
        if catch_unwind(AssertUnwindSafe(|| drop(self.0.take()))).is_err() {
            log::warn!("a driver panicked while its queue was closed");
        }
    }
}
