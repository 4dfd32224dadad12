//! Checksums in the ABI. A plugin always starts from nothing, and the host continues its results.

use wd_core::{
    Outcome,
    sum::{Algorithm, Summing, Task},
};

use super::AbiOperation;
use crate::{abi, marshal::EMPTY_JOB};

const TASKS: [(u32, Algorithm); 3] = [
    (abi::TASK_CRC32, Algorithm::Crc32),
    (abi::TASK_CRC32C, Algorithm::Crc32c),
    (abi::TASK_CRC64_NVME, Algorithm::Crc64Nvme),
];

#[inline(always)]
fn code(task: Task) -> Option<u32> {
    TASKS.iter().find(|&&(_, algorithm)| algorithm == task.algorithm).map(|&(code, _)| code)
}

impl AbiOperation for Summing {
    const CODE: u32 = abi::OP_SUM;
    const IS_EXACT: bool = true;

    fn is_representable((): &(), task: Task) -> bool {
        code(task).is_some()
    }

    #[inline(always)]
    fn job_template((): &(), task: Task) -> abi::Job {
        abi::Job { task: code(task).unwrap_or(0), ..EMPTY_JOB }
    }

    #[inline(always)]
    fn request(job: &abi::Job) -> Option<((), Task)> {
        let &(_, algorithm) = TASKS.iter().find(|&&(code, _)| code == job.task)?;
        Some(((), Task::new(algorithm)))
    }

    #[inline(always)]
    fn detail(report: &abi::Report) -> u64 {
        u64::from(report.reserved) << 32 | u64::from(report.checksum)
    }

    #[inline(always)]
    fn write_detail(checksum: u64, report: &mut abi::Report) {
        (report.checksum, report.reserved) = (checksum as u32, (checksum >> 32) as u32);
    }

    #[inline(always)]
    fn complete(Task { algorithm, previous, .. }: Task, outcome: &mut Outcome<Self>) {
        outcome.detail = algorithm.combine(previous, outcome.detail, outcome.consumed as u64);
    }
}
