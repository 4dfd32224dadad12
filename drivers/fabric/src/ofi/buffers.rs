//! The buffers that batches leave from and arrive in, and that reads bounce through.

use std::{ptr, slice};

use memmap2::{MmapMut, MmapRaw};
use wd_core::{Error, ErrorKind, Result};

use crate::frames::BATCH;

pub(crate) fn page_size() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Buffers of [`BATCH`] bytes each. The provider holds pointers to some while the driver uses
/// others, so no reference ever covers them all. They have their own pages, because verbs may unmap
/// registered pages in a forked child.
pub(crate) struct Buffers(MmapRaw);

impl Buffers {
    pub(super) fn new(count: usize) -> Result<Self> {
        let mapping = MmapMut::map_anon(count * BATCH).map_err(|error| {
            Error::from_io(ErrorKind::Limit, "cannot get a link's buffers", error)
        })?;
        Ok(Self(mapping.into()))
    }

    pub(super) fn all(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.0.as_mut_ptr(), self.0.len())
    }

    pub(super) fn start(&self, index: usize) -> *mut u8 {
        assert!(index < self.0.len() / BATCH);
        self.0.as_mut_ptr().wrapping_add(index * BATCH)
    }

    /// # Safety
    /// The provider does not hold this buffer.
    pub(super) unsafe fn get(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: `start` checks the bounds.
        unsafe { slice::from_raw_parts_mut(self.start(index), BATCH) }
    }
}
