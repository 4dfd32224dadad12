//! Copy and fill in the ABI.

use wd_core::{
    Outcome,
    copy::{Copying, Task},
    sum::{Algorithm, Summing},
};

use super::AbiOperation;
use crate::{abi, marshal::EMPTY_JOB};

/// The copies. The ABI has no fill with a checksum.
const COPIES: [(u32, Task); 4] = [
    (abi::TASK_COPY, Task::COPY),
    (abi::TASK_COPY_CRC32, Task::COPY.with_checksum(Algorithm::Crc32)),
    (abi::TASK_COPY_CRC32C, Task::COPY.with_checksum(Algorithm::Crc32c)),
    (abi::TASK_COPY_CRC64_NVME, Task::COPY.with_checksum(Algorithm::Crc64Nvme)),
];

#[inline(always)]
fn code(task: Task) -> Option<u32> {
    match task.fill {
        Some(_) => task.checksum.is_none().then_some(abi::TASK_FILL),
        None => COPIES.iter().find(|(_, it)| it.checksum == task.checksum).map(|&(code, _)| code),
    }
}

impl AbiOperation for Copying {
    const CODE: u32 = abi::OP_COPY;
    const IS_EXACT: bool = true;

    fn is_representable((): &(), task: Task) -> bool {
        code(task).is_some()
    }

    #[inline(always)]
    fn job_template((): &(), task: Task) -> abi::Job {
        abi::Job {
            task: code(task).unwrap_or(0),
            format: if task.is_cold { abi::HINT_COLD } else { 0 },
            level: task.fill.unwrap_or(0).into(),
            ..EMPTY_JOB
        }
    }

    #[inline(always)]
    fn request(job: &abi::Job) -> Option<((), Task)> {
        let task = match job.task {
            abi::TASK_FILL => Task::fill(job.level as u8),
            other => COPIES.iter().find(|&&(code, _)| code == other)?.1,
        };
        Some(((), task.cold(job.format & abi::HINT_COLD != 0)))
    }

    #[inline(always)]
    fn detail(report: &abi::Report) -> u64 {
        Summing::detail(report)
    }

    #[inline(always)]
    fn write_detail(checksum: u64, report: &mut abi::Report) {
        Summing::write_detail(checksum, report);
    }

    /// A plugin need not set the bits that its task has no use for.
    #[inline(always)]
    fn complete(task: Task, outcome: &mut Outcome<Self>) {
        outcome.detail &= task.checksum.map_or(0, Algorithm::mask);
    }
}
