//! Memory that a request owns while an engine works on it.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

/// Owned bytes at a fixed address: `len` bytes of content within `capacity` bytes of room.
///
/// As a source a buffer offers its content. As a destination it offers its whole capacity, and
/// comes back with its length set to what was written.
#[derive(Default)]
pub struct Buffer {
    room: Vec<u8>,
    len: usize,
}

impl Buffer {
    /// An empty buffer with `capacity` bytes of room.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { room: vec![0; capacity], len: 0 }
    }

    /// The size of the room.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.room.len()
    }

    /// The whole room, to fill before [`set_len`](Self::set_len).
    #[inline]
    pub fn room_mut(&mut self) -> &mut [u8] {
        &mut self.room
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

    /// The content as a vector, without a copy.
    pub fn into_vec(mut self) -> Vec<u8> {
        self.room.truncate(self.len);
        self.room
    }
}

/// The vector's content becomes the content, and its capacity the room.
impl From<Vec<u8>> for Buffer {
    fn from(mut room: Vec<u8>) -> Self {
        let len = room.len();
        room.resize(room.capacity(), 0);
        Self { room, len }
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
        &self.room[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.room[..self.len]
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
