//! Checksums, on crc-fast's vector kernels.

use std::{ops::RangeInclusive, sync::Arc};

use crc_fast::{CrcAlgorithm, Digest};
use wd_core::{
    Outcome, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo, Driver},
    sum::{Algorithm, Summing, Task},
};

/// The CPU driver for checksums, which is also its one device. `wd-sum` adds it to every engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuSum;

impl Driver<Summing> for CpuSum {
    fn probe(&self) -> Vec<Result<Device<Summing>>> {
        vec![Ok(Device::Compute(Arc::new(Self)))]
    }

    fn reference(&self) -> Option<Arc<dyn Compute<Summing>>> {
        Some(Arc::new(Self))
    }
}

impl Capabilities<Summing> for CpuSum {
    fn info(&self) -> DeviceInfo {
        crate::device_info()
    }

    fn accepts(&self, (): &(), task: Task) -> Option<RangeInclusive<usize>> {
        digest(task).ok().map(|_| 0..=usize::MAX)
    }
}

impl Compute<Summing> for CpuSum {
    fn run(&self, call: Call<'_, Summing>) -> Result<Outcome<Summing>> {
        let mut digest = digest(call.task)?;
        digest.update(call.src);
        Ok(Outcome::new(call.src.len(), 0).with_detail(digest.finalize()))
    }
}

/// The state in which `task` starts.
#[inline]
pub(crate) fn digest(Task { algorithm, previous, .. }: Task) -> Result<Digest> {
    let kernel = match algorithm {
        Algorithm::Crc32 => CrcAlgorithm::Crc32IsoHdlc,
        Algorithm::Crc32c => CrcAlgorithm::Crc32Iscsi,
        Algorithm::Crc64Nvme => CrcAlgorithm::Crc64Nvme,
        _ => return Err(crate::copy::NO_SUCH_CHECKSUM),
    };
    // A checksum is its state, inverted.
    Ok(Digest::new_with_init_state(kernel, !previous & algorithm.mask()))
}
