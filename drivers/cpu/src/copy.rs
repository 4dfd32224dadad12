//! Copy and fill.

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    copy::{Copying, Task, cold},
    driver::{Call, Capabilities, Compute, Device, DeviceInfo, Driver},
    sum::Algorithm,
};

pub(crate) const NO_SUCH_CHECKSUM: Error =
    Error::new(ErrorKind::Unsupported, "the CPU driver was built without this checksum");

/// The CPU driver for copy and fill, which is also its one device. `wd-copy` adds it to every engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuCopy;

impl Driver<Copying> for CpuCopy {
    fn probe(&self) -> Vec<Result<Device<Copying>>> {
        vec![Ok(Device::Compute(Arc::new(Self)))]
    }

    fn reference(&self) -> Option<Arc<dyn Compute<Copying>>> {
        Some(Arc::new(Self))
    }
}

impl Capabilities<Copying> for CpuCopy {
    fn info(&self) -> DeviceInfo {
        crate::device_info()
    }

    fn accepts(&self, (): &(), task: Task) -> Option<RangeInclusive<usize>> {
        (task.checksum.is_none() || cfg!(feature = "sum")).then_some(0..=usize::MAX)
    }
}

impl Compute<Copying> for CpuCopy {
    fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
        let Call { task, src, dst, .. } = call;
        let dst = match task.fill {
            Some(_) => dst,
            None => dst.get_mut(..src.len()).ok_or_else(Error::output_full)?,
        };
        let outcome = Outcome::new(src.len(), dst.len());
        if let Some(algorithm) = task.checksum {
            return Ok(outcome.with_detail(write_and_sum(task, algorithm, src, dst)?));
        }
        write(task, src, dst);
        Ok(outcome)
    }
}

#[inline(always)]
fn write(task: Task, src: &[u8], dst: &mut [u8]) {
    match (task.fill, task.is_cold) {
        (None, false) => dst.copy_from_slice(src),
        (None, true) => cold::copy_slice(src, dst),
        (Some(byte), false) => dst.fill(byte),
        (Some(byte), true) => cold::fill(dst, byte),
    }
}

/// Writes `dst` and returns its checksum, in one pass over memory.
#[cfg(feature = "sum")]
#[inline(never)]
fn write_and_sum(task: Task, algorithm: Algorithm, src: &[u8], dst: &mut [u8]) -> Result<u64> {
    let start = wd_core::sum::Task::new(algorithm);
    if let Some(byte) = task.fill {
        let (mut digest, page) = (crate::sum::digest(start)?, [byte; 4096]);
        write(task, src, dst);
        dst.chunks(page.len()).for_each(|block| digest.update(&page[..block.len()]));
        return Ok(digest.finalize());
    }
    if !task.is_cold {
        return copy_in_blocks(task, start, src, dst);
    }
    // The rest starts on a cache line of the destination, so that cold stores write whole ones.
    let mut done = src.len().min(dst.as_ptr().addr().wrapping_neg() % 64);
    let mut sum = copy_in_blocks(task, start, &src[..done], &mut dst[..done])?;
    if algorithm == Algorithm::Crc32c {
        let (len, next) = wd_core::copy::copy_prefix_with_crc32c(&src[done..], &mut dst[done..]);
        (done, sum) = (done + len, algorithm.combine(sum, next, len as u64));
    }
    copy_in_blocks(task, start.after(sum), &src[done..], &mut dst[done..])
}

/// Sums each block while the copy still has it in the cache.
#[cfg(feature = "sum")]
fn copy_in_blocks(task: Task, sum: wd_core::sum::Task, src: &[u8], dst: &mut [u8]) -> Result<u64> {
    /// It fits any second-level cache, and is long enough to hide a kernel's setup and a fence.
    const BLOCK_LEN: usize = 32 << 10;

    let mut digest = crate::sum::digest(sum)?;
    for (src, dst) in src.chunks(BLOCK_LEN).zip(dst.chunks_mut(BLOCK_LEN)) {
        write(task, src, dst);
        // The source, because a cold copy leaves none of the destination in the cache.
        digest.update(src);
    }
    Ok(digest.finalize())
}

#[cfg(not(feature = "sum"))]
fn write_and_sum(_: Task, _: Algorithm, _: &[u8], _: &mut [u8]) -> Result<u64> {
    Err(NO_SUCH_CHECKSUM)
}
