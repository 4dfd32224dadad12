//! Converts requests to the ABI's structs, and the ABI's results back.
#![allow(unsafe_code)]

use std::ptr;

use wd_core::{Error, ErrorKind, Outcome, Result};

use crate::{abi, operation::AbiOperation, text};

pub(crate) const EMPTY_JOB: abi::Job = abi::Job {
    size: abi::size::<abi::Job>(),
    task: 0,
    format: 0,
    level: 0,
    tag: 0,
    src: ptr::null(),
    src_len: 0,
    dst: ptr::null_mut(),
    dst_len: 0,
};

/// The initial value of a report. It reads as a failure if the plugin does not fill it in.
pub(crate) const EMPTY_REPORT: abi::Report = abi::Report {
    size: abi::size::<abi::Report>(),
    status: abi::FAILED,
    tag: 0,
    consumed: 0,
    produced: 0,
    cause: ptr::null(),
    checksum: 0,
    reserved: 0,
};

#[inline(always)]
pub(crate) fn job<O: AbiOperation>(
    setup: &O::Setup,
    task: O::Task,
    src: *const [u8],
    dst: *mut [u8],
) -> abi::Job {
    abi::Job {
        src: src.cast(),
        src_len: src.len(),
        dst: dst.cast(),
        dst_len: dst.len(),
        ..O::job_template(setup, task)
    }
}

/// # Safety
/// The report's cause must be null or a C string.
#[inline(always)]
pub(crate) unsafe fn result<O: AbiOperation>(report: &abi::Report) -> Result<Outcome<O>> {
    if report.status != abi::OK {
        // SAFETY: our caller's promise.
        return Err(unsafe { error(report.status, report.cause) });
    }
    Ok(outcome(report))
}

#[inline(always)]
pub(crate) fn outcome<O: AbiOperation>(report: &abi::Report) -> Outcome<O> {
    let mut outcome = Outcome::new(report.consumed, report.produced);
    outcome.detail = O::detail(report);
    outcome
}

/// # Safety
/// `cause` must be null or a C string.
#[cold]
pub(crate) unsafe fn error(status: u32, cause: abi::Cause) -> Error {
    let kind = match status {
        abi::OUTPUT_FULL => return Error::output_full(),
        abi::CORRUPT => ErrorKind::Corrupt,
        abi::TRUNCATED => ErrorKind::Truncated,
        abi::CHECKSUM => ErrorKind::Checksum,
        abi::DECLINED => ErrorKind::Unsupported,
        abi::FAILED => ErrorKind::Unavailable,
        _ => {
            let message = format!("the plugin reported the unknown status {status}");
            return Error::with_message(ErrorKind::Unavailable, message);
        }
    };
    // SAFETY: our caller's promise.
    match unsafe { text::line(cause) } {
        Some(cause) => Error::with_message(kind, cause),
        None => Error::new(kind, "the plugin gave no cause"),
    }
}
