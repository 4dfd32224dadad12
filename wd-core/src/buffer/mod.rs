//! Memory that a request owns while an engine works on it.
#![allow(unsafe_code)]

mod huge;
mod limit;
mod pages;
mod pool;

use std::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
};

pub use limit::spare_memory;
pub use pool::{BufferPool, BufferPoolBuilder};

use crate::{Error, ErrorKind, Result};

/// Owned bytes at a fixed address: `len` bytes of content within `capacity` bytes of room.
///
/// As a source a buffer offers its content. As a destination it offers its whole capacity, and
/// comes back with its length set to what was written.
pub struct Buffer {
    /// `capacity` initialised bytes, from a pool, a vector of that capacity, or a foreign owner.
    start: NonNull<u8>,
    len: usize,
    /// The capacity shifted left by two bits, with `POOLED` or `FOREIGN` in the low bits. A
    /// separate field for the flags would cost each request more instructions than the shift does.
    capacity_and_flags: usize,
}

const POOLED: usize = 1;
const FOREIGN: usize = 2;

// SAFETY: a buffer owns its bytes, as a vector does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// An empty buffer with `capacity` bytes of room.
    pub fn with_capacity(capacity: usize) -> Self {
        let mut buffer = Self::from(vec![0; capacity]);
        buffer.len = 0;
        buffer
    }

    /// Like [`with_capacity`](Self::with_capacity), but a lack of memory is a
    /// [`Limit`](ErrorKind::Limit) error and does not abort.
    pub fn try_with_capacity(capacity: usize) -> Result<Self> {
        let room = bytemuck::try_zeroed_vec::<u8>(capacity)
            .map_err(|()| Error::new(ErrorKind::Limit, "out of memory"))?;
        let mut buffer = Self::from(room);
        buffer.len = 0;
        Ok(buffer)
    }

    /// An empty buffer on pre-faulted pages of its own, placed as a [`BufferPool`]'s are.
    pub fn on_node(capacity: usize, node: impl Into<Option<u32>>) -> Result<Self> {
        if capacity == 0 {
            return Ok(Self::default());
        }
        let pool = BufferPool::builder(capacity, 1).node(node).build()?;
        Ok(pool.take().expect("a new pool holds its buffer"))
    }

    /// Memory that something else owns, with `len` bytes of content. Dropping the buffer frees nothing.
    ///
    /// # Safety
    /// `start` must not be null, and `len` must not exceed `capacity`. That many bytes must stay valid,
    /// and be the buffer's alone, while it exists; and for ever if it is
    /// [surrendered](Self::surrender). If it is only ever read, others may read it too.
    #[inline]
    pub unsafe fn foreign(start: *mut u8, len: usize, capacity: usize) -> Self {
        // SAFETY: our caller's promise.
        let start = unsafe { NonNull::new_unchecked(start) };
        Self { start, len, capacity_and_flags: capacity << 2 | FOREIGN }
    }

    /// The number of bytes that the buffer can hold.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity_and_flags >> 2
    }

    /// The whole room, to fill before [`set_len`](Self::set_len).
    #[inline]
    pub fn room_mut(&mut self) -> &mut [u8] {
        // SAFETY: we own that many initialised bytes.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.capacity()) }
    }

    /// Makes the first `len` bytes of the room the content.
    ///
    /// # Panics
    /// If `len` exceeds the capacity.
    #[inline]
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity(), "length beyond the buffer's capacity");
        self.len = len;
    }

    /// Leaks the memory, because a device may still access it, and replaces it with a new
    /// allocation that holds a copy of the content. Set a destination's length to 0 first, since
    /// the device may be writing to it.
    pub fn surrender(&mut self) {
        let mut copy = Self::with_capacity(self.capacity());
        copy.set_len(self.len);
        copy.copy_from_slice(self);
        std::mem::forget(std::mem::replace(self, copy));
    }

    /// The content as a vector, without a copy if it came from one.
    pub fn into_vec(self) -> Vec<u8> {
        if !self.is_vector() {
            return self.to_vec();
        }
        let buffer = ManuallyDrop::new(self);
        // SAFETY: these are a vector's parts, and the buffer will not be dropped.
        unsafe { Vec::from_raw_parts(buffer.start.as_ptr(), buffer.len, buffer.capacity()) }
    }

    #[inline]
    fn is_vector(&self) -> bool {
        self.capacity_and_flags & (POOLED | FOREIGN) == 0
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.is_vector() {
            // SAFETY: these are a vector's parts, and nothing uses them afterwards.
            drop(unsafe { Vec::from_raw_parts(self.start.as_ptr(), 0, self.capacity()) });
        } else if self.capacity_and_flags & POOLED != 0 {
            // SAFETY: a pool gave out these bytes, and nothing uses them afterwards.
            unsafe { pool::put_back(self.start) }
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Vec::new().into()
    }
}

/// The vector's content becomes the content, and its capacity the room.
impl From<Vec<u8>> for Buffer {
    fn from(vector: Vec<u8>) -> Self {
        let (len, capacity) = (vector.len(), vector.capacity());
        let mut vector = ManuallyDrop::new(vector);
        vector.resize(capacity, 0);
        let start = NonNull::new(vector.as_mut_ptr()).expect("a vector's pointer is never null");
        Self { start, len, capacity_and_flags: capacity << 2 }
    }
}

impl From<&[u8]> for Buffer {
    fn from(content: &[u8]) -> Self {
        content.to_vec().into()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the length never exceeds the initialised capacity.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} of {} bytes)", self.len, self.capacity())
    }
}
