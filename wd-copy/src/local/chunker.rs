//! Splits the source and destination segments of a copy into chunks.

use std::{collections::VecDeque, mem};

use wd_core::{Error, Result};

/// The parts of the source and the destination that no chunk has taken yet.
pub(super) struct Chunker<'a> {
    /// Neither list has an empty segment.
    src: VecDeque<&'a [u8]>,
    dst: VecDeque<&'a mut [u8]>,
    left: usize,
    chunk_size: usize,
}

/// One chunk's segments. The sides are equally long, unless it is a fill and has no source.
pub(super) struct ChunkSlices<'a> {
    pub(super) src: Vec<&'a [u8]>,
    pub(super) dst: Vec<&'a mut [u8]>,
}

impl<'a> Chunker<'a> {
    /// For a copy of all of `src`, if it fits.
    pub(super) fn copying(
        src: &[&'a [u8]],
        dst: &'a mut [&mut [u8]],
        chunk_size: usize,
    ) -> Result<Self> {
        // Source segments may overlap, so the sum of their lengths can overflow.
        let len = src.iter().map(|segment| segment.len()).fold(0, usize::saturating_add);
        if len > dst.iter().map(|segment| segment.len()).sum::<usize>() {
            return Err(Error::output_full());
        }
        Ok(Self::new(src, dst, len, chunk_size))
    }

    /// For the first `len` bytes of `dst`, which has that many.
    pub(super) fn new(
        src: &[&'a [u8]],
        dst: &'a mut [&mut [u8]],
        len: usize,
        chunk_size: usize,
    ) -> Self {
        let src = src.iter().copied().filter(|segment| !segment.is_empty());
        let dst =
            dst.iter_mut().map(|segment| &mut **segment).filter(|segment| !segment.is_empty());
        Self { src: src.collect(), dst: dst.collect(), left: len, chunk_size }
    }

    /// The bytes that are left.
    pub(super) fn left(&self) -> usize {
        self.left
    }

    /// The number of chunks that are left. An empty copy counts as one chunk.
    pub(super) fn count(&self) -> usize {
        self.left.div_ceil(self.chunk_size).max(1)
    }

    /// The address halfway through the destination, for finding its NUMA node. The start would not
    /// do, as it may share a page with other data.
    pub(super) fn middle(&self) -> *const u8 {
        let mut offset = self.left / 2;
        for segment in &self.dst {
            if offset < segment.len() {
                return segment[offset..].as_ptr();
            }
            offset -= segment.len();
        }
        std::ptr::null()
    }

    pub(super) fn next_chunk(&mut self) -> ChunkSlices<'a> {
        let len = self.left.min(self.chunk_size);
        self.left -= len;
        ChunkSlices {
            src: take(&mut self.src, len, <[u8]>::split_at),
            dst: take(&mut self.dst, len, <[u8]>::split_at_mut),
        }
    }
}

/// Takes up to `len` bytes off the front of `segments`.
fn take<S: AsRef<[u8]> + Default>(
    segments: &mut VecDeque<S>,
    mut len: usize,
    split_at: fn(S, usize) -> (S, S),
) -> Vec<S> {
    let mut taken = Vec::new();
    while let Some(front) = segments.front_mut().filter(|_| len > 0) {
        let part = mem::take(front);
        let count = len.min(part.as_ref().len());
        let (head, rest) = split_at(part, count);
        taken.push(head);
        len -= count;
        match rest.as_ref() {
            [] => drop(segments.pop_front()),
            _ => *front = rest,
        }
    }
    taken
}
