//! Reading requests out of the ABI and writing results into it: the inverse of `marshal`.

use std::ptr::{self, NonNull};

use wd_core::{Error, ErrorKind, Operation, Outcome, Result, driver::Call};

use super::failure;
use crate::{abi, operation::AbiOperation};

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
pub(super) fn write_report<O: AbiOperation>(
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
