//! Calls on slices.

use wd_core::{Error, Result, copy::Task};

use super::{
    Copier,
    cutter::Cutter,
    pipeline::{Pipeline, write_all},
};
use crate::{
    CallbackError, Chunk,
    chunk::{Notice, failure_of},
};

/// Below this, waking a worker costs about what it saves.
const SHARED_FROM: usize = 4 << 20;
/// From here on, source and destination together overflow a typical last-level cache.
const COLD_FROM: usize = 16 << 20;
/// What a thread takes at a time of a plain copy, and the most that a device is given.
pub(super) const PIECE: usize = 1 << 20;
/// A few cores use up a node's memory bandwidth.
const MOST_WORKERS: usize = 7;
/// A chunked copy below this is over before a worker has woken.
const OVERLAPPED_FROM: usize = 256 << 10;

impl Copier {
    /// Copies `src` to the start of `dst`. If that is too short, it fails with
    /// [`OutputFull`](wd_core::ErrorKind::OutputFull) and writes nothing.
    #[inline]
    pub fn copy(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        self.write(Task::COPY, src, dst).map(drop)
    }

    /// Sets all of `dst` to `byte`.
    #[inline]
    pub fn fill(&self, dst: &mut [u8], byte: u8) -> Result<()> {
        self.write(Task::fill(byte), &[], dst).map(drop)
    }

    /// Like [`copy`](Self::copy), where each side is its segments laid end to end.
    pub fn copy_segments(&self, src: &[&[u8]], dst: &mut [&mut [u8]]) -> Result<()> {
        self.spread(Task::COPY, Cutter::copying(src, dst, PIECE)?)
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
        let cutter = Cutter::copying(src, dst, self.chunk_size)?;
        let (count, window) = (cutter.count(), self.chunks_in_flight);
        let workers = self.workers(cutter.left() >= OVERLAPPED_FROM).min(window).min(count - 1);
        let total = Some(cutter.left() as u64);
        Pipeline::new(&self.borrowed, Task::COPY, cutter, window).run(workers, |index, parts| {
            let (offset, is_last) = ((index * self.chunk_size) as u64, index + 1 == count);
            let notice = Notice { request, index: index as u64, is_last, offset, total };
            callback(Chunk { notice, parts: &parts }).map_err(failure_of)
        })
    }

    /// Returns the bytes written.
    #[inline]
    pub(super) fn write(&self, task: Task, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let len = if task.fill.is_some() { dst.len() } else { src.len() };
        let dst = dst.get_mut(..len).ok_or_else(Error::output_full)?;
        if len < SHARED_FROM && self.is_borrowing_on_cpu() {
            write_all(&self.borrowed, task, src, dst)?;
        } else {
            self.spread(task, Cutter::new(&[src], &mut [dst], len, PIECE))?;
        }
        Ok(len)
    }

    fn spread(&self, task: Task, cutter: Cutter<'_>) -> Result<()> {
        let task = task.cold(task.is_cold || cutter.left() >= COLD_FROM);
        let workers = self.workers(cutter.left() >= SHARED_FROM).min(self.engine().threads() - 1);
        Pipeline::new(&self.borrowed, task, cutter, usize::MAX).run(workers, |_, _| Ok(()))
    }

    /// Workers are shared, so none is made to wait for a device.
    fn workers(&self, is_large: bool) -> usize {
        if is_large && self.is_borrowing_on_cpu() { MOST_WORKERS } else { 0 }
    }
}
