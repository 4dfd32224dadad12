//! Calls on slices.

use wd_core::{Error, Result, copy::Task, sum::Algorithm};

use super::{
    Copier,
    chunker::Chunker,
    pipeline::{Pipeline, Written, extend, write_all},
};
use crate::{
    CallbackError, Chunk, Outcome,
    chunk::{ChunkInfo, callback_error},
};

/// Copies of this length and more use workers. Below it, waking a worker costs about as much as it
/// saves.
const MIN_PARALLEL_LEN: usize = 4 << 20;
/// Copies of this length and more bypass the cache, since source and destination together overflow
/// a typical last-level cache.
const MIN_UNCACHED_LEN: usize = 16 << 20;
/// How much of a plain copy a thread takes at a time, and the most that a device is given in one
/// request.
pub(super) const PIECE_LEN: usize = 1 << 20;
/// More workers would not help, because a few cores saturate a NUMA node's memory bandwidth.
const MAX_WORKERS: usize = 7;
/// A shorter chunked copy uses no workers, because it is done before one has woken.
const MIN_OVERLAPPED_LEN: usize = 256 << 10;

impl Copier {
    /// Copies `src` to the start of `dst`. If that is too short, it fails with
    /// [`OutputFull`](wd_core::ErrorKind::OutputFull) and writes nothing.
    #[inline]
    pub fn copy(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        self.write(Task::COPY, src, dst).map(drop)
    }

    /// Like [`copy`](Self::copy), and returns the checksum of `src`, computed in the same pass.
    #[inline]
    pub fn copy_with_checksum(
        &self,
        algorithm: Algorithm,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<u64> {
        Ok(self.write(Task::COPY.with_checksum(algorithm), src, dst)?.detail)
    }

    /// Sets all of `dst` to `byte`.
    #[inline]
    pub fn fill(&self, dst: &mut [u8], byte: u8) -> Result<()> {
        self.write(Task::fill(byte), &[], dst).map(drop)
    }

    /// Like [`copy`](Self::copy), where each side is its segments laid end to end.
    pub fn copy_segments(&self, src: &[&[u8]], dst: &mut [&mut [u8]]) -> Result<()> {
        self.write_parallel(Task::COPY, Chunker::copying(src, dst, PIECE_LEN)?).map(drop)
    }

    /// Like [`copy_segments`](Self::copy_segments), and returns the checksum of all of `src`.
    pub fn copy_segments_with_checksum(
        &self,
        algorithm: Algorithm,
        src: &[&[u8]],
        dst: &mut [&mut [u8]],
    ) -> Result<u64> {
        let task = Task::COPY.with_checksum(algorithm);
        self.write_parallel(task, Chunker::copying(src, dst, PIECE_LEN)?)
    }

    /// Like [`copy`](Self::copy), and shows each chunk of `dst` to `callback` as soon as it and all
    /// before it are written. The chunks carry `request` as their id. An empty copy has one chunk.
    ///
    /// The callback runs on this thread, while workers copy ahead. Its error stops the copy and is
    /// returned. However the call ends, nothing writes to `dst` afterwards.
    pub fn copy_chunked(
        &self,
        request: u64,
        src: &[u8],
        dst: &mut [u8],
        callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError>,
    ) -> Result<()> {
        self.copy_segments_chunked(request, &[src], &mut [dst], callback)
    }

    /// Like [`copy_chunked`](Self::copy_chunked), where each side is its segments laid end to end.
    /// A chunk has a part for each segment of `dst` that it touches.
    pub fn copy_segments_chunked(
        &self,
        request: u64,
        src: &[&[u8]],
        dst: &mut [&mut [u8]],
        mut callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError>,
    ) -> Result<()> {
        let chunker = Chunker::copying(src, dst, self.chunk_size)?;
        let (count, window) = (chunker.count(), self.chunks_in_flight);
        let workers = self.workers(chunker.left() >= MIN_OVERLAPPED_LEN).min(window).min(count - 1);
        let total = Some(chunker.left() as u64);
        Pipeline::new(&self.borrowed, Task::COPY, chunker, window).run(workers, |index, written| {
            let (offset, is_last) = ((index * self.chunk_size) as u64, index + 1 == count);
            let info = ChunkInfo { request, index: index as u64, is_last, offset, total };
            callback(Chunk { info, parts: &written.parts }).map_err(callback_error)
        })
    }

    #[inline]
    pub(super) fn write(&self, task: Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome> {
        let len = if task.fill.is_some() { dst.len() } else { src.len() };
        let dst = dst.get_mut(..len).ok_or_else(Error::output_full)?;
        let checksum = if len < MIN_PARALLEL_LEN && self.copies_slices_on_cpu() {
            write_all(&self.borrowed, task, src, dst)?
        } else {
            self.write_parallel(task, Chunker::new(&[src], &mut [dst], len, PIECE_LEN))?
        };
        Ok(Outcome::new(src.len(), len).with_detail(checksum))
    }

    /// Returns the task's checksum.
    fn write_parallel(&self, task: Task, chunker: Chunker<'_>) -> Result<u64> {
        let task = task.cold(task.is_cold || chunker.left() >= MIN_UNCACHED_LEN);
        let workers =
            self.workers(chunker.left() >= MIN_PARALLEL_LEN).min(self.engine().threads() - 1);
        let (pipeline, mut whole) = (Pipeline::new(&self.borrowed, task, chunker, usize::MAX), 0);
        pipeline.run(workers, |_, Written { parts, checksum }| {
            whole = extend(task, whole, checksum, parts.iter().map(|part| part.len()).sum());
            Ok(())
        })?;
        Ok(whole)
    }

    /// How many workers to use. A copy on a device gets none, because the shared workers must not
    /// block on a device.
    fn workers(&self, is_large: bool) -> usize {
        if is_large && self.copies_slices_on_cpu() { MAX_WORKERS } else { 0 }
    }
}
