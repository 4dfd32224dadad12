//! An owned libfabric object, and the fabric that is the parent of all others.

use std::{
    ffi::c_int,
    mem,
    os::fd::{BorrowedFd, RawFd},
    ptr,
    sync::Arc,
};

use wd_core::Result;

use super::{Info, Library, abi::*, cache, process::preserving_signal_handlers};

/// An object that starts with a `fid`. Dropping closes it, so owners list children before parents.
pub(super) struct Object<T>(*mut T);

// SAFETY: libfabric ties no object to a thread. It asks only that one domain's objects are not used
// at once, and one link owns them all.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// If `open` returns zero, it has stored a new object, which must not outlive its parent.
    pub(super) unsafe fn open(
        library: &Library,
        action: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        library.check(open(&mut raw), action)?;
        Ok(Self(raw))
    }

    pub(super) fn raw(&self) -> *mut T {
        self.0
    }

    pub(super) fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    /// Returns whether the provider closed it.
    pub(super) fn close(self) -> bool {
        // SAFETY: it is open, and will not be closed again.
        unsafe { call!(mem::ManuallyDrop::new(self).fid(), ops => close()) == 0 }
    }

    /// The descriptor of a queue that was opened with `FI_WAIT_FD`.
    pub(super) fn descriptor(&self, library: &Library) -> Result<BorrowedFd<'_>> {
        let mut descriptor: RawFd = -1;
        // SAFETY: such a queue stores an `int`, which is open for as long as the queue is.
        unsafe {
            let code = call!(self.fid(), ops => control(FI_GETWAIT, (&raw mut descriptor).cast()));
            library.check(code, "get a queue's descriptor")?;
            Ok(BorrowedFd::borrow_raw(descriptor))
        }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        if !Self(self.0).close() {
            log::warn!("libfabric refused to close a {}", std::any::type_name::<T>());
        }
    }
}

/// A `fid_fabric`. A listener shares it with the links that it accepts.
pub(crate) struct Network {
    pub(super) library: &'static Library,
    pub(super) object: Object<fid_fabric>,
    /// False for the `sockets` provider, which closes a descriptor in `fi_shutdown` and again
    /// later, when that number may have been reused.
    pub(super) may_shut_down: bool,
}

// SAFETY: a fabric's own calls are thread-safe at every threading level.
unsafe impl Sync for Network {}

impl Network {
    pub(crate) fn open(info: &Info) -> Result<Arc<Self>> {
        let library = info.library;
        // SAFETY: the attributes are the library's own, and a fabric has no parent.
        let object = preserving_signal_handlers(|| unsafe {
            if info.is_of("verbs") {
                cache::turn_off(library);
            }
            Object::open(library, "open the fabric", |out| {
                (library.fabric)(info.fields().fabric_attr, out, ptr::null_mut())
            })
        })?;
        Ok(Arc::new(Self { library, object, may_shut_down: !info.is_of("sockets") }))
    }

    /// Whether the queue is empty, and its descriptor will tell when that changes.
    pub(super) fn may_sleep_on<T>(&self, queue: &Object<T>) -> bool {
        self.try_wait(queue) == 0
    }

    pub(super) fn try_wait<T>(&self, queue: &Object<T>) -> c_int {
        let mut queue: Pointer = queue.fid().cast();
        // SAFETY: it is one open object.
        unsafe { call!(self.object.raw(), ops => trywait(&mut queue, 1)) }
    }
}
