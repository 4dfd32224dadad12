//! The plugins' devices, as an engine finds them. Field names are the JSON's keys.

use serde::Serialize;
use wd_comp::{Codec, Engine, Format};
use wd_copy::Copier;
use wd_core::driver::{DeviceClass, DeviceInfo};
use wd_sum::{Algorithm, Checksummer};

use crate::problem::Result;

#[derive(Debug, Default, Serialize)]
pub struct Plugins {
    pub devices: Vec<PluginDevice>,
    pub unusable: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PluginDevice {
    pub driver: &'static str,
    pub name: String,
    pub class: &'static str,
    pub node: Option<u32>,
    pub rank: i32,
    pub simulated: bool,
    /// The types of work that it has queues for.
    pub operations: Vec<&'static str>,
}

impl Plugins {
    /// `engine` has the CPU driver beside its plugins, and no other.
    pub fn load(engine: &Engine) -> Result<Self> {
        let _loaded = Codec::builder(Format::Gzip).engine(engine).build()?;
        // These fail if no plugin has the operation. A device's own trouble is in the statistics.
        let _ = Copier::builder().engine(engine).build();
        let _ = Checksummer::builder(Algorithm::Crc32).engine(engine).build();
        let stats = engine.stats();
        let mut found = Vec::<(DeviceInfo, Vec<_>)>::new();
        // Only the CPU driver has a negative rank. A device has several contexts.
        for context in stats.contexts.into_iter().filter(|it| it.device.rank >= 0 && it.is_up) {
            match found.iter_mut().find(|(device, _)| *device == context.device) {
                Some((_, known)) if known.contains(&context.operation) => {}
                Some((_, known)) => known.push(context.operation),
                None => found.push((context.device, vec![context.operation])),
            }
        }
        let describe = |(info, operations)| PluginDevice { operations, ..PluginDevice::from(info) };
        let devices = found.into_iter().map(describe).collect();
        let unusable = stats.unusable.iter().map(|problem| problem.cause().into()).collect();
        Ok(Self { devices, unusable })
    }

    pub fn drives(&self, name: &str) -> bool {
        self.devices.iter().any(|device| device.name == name)
    }
}

impl From<DeviceInfo> for PluginDevice {
    fn from(info: DeviceInfo) -> Self {
        let DeviceInfo { driver, name, class, node, rank, is_simulated: simulated, .. } = info;
        let class = if class == DeviceClass::Cpu { "cpu" } else { "hardware" };
        Self { driver, name, class, node, rank, simulated, operations: Vec::new() }
    }
}
