//! Finding ZIP devices, and saying what each can do.

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Error, Operation, Result,
    comp::{Compression, Format, Setup, Task},
    driver::{Capabilities, Device, DeviceInfo, Driver, Queue, QueueDevice},
    uacce::{self, Description, Kernel, Obstacle, System},
};

use crate::{
    listing::{self, KERNEL_DRIVER},
    qm::QueuePair,
    zip::{ZipQueue, ZipVariant},
};

/// The driver. It finds the `hisi_zip` devices of a [`System`].
#[derive(Clone, Debug)]
pub struct Zip {
    system: Arc<dyn System>,
}

/// One usable ZIP device.
#[derive(Clone, Debug)]
pub struct ZipDevice {
    system: Arc<dyn System>,
    description: Description,
    variant: ZipVariant,
}

impl Zip {
    /// The driver for this machine's devices.
    pub fn new() -> Self {
        Self::on(Kernel::new())
    }

    /// The driver for the devices of `system`, such as a model.
    pub fn on(system: impl System) -> Self {
        Self { system: Arc::new(system) }
    }

    /// Every ZIP device. One that cannot be used is an error with the cause and the remedy.
    pub fn devices(&self) -> Vec<Result<ZipDevice>> {
        let found = listing::devices(&*self.system);
        found.into_iter().map(|description| self.make_device(description?, |_| false)).collect()
    }

    /// The first usable device, or why there is none.
    pub fn first_device(&self) -> Result<ZipDevice> {
        let first = self
            .devices()
            .into_iter()
            .reduce(|first, next| first.or_else(|error| next.or(Err(error))));
        first.unwrap_or_else(|| Err(listing::absence(&*self.system)))
    }

    /// Fails unless this driver speaks the device's interface and has a use for its algorithms.
    pub fn check(device: &Description) -> Result<()> {
        variant(device).map(drop)
    }

    fn make_device(
        &self,
        description: Description,
        is_tolerated: fn(&Obstacle) -> bool,
    ) -> Result<ZipDevice> {
        if let Some(obstacle) =
            uacce::diagnose(&*self.system, &description).filter(|it| !is_tolerated(it))
        {
            return Err(obstacle.into());
        }
        Ok(ZipDevice { system: self.system.clone(), variant: variant(&description)?, description })
    }
}

impl Default for Zip {
    fn default() -> Self {
        Self::new()
    }
}

impl Driver<Compression> for Zip {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        let found = listing::devices(&*self.system).into_iter();
        found
            .map(|description| Ok(self.make_device(description?, Obstacle::is_busy)?.into()))
            .collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        Some(listing::absence(&*self.system))
    }
}

fn variant(device: &Description) -> Result<ZipVariant> {
    let variant = ZipVariant::new(listing::api_version(device)?, device);
    if ![Format::Deflate, Format::Zlib, Format::Gzip]
        .into_iter()
        .any(|format| variant.offers(format))
    {
        return Err(listing::unusable_device(device, "it offers none of deflate, zlib and gzip"));
    }
    Ok(variant)
}

impl ZipDevice {
    /// What sysfs said about it.
    pub fn description(&self) -> &Description {
        &self.description
    }

    pub(crate) fn open_queue(&self, lane: usize) -> Result<ZipQueue> {
        let queue_type = u16::from(lane == Compression::lane(Task::Decompress));
        Ok(ZipQueue::new(
            QueuePair::open(&*self.system, &self.description, queue_type)?,
            self.variant,
        ))
    }
}

impl From<ZipDevice> for Device<Compression> {
    fn from(device: ZipDevice) -> Self {
        Self::Queue(Arc::new(device))
    }
}

impl Capabilities<Compression> for ZipDevice {
    fn info(&self) -> DeviceInfo {
        listing::info(KERNEL_DRIVER, &*self.system, &self.description)
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        let format = setup.format;
        let offered = match task {
            _ if setup.dictionary.is_some() => false,
            Task::Decompress | Task::Decode => self.variant.offers(format),
            // The device has no compression levels, so it takes requests at every level up to the
            // default.
            Task::Compress
            | Task::Chunk
            | Task::Encode
            | Task::SyncFlush
            | Task::FullFlush
            | Task::Finish => {
                self.variant.device_format(format).is_some()
                    && (1..=format.default_level()).contains(&setup.level)
                    && setup.window_bits.is_none_or(|bits| bits >= self.variant.min_window_bits())
            }
            _ => false,
        };
        offered.then_some(0..=usize::MAX)
    }
}

impl QueueDevice<Compression> for ZipDevice {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        Ok(Box::new(self.open_queue(lane)?))
    }
}
