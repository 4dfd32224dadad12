//! The UDMA engine, which copies and fills. It sits on the ZIP devices that list `udma`.

mod descriptor;
mod queue;

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Error, ErrorKind, Result,
    copy::{Copying, Task},
    driver::{Capabilities, Device, DeviceInfo, Driver, Queue, QueueDevice},
    uacce::{self, Description, Kernel, System},
};

use crate::{
    listing,
    qm::{QueuePair, UDMA_QUEUE_TYPE},
};
use queue::UdmaQueue;

/// The driver for copy and fill. It finds the `hisi_zip` devices of a [`System`] that list `udma`.
#[derive(Clone, Debug)]
pub struct Udma {
    system: Arc<dyn System>,
}

struct UdmaDevice {
    system: Arc<dyn System>,
    description: Description,
}

impl Udma {
    /// The driver for this machine's devices.
    pub fn new() -> Self {
        Self::on(Kernel::new())
    }

    /// The driver for the devices of `system`, such as a model.
    pub fn on(system: impl System) -> Self {
        Self { system: Arc::new(system) }
    }

    fn make_device(&self, description: Description) -> Result<Device<Copying>> {
        if let Some(obstacle) =
            uacce::diagnose(&*self.system, &description).filter(|it| !it.is_busy())
        {
            return Err(obstacle.into());
        }
        listing::api_version(&description)?;
        Ok(Device::Queue(Arc::new(UdmaDevice { system: self.system.clone(), description })))
    }
}

impl Default for Udma {
    fn default() -> Self {
        Self::new()
    }
}

impl Driver<Copying> for Udma {
    fn probe(&self) -> Vec<Result<Device<Copying>>> {
        let mut found = listing::devices(&*self.system);
        found.retain(|device| device.as_ref().map_or(true, |device| device.offers("udma")));
        found.into_iter().map(|description| self.make_device(description?)).collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        if listing::devices(&*self.system).is_empty() {
            return Some(listing::absence(&*self.system));
        }
        let cause = "no hisi_zip device lists udma among its algorithms; it takes a processor \
                     with that engine, and a kernel that offers it";
        Some(Error::new(ErrorKind::Unavailable, cause))
    }
}

impl Capabilities<Copying> for UdmaDevice {
    fn info(&self) -> DeviceInfo {
        listing::info("hisi_udma", &*self.system, &self.description)
    }

    fn accepts(&self, (): &(), task: Task) -> Option<RangeInclusive<usize>> {
        // The engine computes no checksum.
        task.checksum.is_none().then_some(0..=usize::MAX)
    }
}

impl QueueDevice<Copying> for UdmaDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<Copying>>> {
        let pair = QueuePair::open(&*self.system, &self.description, UDMA_QUEUE_TYPE);
        Ok(Box::new(UdmaQueue::new(pair?)))
    }
}
