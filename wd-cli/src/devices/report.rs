//! The facts that `wd devices` prints. Field names are the JSON's keys.

use serde::Serialize;
use wd_core::{
    Error, Topology,
    uacce::{Description, Kernel, Obstacle, System, diagnose},
};

use super::plugins::Plugins;

/// The one kernel driver whose devices wd can drive.
pub const ZIP: &str = "hisi_zip";

#[derive(Debug, Serialize)]
pub struct Report {
    pub cpu: Cpu,
    pub nodes: Vec<Node>,
    pub devices: Vec<Device>,
    /// Why no ZIP device is listed, if none is.
    pub absence: Option<Advice>,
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
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub cause: String,
    pub remedy: String,
}

impl Report {
    pub fn gather(threads: usize, topology: &Topology, kernel: &Kernel) -> Self {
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
        let devices = devices(kernel);
        let has_zip = devices.iter().any(|device| device.name.starts_with(ZIP));
        let absence = (!has_zip).then(|| kernel.absence().into());
        let plugins = Plugins::default();
        Self { cpu: Cpu { threads }, nodes: nodes.collect(), devices, absence, plugins }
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
        let (cause, remedy) =
            check_usable(system, &device).err().map(|advice| (advice.cause, advice.remedy)).unzip();
        Self {
            name: device.name,
            node: device.node,
            api: Some(device.api),
            algorithms: device.algorithms,
            free_queues: device.free_queues,
            usable: cause.is_none(),
            cause,
            remedy,
        }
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
        return Err(Advice {
            cause: format!("wd has no driver for {}", device.driver()),
            remedy: "none is needed: wd leaves it to other software".into(),
        });
    }
    if let Some(obstacle) = diagnose(system, device) {
        return Err(obstacle.into());
    }
    wd_driver_hisi::Zip::check(device).map_err(|error| Advice {
        cause: error.reason().into(),
        remedy: "none: wd cannot drive this kind of ZIP device".into(),
    })?;
    // Only opening shows what permissions, cgroups and security modules allow.
    system.open(device).map(drop).map_err(|error| Obstacle::from_open_error(device, &error).into())
}

impl From<Obstacle> for Advice {
    fn from(obstacle: Obstacle) -> Self {
        Self { cause: obstacle.cause().into(), remedy: obstacle.remedy().into() }
    }
}
