//! How a device describes itself.

/// What a device spends to do its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceClass {
    /// This process's CPU time.
    Cpu,
    /// An accelerator's time.
    Hardware,
}

/// A device's names, class and place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The driver's name, as completions and statistics show it.
    pub driver: &'static str,
    /// The device's own name.
    pub name: String,
    /// What it spends.
    pub class: DeviceClass,
    /// Its NUMA node, or `None` if it is equally near to all.
    pub node: Option<u32>,
    /// Whether it is a model and not the real thing.
    pub simulated: bool,
}

impl DeviceInfo {
    /// A real device on no particular node.
    pub fn new(driver: &'static str, name: impl Into<String>, class: DeviceClass) -> Self {
        Self { driver, name: name.into(), class, node: None, simulated: false }
    }
}
