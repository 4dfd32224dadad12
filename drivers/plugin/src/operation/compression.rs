//! Compression in the ABI.

use wd_core::{
    Operation, Outcome,
    comp::{Compression, Format, Setup, Task},
};

use super::AbiOperation;
use crate::{abi, marshal::EMPTY_JOB};

impl AbiOperation for Compression {
    const CODE: u32 = abi::OP_COMPRESSION;
    const IS_EXACT: bool = false;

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
