//! The facts that `wd devices` prints. Field names are the JSON's keys.

use serde::Serialize;
use wd_core::{
    Error, Topology,
    uacce::{Description, Kernel, Obstacle, System, diagnose},
};

use super::{
    idxd::{self, WorkQueue},
    plugins::Plugins,
};

/// The one kernel driver whose uacce devices wd can drive.
pub const ZIP: &str = "hisi_zip";

#[derive(Debug, Serialize)]
pub struct Report {
    pub cpu: Cpu,
    pub nodes: Vec<Node>,
    pub devices: Vec<Device>,
    /// Why no ZIP device is listed, if none is.
    pub absence: Option<Advice>,
    /// The same for DSA and IAA.
    pub idxd_absence: Option<Advice>,
    pub plugins: Plugins,
}

#[derive(Debug, Serialize)]
pub struct Cpu {
    pub threads: usize,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub id: u32,
    pub cpus: Vec<u32>,
    pub has_memory: bool,
    /// To each node, in the order of the list.
    pub distances: Vec<u32>,
}

#[derive(Debug, Default, Serialize)]
pub struct Device {
    pub name: String,
    pub node: Option<u32>,
    pub api: Option<String>,
    pub algorithms: Vec<String>,
    pub free_queues: Option<u32>,
    pub usable: bool,
    pub cause: Option<String>,
    pub remedy: Option<String>,
    /// Those that the remedy speaks of.
    pub commands: Vec<String>,
    pub work_queues: Vec<WorkQueue>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Advice {
    pub cause: String,
    pub remedy: String,
    pub commands: Vec<String>,
}

impl Advice {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), commands: Vec::new() }
    }
}

impl Report {
    pub fn gather(
        threads: usize,
        topology: &Topology,
        kernel: &Kernel,
        idxd: &dyn wd_core::idxd::System,
    ) -> Self {
        let nodes = topology.nodes().iter().map(|node| Node {
            id: node.id,
            cpus: node.cpus.clone(),
            has_memory: node.has_memory,
            distances: topology
                .nodes()
                .iter()
                .map(|to| topology.distance(node.id, to.id))
                .collect(),
        });
        let (mut devices, intel) = (devices(kernel), idxd::devices(idxd));
        let has_zip = devices.iter().any(|device| device.name.starts_with(ZIP));
        let absence = (!has_zip).then(|| kernel.absence().into());
        let idxd_absence = intel.is_empty().then(|| idxd::absence(idxd)).flatten();
        devices.extend(intel);
        let plugins = Plugins::default();
        Self {
            cpu: Cpu { threads },
            nodes: nodes.collect(),
            devices,
            absence,
            idxd_absence,
            plugins,
        }
    }

    /// A uacce device that a plugin drives is usable, even if wd's own drivers reject it.
    pub fn with_plugins(mut self, plugins: Plugins) -> Self {
        for device in self.devices.iter_mut().filter(|device| plugins.drives(&device.name)) {
            (device.usable, device.cause, device.remedy) = (true, None, None);
        }
        Self { plugins, ..self }
    }
}

pub fn devices(system: &dyn System) -> Vec<Device> {
    let describe = |found| match found {
        Ok(device) => Device::examine(system, device),
        Err(error) => Device::unreadable(&error),
    };
    system.devices().into_iter().map(describe).collect()
}

impl Device {
    fn examine(system: &dyn System, device: Description) -> Self {
        let checked = check_usable(system, &device);
        let listed = Self {
            name: device.name,
            node: device.node,
            api: Some(device.api),
            algorithms: device.algorithms,
            free_queues: device.free_queues,
            usable: true,
            ..Self::default()
        };
        match checked {
            Ok(()) => listed,
            Err(advice) => listed.unusable(advice),
        }
    }

    pub fn unusable(self, Advice { cause, remedy, commands }: Advice) -> Self {
        Self { usable: false, cause: Some(cause), remedy: Some(remedy), commands, ..self }
    }

    pub fn advice(&self) -> Option<Advice> {
        let (cause, remedy) = self.cause.clone().zip(self.remedy.clone())?;
        Some(Advice { cause, remedy, commands: self.commands.clone() })
    }

    fn unreadable(error: &Error) -> Self {
        Self {
            name: error.subject().unwrap_or("uacce").into(),
            cause: Some(error.reason().into()),
            remedy: Some("look at its entry in /sys/class/uacce, and read dmesg".into()),
            ..Self::default()
        }
    }
}

fn check_usable(system: &dyn System, device: &Description) -> Result<(), Advice> {
    if device.driver() != ZIP {
        let cause = format!("wd has no driver for {}", device.driver());
        return Err(Advice::new(cause, "none is needed: wd leaves it to other software"));
    }
    if let Some(obstacle) = diagnose(system, device) {
        return Err(obstacle.into());
    }
    wd_driver_hisi::Zip::check(device).map_err(|error| {
        Advice::new(error.reason(), "none: wd cannot drive this kind of ZIP device")
    })?;
    // Only opening shows what permissions, cgroups and security modules allow.
    system.open(device).map(drop).map_err(|error| Obstacle::from_open_error(device, &error).into())
}

impl From<Obstacle> for Advice {
    fn from(obstacle: Obstacle) -> Self {
        Self::new(obstacle.cause(), obstacle.remedy())
    }
}
