//! The copy operation: what `wd-copy` asks and copy engines answer.

pub mod cold;

use crate::{
    Operation, Outcome,
    driver::{Call, Compute},
};

/// Copying and filling memory.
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
}

impl Task {
    /// A copy.
    pub const COPY: Self = Self { fill: None, is_cold: false };

    /// A fill.
    pub const fn fill(byte: u8) -> Self {
        Self { fill: Some(byte), is_cold: false }
    }

    /// Sets [`is_cold`](Self::is_cold).
    #[must_use]
    pub const fn cold(self, is_cold: bool) -> Self {
        Self { is_cold, ..self }
    }
}

impl Operation for Copying {
    type Setup = ();
    type Task = Task;
    type Detail = ();

    const KINDS: &'static [Task] = &[Task::COPY, Task::fill(0)];
    const LANES: &'static [&'static str] = &["copy"];

    #[inline]
    fn kind(task: Task) -> usize {
        task.fill.is_some().into()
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

    fn verify(call: Call<'_, Self>, outcome: &Outcome<Self>, _: &dyn Compute<Self>) -> bool {
        let output = &call.dst[..outcome.produced];
        match call.task.fill {
            None => output == call.src,
            Some(byte) => {
                output.len() == call.dst.len() && output.iter().all(|&other| other == byte)
            }
        }
    }
}
