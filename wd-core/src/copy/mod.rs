//! The copy operation: what `wd-copy` asks and copy engines answer.

pub mod cold;
mod cold_sum;

pub use cold_sum::copy_prefix_with_crc32c;

use crate::{
    Operation, Outcome,
    driver::{Call, Compute},
    sum::Algorithm,
    verify::{matches_rerun, with_scratch},
};

/// Copying and filling memory. [`Outcome::detail`] is the [checksum](Task::checksum), or 0 if none
/// was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Copying;

/// What one request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// With `None`, copy the source to the start of the destination, or fail with
    /// [`OutputFull`](crate::ErrorKind::OutputFull). With a byte, fill all of the destination; the
    /// source is empty.
    pub fill: Option<u8>,
    /// Whether the output will not be read soon, and had better stay out of the caches.
    pub is_cold: bool,
    /// The checksum of the output to report. Each algorithm is a kind of its own, so a device that
    /// cannot compute it must refuse the task in [`accepts`](crate::driver::Capabilities::accepts).
    pub checksum: Option<Algorithm>,
}

impl Task {
    /// A copy.
    pub const COPY: Self = Self { fill: None, is_cold: false, checksum: None };

    /// A fill.
    pub const fn fill(byte: u8) -> Self {
        Self { fill: Some(byte), ..Self::COPY }
    }

    /// Sets [`is_cold`](Self::is_cold).
    #[must_use]
    pub const fn cold(self, is_cold: bool) -> Self {
        Self { is_cold, ..self }
    }

    /// Also computes the output's checksum, in the same pass.
    #[must_use]
    pub const fn with_checksum(self, algorithm: Algorithm) -> Self {
        Self { checksum: Some(algorithm), ..self }
    }
}

impl Operation for Copying {
    type Setup = ();
    type Task = Task;
    type Detail = u64;

    const KINDS: &'static [Task] = &[
        Task::COPY,
        Task::fill(0),
        Task::COPY.with_checksum(Algorithm::Crc32),
        Task::fill(0).with_checksum(Algorithm::Crc32),
        Task::COPY.with_checksum(Algorithm::Crc32c),
        Task::fill(0).with_checksum(Algorithm::Crc32c),
        Task::COPY.with_checksum(Algorithm::Crc64Nvme),
        Task::fill(0).with_checksum(Algorithm::Crc64Nvme),
    ];
    const LANES: &'static [&'static str] = &["copy"];

    #[inline]
    fn kind(task: Task) -> usize {
        usize::from(task.fill.is_some()) + task.checksum.map_or(0, |it| 2 + 2 * it as usize)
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
    fn output_len(task: Task, src_len: usize, dst_len: usize) -> Option<usize> {
        Some(if task.fill.is_some() { dst_len } else { src_len })
    }

    #[inline(always)]
    fn size(task: Task, src_len: usize, dst_len: usize) -> usize {
        if task.fill.is_some() { dst_len } else { src_len }
    }

    fn largest_size(task: Task, src_len: usize, dst_len: usize) -> usize {
        Self::size(task, src_len, dst_len)
    }

    fn bound((): &(), _: Task, src_len: usize) -> Option<usize> {
        Some(src_len)
    }

    fn verify(
        call: Call<'_, Self>,
        outcome: &Outcome<Self>,
        reference: &dyn Compute<Self>,
    ) -> bool {
        let output = &call.dst[..outcome.produced];
        let has_right_bytes = match call.task.fill {
            None => output == call.src,
            Some(byte) => {
                output.len() == call.dst.len() && output.iter().all(|&other| other == byte)
            }
        };
        let Some(algorithm) = call.task.checksum.filter(|_| has_right_bytes) else {
            return has_right_bytes && outcome.detail == 0;
        };
        match checksum_in_blocks(algorithm, output, reference) {
            Some(checksum) => checksum == outcome.detail,
            None => matches_rerun(call, outcome, reference),
        }
    }
}

/// Has `reference` copy `bytes` through one small block, which spares a second destination. Returns
/// `None` if it does not take such blocks.
fn checksum_in_blocks(
    algorithm: Algorithm,
    bytes: &[u8],
    reference: &dyn Compute<Copying>,
) -> Option<u64> {
    const BLOCK_LEN: usize = 64 << 10;

    let task = Task::COPY.with_checksum(algorithm);
    reference.accepts(&(), task).filter(|it| it.contains(&1) && it.contains(&BLOCK_LEN))?;
    let mut checksum = None;
    with_scratch(BLOCK_LEN, |scratch| {
        checksum = bytes.chunks(BLOCK_LEN).try_fold(0, |before, block| {
            let outcome = reference.run(Call::new(&(), task, block, scratch)).ok()?;
            Some(algorithm.combine(before, outcome.detail, block.len() as u64))
        });
        true
    });
    checksum
}
