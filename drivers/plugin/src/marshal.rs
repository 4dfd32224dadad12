//! Converts each operation's requests to the ABI's structs, and the ABI's results back.
#![allow(unsafe_code)]

use std::ptr;

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::Queue,
};

use crate::{abi, text};

/// An operation that plugins can offer.
pub(crate) trait AbiOperation: Operation {
    const CODE: u32;

    /// Whether the ABI can express every setting of such a request.
    fn is_representable(setup: &Self::Setup, task: Self::Task) -> bool;

    /// A job with no buffers, for a request that the ABI can express.
    fn job_template(setup: &Self::Setup, task: Self::Task) -> abi::Job;

    fn detail(report: &abi::Report) -> Self::Detail;

    /// `result`, or a failure of the device if it is one that the operation rules out for `job`.
    #[inline(always)]
    fn checked(_job: &abi::Job, result: Result<Outcome<Self>>) -> Result<Outcome<Self>> {
        result
    }

    /// A queue that checks the results of `queue` likewise.
    fn checked_queue(queue: Box<dyn Queue<Self>>) -> Box<dyn Queue<Self>> {
        queue
    }
}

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

impl AbiOperation for Compression {
    const CODE: u32 = abi::OP_COMPRESSION;

    fn is_representable(setup: &Setup, task: Task) -> bool {
        let job = Self::job_template(setup, task);
        setup.is_plain()
            && setup.max_window_bits >= Setup::new(setup.format).max_window_bits
            && (abi::TASK_COMPRESS..=abi::TASK_CHUNK).contains(&job.task)
            && (abi::FORMAT_DEFLATE..=abi::FORMAT_LZ4_BLOCK).contains(&job.format)
            && (task != Task::Chunk || setup.format.is_deflate() || setup.format == Format::Lz4)
    }

    #[inline(always)]
    fn job_template(setup: &Setup, task: Task) -> abi::Job {
        const _: () = assert!(
            Task::Compress as u32 + 1 == abi::TASK_COMPRESS
                && Task::Decompress as u32 + 1 == abi::TASK_DECOMPRESS
                && Task::Chunk as u32 + 1 == abi::TASK_CHUNK
                && Format::Deflate as u32 + 1 == abi::FORMAT_DEFLATE
                && Format::Zlib as u32 + 1 == abi::FORMAT_ZLIB
                && Format::Gzip as u32 + 1 == abi::FORMAT_GZIP
                && Format::Zstd as u32 + 1 == abi::FORMAT_ZSTD
                && Format::Lz4 as u32 + 1 == abi::FORMAT_LZ4
                && Format::Lz4Block as u32 + 1 == abi::FORMAT_LZ4_BLOCK
        );
        let (task, format) = (task as u32 + 1, setup.format as u32 + 1);
        abi::Job { task, format, level: setup.level, ..EMPTY_JOB }
    }

    #[inline(always)]
    fn detail(report: &abi::Report) -> Self::Detail {
        Outcome::chunk(0, 0, report.checksum).detail
    }
}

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
