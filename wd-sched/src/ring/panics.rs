//! Keeping a driver's panic from unwinding, which would strand every job in the ring.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    panic::{AssertUnwindSafe, catch_unwind},
};

use wd_core::{Operation, Result, driver::Queue};

use super::broken;

/// Makes a driver's panic an error.
#[inline(always)]
pub(super) fn contain<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    // Written in place: a result that `catch_unwind` returns is copied twice.
    let mut result = ManuallyDrop::new(Err(broken("the driver panicked")));
    let _ = catch_unwind(AssertUnwindSafe(|| result = ManuallyDrop::new(call())));
    ManuallyDrop::into_inner(result)
}

/// A driver's queue, whose drop never unwinds.
pub(crate) struct OpenQueue<O: Operation>(ManuallyDrop<Box<dyn Queue<O>>>);

impl<O: Operation> OpenQueue<O> {
    pub(super) fn new(queue: Box<dyn Queue<O>>) -> Self {
        Self(ManuallyDrop::new(queue))
    }
}

impl<O: Operation> Deref for OpenQueue<O> {
    type Target = dyn Queue<O>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &**self.0
    }
}

impl<O: Operation> DerefMut for OpenQueue<O> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut **self.0
    }
}

impl<O: Operation> Drop for OpenQueue<O> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let queue = unsafe { ManuallyDrop::take(&mut self.0) };
        if catch_unwind(AssertUnwindSafe(|| drop(queue))).is_err() {
            log::warn!("a driver panicked while its queue was closed");
        }
    }
}
