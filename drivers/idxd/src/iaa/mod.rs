//! IAA, which compresses and decompresses raw deflate with a history of 4 KiB.

mod aecs;
mod compress;
mod decompress;
mod jobs;

use std::{ops::RangeInclusive, sync::Arc};

use jobs::IaaJobs;
use wd_core::{
    Error, Result,
    comp::{Compression, Setup, Task},
    driver::{Capabilities, Device, DeviceInfo, Driver, Queue, QueueDevice},
    idxd::{Kernel, System},
};

use crate::{
    Kind, absence, device::IdxdDevice, layout::opcode, queue::IdxdQueue, work_queue::WorkQueue,
};

const HISTORY_BITS: u8 = 12;
const HISTORY: usize = 1 << HISTORY_BITS;
/// From this length the CPU decodes on all its threads, and the data is unlikely to be IAA's own.
const LONGEST_TO_DECODE: usize = (2 << 20) - 1;

/// The driver for deflate, zlib and gzip. It finds the IAA devices of a [`System`].
#[derive(Clone, Debug)]
pub struct Iaa {
    system: Arc<dyn System>,
}

impl Iaa {
    /// The driver for this machine's devices.
    pub fn new() -> Self {
        Self::on(Kernel::new())
    }

    /// The driver for the devices of `system`, such as a model.
    pub fn on(system: impl System) -> Self {
        Self { system: Arc::new(system) }
    }
}

impl Default for Iaa {
    fn default() -> Self {
        Self::new()
    }
}

impl Driver<Compression> for Iaa {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        let found =
            IdxdDevice::all(&self.system, Kind::Iaa, &[opcode::COMPRESS, opcode::DECOMPRESS]);
        found.into_iter().map(|device| Ok(Device::Queue(Arc::new(IaaDevice(device?))))).collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        Some(absence(&*self.system, Some(Kind::Iaa)).into())
    }
}

struct IaaDevice(IdxdDevice);

impl Capabilities<Compression> for IaaDevice {
    fn info(&self) -> DeviceInfo {
        self.0.info()
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        let Setup { format, level, window_bits, .. } = *setup;
        let may_compress = self.0.allows(opcode::COMPRESS)
            && (1..=format.default_level()).contains(&level)
            && window_bits.is_none_or(|bits| bits >= HISTORY_BITS);
        match task {
            _ if !format.is_deflate() || setup.dictionary.is_some() => None,
            Task::Decompress if self.0.allows(opcode::DECOMPRESS) => {
                Some(0..=self.0.max_transfer().min(LONGEST_TO_DECODE))
            }
            // Above level 1 the user has asked for size, so the short history must cost nothing.
            Task::Compress | Task::Chunk
                if may_compress && (level == 1 || window_bits == Some(HISTORY_BITS)) =>
            {
                Some(0..=usize::MAX)
            }
            Task::Compress if may_compress => Some(0..=HISTORY),
            _ => None,
        }
    }

    fn explain_limits(&self) -> Option<&'static str> {
        Some(
            "IAA compresses deflate at level 1, or up to 4 KiB at levels 2 to 6, and decodes no streams",
        )
    }
}

impl QueueDevice<Compression> for IaaDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        let work_queue = WorkQueue::open(&self.0)?;
        let jobs = IaaJobs::new(&work_queue);
        Ok(IdxdQueue::boxed(work_queue, jobs))
    }
}
