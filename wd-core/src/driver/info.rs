//! How a device describes itself.

/// The resource that a device uses to do its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceClass {
    /// This process's CPU time.
    Cpu,
    /// An accelerator's time.
    Hardware,
    /// Another machine's or process's time. It lies beyond the farthest NUMA node.
    Remote,
}

/// A device's names, class and NUMA node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The driver's name, as completions and statistics show it.
    pub driver: &'static str,
    /// The device's own name.
    pub name: String,
    /// The resource that it uses.
    pub class: DeviceClass,
    /// Its NUMA node, or `None` if it is equally near to all.
    pub node: Option<u32>,
    /// Of the CPU devices that accept a request, only those of the highest rank get it, and the
    /// lowest takes over what they fail at. Of equally near hardware, higher ranks go first. The
    /// default is 0; wd's own CPU driver has -1.
    pub rank: i32,
    /// Whether it is a model and not the real thing.
    pub is_simulated: bool,
}

impl DeviceInfo {
    /// A real device on no particular node.
    pub fn new(driver: &'static str, name: impl Into<String>, class: DeviceClass) -> Self {
        Self { driver, name: name.into(), class, node: None, rank: 0, is_simulated: false }
    }
}
