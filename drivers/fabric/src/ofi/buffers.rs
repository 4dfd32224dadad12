//! The buffers that batches leave from and arrive in.

use std::{ptr::NonNull, slice};

use crate::frames::BATCH;

/// Buffers of [`BATCH`] bytes each. The provider holds pointers to some while the driver uses
/// others, so no reference ever covers them all.
pub(crate) struct Buffers(NonNull<[u8]>);

// SAFETY: it owns the bytes.
unsafe impl Send for Buffers {}

impl Buffers {
    pub(super) fn new(count: usize) -> Self {
        Self(NonNull::from(Box::leak(vec![0; count * BATCH].into_boxed_slice())))
    }

    pub(super) fn all(&self) -> *mut [u8] {
        self.0.as_ptr()
    }

    pub(super) fn start(&self, index: usize) -> *mut u8 {
        assert!(index < self.0.len() / BATCH);
        self.all().cast::<u8>().wrapping_add(index * BATCH)
    }

    /// # Safety
    /// The provider does not hold this buffer.
    pub(super) unsafe fn get(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: `start` checks the bounds.
        unsafe { slice::from_raw_parts_mut(self.start(index), BATCH) }
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box.
        drop(unsafe { Box::from_raw(self.all()) });
    }
}
