//! The simulated machine, and the handles by which a test steers it.

use std::{fmt, io, sync::Arc};

use wd_core::{
    Error, ErrorKind, Result,
    uacce::{Description, QueueFile, System},
};

use crate::{
    Counters, Fault, Model,
    device::Device,
    engine::EngineModel,
    qm::File,
    udma::ZipAndUdma,
    violations::Violations,
    worker::RunningDevice,
    zip::{Streams, Zip},
};

/// A set of simulated devices. Clones share them; two that were built apart share nothing.
#[derive(Clone)]
pub struct Sim {
    devices: Arc<[SimDevice]>,
    violations: Violations,
}

impl Sim {
    /// Starts with no devices.
    pub fn builder() -> SimBuilder {
        SimBuilder::default()
    }

    /// The device named `hisi_zip-{index}`. They are numbered in the order in which they were added.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn device(&self, index: usize) -> &SimDevice {
        let count = self.devices.len();
        assert!(index < count, "there is no device {index}: this Sim has {count}");
        &self.devices[index]
    }

    /// How many devices it was built with, removed ones included.
    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    /// The rules of the interface that drivers have broken, oldest first, up to 10,000.
    pub fn violations(&self) -> Vec<String> {
        self.violations.lock().clone()
    }
}

impl System for Sim {
    fn devices(&self) -> Vec<Result<Description>> {
        self.devices.iter().filter_map(|handle| handle.0.device.describe()).map(Ok).collect()
    }

    fn open(&self, device: &Description) -> io::Result<Box<dyn QueueFile>> {
        let found = self.devices.iter().find(|handle| handle.name() == device.name);
        let handle = found.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOENT))?;
        Ok(Box::new(File::open(handle.0.clone())?))
    }

    fn is_simulated(&self) -> bool {
        true
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sim").field(&self.devices).finish()
    }
}

/// Collects the devices of a [`Sim`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SimBuilder {
    models: Vec<Model>,
}

impl SimBuilder {
    /// Adds a device.
    pub fn device(mut self, model: Model) -> Self {
        self.models.push(model);
        self
    }

    /// Makes the devices. It fails if a setting is out of range.
    pub fn build(self) -> Result<Sim> {
        let violations = Violations::default();
        let streams = Arc::new(Streams::default());
        let make = |(index, model): (usize, Model)| {
            let name = format!("hisi_zip-{index}");
            if let Some(problem) = model.validation_error() {
                let message = format!("simulated {name}: {problem}");
                return Err(Error::with_message(ErrorKind::InvalidSetting, message));
            }
            let zip = Zip::new(&model, streams.clone());
            let engine: Box<dyn EngineModel> =
                if model.udma { Box::new(ZipAndUdma::new(&model, zip)) } else { Box::new(zip) };
            let device = Device::new(name, model, engine, violations.clone());
            Ok(SimDevice(Arc::new(RunningDevice::new(device))))
        };
        let devices = self.models.into_iter().enumerate().map(make).collect::<Result<_>>()?;
        Ok(Sim { devices, violations })
    }
}

/// One device of a [`Sim`].
#[derive(Clone)]
pub struct SimDevice(Arc<RunningDevice>);

impl SimDevice {
    /// Such as `hisi_zip-0`.
    pub fn name(&self) -> &str {
        &self.0.device.name
    }

    /// Makes `fault` happen now. A request that the device is working on finishes first.
    pub fn inject(&self, fault: Fault) {
        self.0.device.inject(fault);
    }

    /// Lets `descriptors` more complete, over all queues. `fault` happens when the device turns to
    /// the next one, so that one is in flight and meets it.
    pub fn inject_after(&self, descriptors: u64, fault: Fault) {
        self.0.device.schedule(descriptors, fault);
    }

    /// Ends a hang, busy opens, isolation and removal for new opens. Queues that a fault has
    /// stopped stay so, and faults that have not happened yet still will.
    pub fn heal(&self) {
        self.0.device.heal();
    }

    /// Makes the writes of a [`Fault::LateWrite`] now, on this thread, without waiting for them.
    pub fn flush_late_writes(&self) {
        self.0.device.late_writes.write_due(u64::MAX);
    }

    /// What it has seen so far.
    pub fn counters(&self) -> Counters {
        self.0.device.counters()
    }
}

impl fmt::Debug for SimDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimDevice").field(&self.name()).field(&self.0.device.model).finish()
    }
}
