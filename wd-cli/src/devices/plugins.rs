//! The plugins' devices, as an engine finds them. Field names are the JSON's keys.

use serde::Serialize;
use wd_comp::{Codec, Engine, Format};
use wd_core::driver::{DeviceClass, DeviceInfo};

use crate::problem::Result;

#[derive(Debug, Default, Serialize)]
pub struct Plugins {
    pub devices: Vec<PluginDevice>,
    pub unusable: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct PluginDevice {
    pub driver: &'static str,
    pub name: String,
    pub class: &'static str,
    pub node: Option<u32>,
    pub rank: i32,
    pub simulated: bool,
}

impl Plugins {
    /// `engine` has the CPU driver beside its plugins, and no other.
    pub fn load(engine: &Engine) -> Result<Self> {
        let _loaded = Codec::builder(Format::Gzip).engine(engine).build()?;
        let stats = engine.stats();
        let mut devices = Vec::new();
        // Only the CPU driver has a negative rank. A device has several contexts.
        for context in stats.contexts.into_iter().filter(|context| context.device.rank >= 0) {
            let device = context.device.into();
            if context.is_up && !devices.contains(&device) {
                devices.push(device);
            }
        }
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
        Self { driver, name, class, node, rank, simulated }
    }
}
