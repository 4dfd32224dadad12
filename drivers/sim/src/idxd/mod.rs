//! A model of Intel's DSA and IAA, and of the kernel's idxd driver in front of them.

mod descriptor;
mod device;
mod dsa;
mod engine;
mod fault;
mod file;
mod iaa;
mod model;
mod sysfs;

use std::{fmt, io, sync::Arc};

use device::{Device, RunningDevice};
pub use fault::{IdxdCounters, IdxdFault};
pub use model::IdxdModel;
use wd_core::{
    Error, ErrorKind, Result,
    idxd::{QueueFile, System},
};

use crate::violations::Violations;

/// A set of simulated DSA and IAA devices. Clones share them; two that were built apart share nothing.
///
/// Each device works on a thread of its own, and takes its descriptors in a random order. It faults on
/// pages that are really absent.
#[derive(Clone)]
pub struct IdxdSim {
    devices: Arc<[IdxdDevice]>,
    violations: Violations,
}

impl IdxdSim {
    /// Starts with no devices.
    pub fn builder() -> IdxdSimBuilder {
        IdxdSimBuilder::default()
    }

    /// Its devices, in the order in which they were added. That gives them their numbers: `dsa0`, `iax1`.
    pub fn devices(&self) -> &[IdxdDevice] {
        &self.devices
    }

    /// The rules of the interface that drivers have broken, oldest first, up to 10,000.
    pub fn violations(&self) -> Vec<String> {
        self.violations.lock().clone()
    }

    /// Every attribute of its sysfs, as a path below `/sys` and a text.
    pub fn attributes(&self) -> Vec<(String, String)> {
        let present = self.devices.iter().filter(|it| !it.0.device.is_removed());
        present.flat_map(|it| it.0.device.attributes.clone()).collect()
    }

    /// The nodes of its work queues, as paths below `/dev`.
    pub fn nodes(&self) -> Vec<String> {
        self.devices.iter().flat_map(|it| it.0.device.nodes()).collect()
    }
}

impl System for IdxdSim {
    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let name = |(path, _): (String, _)| {
            Some(path.strip_prefix(directory)?.strip_prefix('/')?.split('/').next()?.to_owned())
        };
        let mut names = Vec::from_iter(self.attributes().into_iter().filter_map(name));
        names.sort();
        names.dedup();
        if names.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(names) }
    }

    fn read(&self, attribute: &str) -> io::Result<String> {
        let mut present = self.devices.iter().map(|it| &it.0.device).filter(|it| !it.is_removed());
        present
            .find_map(|it| it.attributes.get(attribute).cloned())
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn open(&self, node: &str) -> io::Result<Box<dyn QueueFile>> {
        let queue_of = |it: &IdxdDevice| it.0.device.nodes().position(|name| name == node);
        let found = self.devices.iter().find_map(|it| Some((it, queue_of(it)?)));
        let (device, queue) = found.ok_or(io::Error::from_raw_os_error(libc::ENOENT))?;
        Ok(Box::new(file::File::open(device.0.clone(), queue)?))
    }

    fn is_simulated(&self) -> bool {
        true
    }
}

impl fmt::Debug for IdxdSim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdxdSim").field(&self.devices).finish()
    }
}

/// Collects the devices of an [`IdxdSim`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct IdxdSimBuilder {
    models: Vec<IdxdModel>,
}

impl IdxdSimBuilder {
    /// Adds a device.
    pub fn device(mut self, model: IdxdModel) -> Self {
        self.models.push(model);
        self
    }

    /// Makes the devices. It fails if a setting is out of range.
    pub fn build(self) -> Result<IdxdSim> {
        let violations = Violations::default();
        let make = |(number, model): (usize, IdxdModel)| {
            if let Some(problem) = model.validation_error() {
                let message = format!("simulated {}{number}: {problem}", model.kind.prefix());
                return Err(Error::with_message(ErrorKind::InvalidSetting, message));
            }
            let device = Device::new(number, model, violations.clone());
            Ok(IdxdDevice(Arc::new(RunningDevice::new(device))))
        };
        let devices = self.models.into_iter().enumerate().map(make).collect::<Result<_>>()?;
        Ok(IdxdSim { devices, violations })
    }
}

/// One device of an [`IdxdSim`].
#[derive(Clone)]
pub struct IdxdDevice(Arc<RunningDevice>);

impl IdxdDevice {
    /// Such as `dsa0` or `iax1`.
    pub fn name(&self) -> &str {
        &self.0.device.name
    }

    /// Makes `fault` happen now, or to the next descriptor that it can.
    pub fn inject(&self, fault: IdxdFault) {
        self.inject_after(0, fault);
    }

    /// Like [`inject`](Self::inject), once the device has run `descriptors` more.
    pub fn inject_after(&self, descriptors: u64, fault: IdxdFault) {
        self.0.device.schedule(descriptors, fault);
    }

    /// Ends a hang, a full queue and a removal. Faults that have not happened yet still will.
    pub fn heal(&self) {
        self.0.device.heal();
    }

    /// Heals it, and returns when it has done all that it holds, [late writes](IdxdFault::LateWrite) too.
    pub fn finish(&self) {
        self.0.device.finish();
    }

    /// What it has seen so far.
    pub fn counters(&self) -> IdxdCounters {
        self.0.device.state.lock().counters.clone()
    }
}

impl fmt::Debug for IdxdDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdxdDevice").field(&self.name()).field(&self.0.device.model).finish()
    }
}
