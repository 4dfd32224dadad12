//! Memory from a stream's own allocator.
//!
//! All of a stream's memory comes from there: some programs, such as nginx, free their pool without
//! calling `deflateEnd`.

use std::{
    ffi::{c_uint, c_void},
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
    slice,
};

use libz_rs_sys::{Z_MEM_ERROR, alloc_func, free_func, z_stream};

use crate::Result;

#[derive(Clone, Copy)]
pub(crate) struct Allocator {
    alloc: alloc_func,
    free: free_func,
    opaque: *mut c_void,
}

impl Allocator {
    pub(crate) const MALLOC: Self = Self { alloc: malloc, free, opaque: ptr::null_mut() };

    /// The stream's allocator. As zlib does, it fills in the fields that are null.
    ///
    /// # Safety
    /// `stream` is valid, and its three allocator fields are set as `zlib.h` says.
    pub(crate) unsafe fn of(stream: *mut z_stream) -> Self {
        // SAFETY: the caller's promise. The other fields may be unset, so the whole is not borrowed.
        unsafe {
            Self {
                alloc: *(*stream).zalloc.get_or_insert(malloc),
                free: *(*stream).zfree.get_or_insert(free),
                opaque: (*stream).opaque,
            }
        }
    }

    /// An empty stream that has this allocator.
    pub(crate) fn new_stream(self) -> z_stream {
        let (zalloc, zfree) = (Some(self.alloc), Some(self.free));
        z_stream { zalloc, zfree, opaque: self.opaque, ..z_stream::default() }
    }

    /// Memory that is aligned as malloc's is.
    pub(crate) fn allocate(self, len: usize) -> Result<NonNull<u8>> {
        let len = c_uint::try_from(len).map_err(|_| Z_MEM_ERROR)?;
        // SAFETY: the function is an allocator, by the contract of `of`.
        NonNull::new(unsafe { (self.alloc)(self.opaque, 1, len) }.cast()).ok_or(Z_MEM_ERROR)
    }

    /// # Safety
    /// `memory` came from [`allocate`](Self::allocate), and is not used again.
    pub(crate) unsafe fn free(self, memory: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { (self.free)(self.opaque, memory.as_ptr().cast()) }
    }
}

extern "C" fn malloc(_: *mut c_void, items: c_uint, size: c_uint) -> *mut c_void {
    // SAFETY: it takes any size, and two 32-bit numbers cannot overflow it.
    unsafe { libc::malloc(items as usize * size as usize) }
}

unsafe extern "C" fn free(_: *mut c_void, memory: *mut c_void) {
    // SAFETY: it came from `malloc` above.
    unsafe { libc::free(memory) }
}

/// A vector of bytes on an [`Allocator`].
pub(crate) struct Bytes {
    allocator: Allocator,
    start: NonNull<u8>,
    len: usize,
    capacity: usize,
}

impl Bytes {
    pub(crate) fn new(allocator: Allocator) -> Self {
        Self { allocator, start: NonNull::dangling(), len: 0, capacity: 0 }
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        let mut clone = Self::new(self.allocator);
        clone.grow_to(self.capacity)?;
        clone.extend(self)?;
        Ok(clone)
    }

    pub(crate) fn grow_to(&mut self, capacity: usize) -> Result {
        if capacity > self.capacity {
            // A pool that hands out consecutive bytes stays aligned.
            let capacity = capacity.next_multiple_of(64);
            let start = self.allocator.allocate(capacity)?;
            // SAFETY: the new memory is longer than the old, and apart from it.
            unsafe { start.copy_from_nonoverlapping(self.start, self.len) };
            *self = Self { allocator: self.allocator, start, len: self.len, capacity };
        }
        Ok(())
    }

    /// `len` bytes past the end, to be written and then [committed](Self::commit).
    pub(crate) fn room(&mut self, len: usize) -> Result<&mut [u8]> {
        self.grow_to(self.len + len)?;
        // SAFETY: they lie within the allocation. Clearing them first would touch pages that a short
        // stream never needs, and no caller reads what it has not written.
        Ok(unsafe { slice::from_raw_parts_mut(self.start.as_ptr().add(self.len), len) })
    }

    pub(crate) fn commit(&mut self, len: usize) {
        assert!(len <= self.capacity - self.len);
        self.len += len;
    }

    pub(crate) fn extend(&mut self, bytes: &[u8]) -> Result {
        self.room(bytes.len())?.copy_from_slice(bytes);
        self.commit(bytes.len());
        Ok(())
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the first `len` bytes are allocated, and have been written.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and this owns them.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: `grow_to` allocated it.
            unsafe { self.allocator.free(self.start) };
        }
    }
}
