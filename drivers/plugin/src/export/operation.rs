//! Reading requests out of the ABI and writing results into it: the inverse of `marshal`.

use std::ptr::{self, NonNull};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    copy::{self, Copying},
    driver::Call,
};

use super::failure;
use crate::{abi, marshal::AbiOperation};

/// An operation whose drivers can be exported.
pub(super) trait Exportable: AbiOperation {
    /// What `job` asks for, or `None` if this version does not know.
    fn request(job: &abi::Job) -> Option<(Self::Setup, Self::Task)>;

    fn write_detail(detail: Self::Detail, report: &mut abi::Report);
}

impl Exportable for Compression {
    #[inline(always)]
    fn request(job: &abi::Job) -> Option<(Setup, Task)> {
        // Both lists are in the ABI's order, and `is_representable` knows where that ends.
        let task = *Self::KINDS.get((job.task as usize).checked_sub(1)?)?;
        let format = *Format::ALL.get((job.format as usize).checked_sub(1)?)?;
        let mut setup = Setup::new(format);
        setup.level = job.level;
        (format.levels().contains(&job.level) && Self::is_representable(&setup, task))
            .then_some((setup, task))
    }

    #[inline(always)]
    fn write_detail(detail: Self::Detail, report: &mut abi::Report) {
        report.checksum = detail.checksum;
    }
}

impl Exportable for Copying {
    #[inline(always)]
    fn request(job: &abi::Job) -> Option<((), copy::Task)> {
        let task = match job.task {
            abi::TASK_COPY => copy::Task::COPY,
            abi::TASK_FILL => copy::Task::fill(job.level as u8),
            _ => return None,
        };
        Some(((), task.cold(job.format & abi::HINT_COLD != 0)))
    }

    #[inline(always)]
    fn write_detail(_: u64, _: &mut abi::Report) {}
}

pub(super) const UNKNOWN_JOB: Error =
    Error::new(ErrorKind::Unsupported, "the plugin does not know this kind of job");

/// # Safety
/// The job's buffers must be ours for `'a`.
#[inline(always)]
pub(super) unsafe fn call<'a, O: Operation>(
    setup: &'a O::Setup,
    task: O::Task,
    job: &abi::Job,
) -> Call<'a, O> {
    // An empty buffer may be null, which no slice may be.
    let slice = |start: *mut u8, len| {
        ptr::slice_from_raw_parts_mut(
            NonNull::new(start).unwrap_or(NonNull::dangling()).as_ptr(),
            len,
        )
    };
    let (src, dst) = (slice(job.src.cast_mut(), job.src_len), slice(job.dst, job.dst_len));
    // SAFETY: our caller's promise.
    unsafe { Call::new(setup, task, &*src, &mut *dst) }
}

/// Sets every field but `size`. `index` tells apart the reports of one call.
#[inline(always)]
pub(super) fn write_report<O: Exportable>(
    report: &mut abi::Report,
    index: usize,
    tag: u64,
    result: &Result<Outcome<O>>,
) {
    *report = abi::Report { size: report.size, tag, ..crate::marshal::EMPTY_REPORT };
    match result {
        Ok(outcome) => {
            (report.consumed, report.produced) = (outcome.consumed, outcome.produced);
            report.status = abi::OK;
            O::write_detail(outcome.detail, report);
        }
        Err(error) => (report.status, report.cause) = failure::to_status_and_cause(error, index),
    }
}
