//! Memory that belongs to something of the program's, and letting go of that.
//!
//! Letting go runs the program's code, which may call wd again. So it never happens under a peer's lock.
#![allow(unsafe_code)]

use std::{
    any::Any,
    cell::RefCell,
    mem::ManuallyDrop,
    panic::{AssertUnwindSafe, catch_unwind},
};

type Owner = Box<dyn Any + Send>;

thread_local! {
    /// `Some` while this thread [defers](defer_releases).
    static DEFERRED: RefCell<Option<Vec<Owner>>> = const { RefCell::new(None) };
}

/// Keeps an owner at one address, untouched, so that the bytes which it has shown stay where they are.
pub(crate) struct Lent(*mut (dyn Any + Send));

// SAFETY: the owner is `Send`.
unsafe impl Send for Lent {}
// SAFETY: a shared reference gives no access to the owner.
unsafe impl Sync for Lent {}

impl Lent {
    /// `show` is the last access to the owner until it is taken back or dropped.
    pub(super) fn new<T: Send + 'static>(
        owner: T,
        show: impl FnOnce(&mut T) -> *mut [u8],
    ) -> (Self, *mut [u8]) {
        let owner = Box::into_raw(Box::new(owner));
        // SAFETY: it has just been boxed, and nothing else points there.
        (Self(owner), show(unsafe { &mut *owner }))
    }

    /// For a value whose drop must wait for the same moment as the owners'.
    pub(crate) fn of(value: impl Send + 'static) -> Self {
        Self(Box::into_raw(Box::new(value)))
    }

    /// Call only when nothing uses the bytes.
    pub(super) fn is<T: 'static>(&mut self) -> bool {
        // SAFETY: it is alive, and ours alone.
        unsafe { &*self.0 }.is::<T>()
    }

    pub(super) fn into_owner(self) -> Owner {
        // SAFETY: it came from a box, and `self` is not dropped.
        unsafe { Box::from_raw(ManuallyDrop::new(self).0) }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and is not used again.
        let mut owner = Some(unsafe { Box::from_raw(self.0) });
        let _ = DEFERRED.try_with(|deferred| {
            deferred.borrow_mut().as_mut().map(|list| list.extend(owner.take()))
        });
    }
}

/// Calls a function when it is dropped.
pub(super) struct OnDrop<F: FnOnce()>(pub(super) Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|release| release());
    }
}

/// Runs `work`, and only then drops the owners that it has let go of.
pub(crate) fn defer_releases<T>(work: impl FnOnce() -> T) -> T {
    // A thread's destructors may come here after the list is gone, and then nothing can be deferred.
    let outer = DEFERRED.try_with(|deferred| deferred.replace(Some(Vec::new()))).ok().flatten();
    let _end = OnDrop(Some(|| {
        let owners = DEFERRED.try_with(|deferred| deferred.replace(outer)).ok().flatten();
        // The panic hook has reported it, and the other owners must still go.
        owners
            .into_iter()
            .flatten()
            .for_each(|owner| _ = catch_unwind(AssertUnwindSafe(|| drop(owner))));
    }));
    work()
}
