//! DSA, which copies, fills and computes CRC-32C.

mod jobs;
mod work;

use std::{ops::RangeInclusive, sync::Arc};

use jobs::DsaJobs;
use wd_core::{
    Error, Result,
    copy::Copying,
    driver::{Capabilities, Device, DeviceInfo, Driver, Queue, QueueDevice},
    idxd::{Kernel, System},
    sum::Summing,
};
use work::DsaOperation;

use crate::{Kind, absence, device::IdxdDevice, queue::IdxdQueue, work_queue::WorkQueue};

/// The driver for copies and fills, and for copies with CRC-32C. It finds the DSA devices of a [`System`].
#[derive(Clone, Debug)]
pub struct Dsa(Arc<dyn System>);

/// The driver for CRC-32C alone, on the same devices.
#[derive(Clone, Debug)]
pub struct DsaSum(Arc<dyn System>);

macro_rules! driver {
    ($name:ident, $operation:ty) => {
        impl $name {
            /// The driver for this machine's devices.
            pub fn new() -> Self {
                Self::on(Kernel::new())
            }

            /// The driver for the devices of `system`, such as a model.
            pub fn on(system: impl System) -> Self {
                Self(Arc::new(system))
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }

        impl Driver<$operation> for $name {
            fn probe(&self) -> Vec<Result<Device<$operation>>> {
                let found = IdxdDevice::all(&self.0, Kind::Dsa, <$operation>::OPCODES).into_iter();
                found.map(|device| Ok(Device::Queue(Arc::new(DsaDevice(device?))))).collect()
            }

            fn explain_absence(&self) -> Option<Error> {
                Some(absence(&*self.0, Some(Kind::Dsa)).into())
            }
        }
    };
}

driver!(Dsa, Copying);
driver!(DsaSum, Summing);

struct DsaDevice(IdxdDevice);

impl<O: DsaOperation> Capabilities<O> for DsaDevice {
    fn info(&self) -> DeviceInfo {
        self.0.info()
    }

    fn accepts(&self, (): &(), task: O::Task) -> Option<RangeInclusive<usize>> {
        O::opcode(task).is_some_and(|opcode| self.0.allows(opcode)).then_some(0..=usize::MAX)
    }
}

impl<O: DsaOperation> QueueDevice<O> for DsaDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<O>>> {
        let work_queue = WorkQueue::open(&self.0)?;
        let jobs = DsaJobs::new(&work_queue, self.0.description.has_cache_control);
        Ok(IdxdQueue::boxed(work_queue, jobs))
    }
}
