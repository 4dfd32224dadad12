//! Calls on slices.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use wd_core::{Error, ErrorKind, Result, sum::Task};
use wd_sched::Preference;

use crate::Checksummer;

/// Slices of this length and more use workers. Below it, waking a worker costs about as much as it
/// saves.
const MIN_PARALLEL_LEN: usize = 4 << 20;
/// How much a thread takes at a time, and the most that a device is given in one request.
const PIECE_LEN: usize = 1 << 20;
/// More workers would not help, because a few cores saturate a NUMA node's memory bandwidth.
const MAX_WORKERS: usize = 7;

impl Checksummer {
    /// The checksum of `data`. A 32-bit one is in the low half.
    #[inline]
    pub fn checksum(&self, data: &[u8]) -> Result<u64> {
        self.update(0, data)
    }

    /// The checksum of the bytes that gave `previous`, followed by `data`. That of no bytes is 0.
    ///
    /// # Errors
    /// `previous` has more bits than the algorithm's values, or no device can do the work.
    #[inline]
    pub fn update(&self, previous: u64, data: &[u8]) -> Result<u64> {
        let task = self.task_after(previous)?;
        if data.len() <= PIECE_LEN { self.call(task, data) } else { self.call_long(task, data) }
    }

    /// The checksum of `segments` laid end to end.
    pub fn checksum_segments(&self, segments: &[&[u8]]) -> Result<u64> {
        segments.iter().try_fold(0, |previous, segment| self.update(previous, segment))
    }

    #[inline]
    fn call(&self, task: Task, data: &[u8]) -> Result<u64> {
        Ok(self.borrowed.call(task, data, &mut [])?.detail)
    }

    fn call_long(&self, task: Task, data: &[u8]) -> Result<u64> {
        // The shared workers must not block on a device.
        let is_on_cpu = self.borrowed.options().preference == Preference::CpuOnly;
        let workers = MAX_WORKERS.min(self.engine().threads() - 1);
        if is_on_cpu && data.len() >= MIN_PARALLEL_LEN && workers > 0 {
            return self.call_parallel(task, data, workers);
        }
        let mut pieces = data.chunks(PIECE_LEN);
        pieces.try_fold(task.previous, |previous, piece| self.call(task.after(previous), piece))
    }

    /// Sums the pieces apart, on this thread and up to `workers` others, and joins the results.
    fn call_parallel(&self, task: Task, data: &[u8], workers: usize) -> Result<u64> {
        const PANICKED: Error = Error::new(ErrorKind::Unavailable, "the driver panicked");
        let pieces = Vec::from_iter(data.chunks(PIECE_LEN).map(|piece| (piece, OnceLock::new())));
        let next = AtomicUsize::new(0);
        let step = || {
            let Some((piece, sum)) = pieces.get(next.fetch_add(1, Relaxed)) else { return false };
            sum.get_or_init(|| self.call(task.after(0), piece));
            true
        };
        // The start would not do for finding the NUMA node, as it may share a page with other data.
        let middle = data[data.len() / 2..].as_ptr();
        self.engine().with_team(middle, workers, step, |team| {
            team.call(team.size());
            while step() {}
        });
        pieces.into_iter().try_fold(task.previous, |before, (piece, sum)| {
            let sum = sum.into_inner().unwrap_or(Err(PANICKED))?;
            Ok(task.algorithm.combine(before, sum, piece.len() as u64))
        })
    }
}
