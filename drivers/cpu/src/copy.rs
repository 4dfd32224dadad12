//! Copy and fill.

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Error, Outcome, Result,
    copy::{Copying, Task, cold},
    driver::{Call, Capabilities, Compute, Device, DeviceInfo, Driver},
};

use crate::Cpu;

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
        Cpu.info()
    }

    fn accepts(&self, (): &(), _: Task) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<Copying> for CpuCopy {
    fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
        let Call { task, src, dst, .. } = call;
        let dst = match task.fill {
            Some(_) => dst,
            None => dst.get_mut(..src.len()).ok_or_else(Error::output_full)?,
        };
        match (task.fill, task.is_cold) {
            (None, false) => dst.copy_from_slice(src),
            (None, true) => cold::copy_slice(src, dst),
            (Some(byte), false) => dst.fill(byte),
            (Some(byte), true) => cold::fill(dst, byte),
        }
        Ok(Outcome::new(src.len(), dst.len()))
    }
}
