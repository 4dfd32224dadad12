//! The checksum operation: what `wd-sum` asks and drivers answer.

mod algorithm;
mod polynomial;

pub use algorithm::Algorithm;

use crate::Operation;

/// Computing a checksum of the source. Nothing is written, so the destination may be empty. The
/// checksum is [`Outcome::detail`](crate::Outcome::detail).
#[derive(Clone, Copy, Debug)]
pub struct Summing;

/// What one request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// The checksum to compute.
    pub algorithm: Algorithm,
    /// The checksum of all that came before the source. That of nothing is 0.
    pub previous: u64,
}

impl Task {
    /// The checksum of the source alone.
    pub const fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, previous: 0 }
    }

    /// Continues from `previous`, the checksum of all that came before the source. Bits beyond the
    /// algorithm's [width](Algorithm::bits) are dropped.
    #[must_use]
    pub const fn after(self, previous: u64) -> Self {
        Self { previous: previous & self.algorithm.mask(), ..self }
    }
}

impl Operation for Summing {
    type Setup = ();
    type Task = Task;
    type Detail = u64;

    const KINDS: &'static [Task] = &[
        Task::new(Algorithm::Crc32),
        Task::new(Algorithm::Crc32c),
        Task::new(Algorithm::Crc64Nvme),
    ];
    const LANES: &'static [&'static str] = &["sum"];

    #[inline]
    fn kind(task: Task) -> usize {
        task.algorithm as usize
    }

    #[inline]
    fn lane(_: Task) -> usize {
        0
    }

    #[inline]
    fn may_leave_input(_: Task) -> bool {
        false
    }

    #[inline(always)]
    fn output_len(_: Task, _: usize, _: usize) -> Option<usize> {
        Some(0)
    }

    fn largest_size(_: Task, src_len: usize, _: usize) -> usize {
        src_len
    }

    fn bound((): &(), _: Task, _: usize) -> Option<usize> {
        Some(0)
    }
}
