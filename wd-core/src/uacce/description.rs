//! What sysfs says about a device.

/// One entry of `/sys/class/uacce`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Such as `hisi_zip-2`. Its node is `/dev/` and this.
    pub name: String,
    /// The queue interface, such as `hisi_qm_v3`. It does not name the engine behind it.
    pub api: String,
    /// Bit 0 is SVA; the others differ between kernels.
    pub flags: u32,
    /// What the engine offers, such as `gzip`.
    pub algorithms: Vec<String>,
    /// Free queues when it was read, if the driver counts them.
    pub free_queues: Option<u32>,
    /// The size of the doorbell region.
    pub mmio_size: usize,
    /// The size of the ring region.
    pub dus_size: usize,
    /// Whether the kernel has taken it out of service.
    pub is_isolated: bool,
    /// Its NUMA node, if known.
    pub node: Option<u32>,
    /// The errors per hour at which the kernel isolates it, where that can be set. 0 means never.
    pub isolate_strategy: Option<u32>,
    /// The load of each unit, such as `COMPRESS`, on kernels that report it.
    pub usage: Vec<(String, u32)>,
}

impl Description {
    /// The kernel driver: the name without its number.
    pub fn driver(&self) -> &str {
        driver_of(&self.name)
    }

    /// The number in [`api`](Self::api): 2 for `hisi_qm_v2`, and for `hisi_qm_v2_noiommu`.
    pub fn api_version(&self) -> Option<u32> {
        self.api
            .split("_v")
            .skip(1)
            .find_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
    }

    /// Whether the device takes this process's virtual addresses.
    pub fn has_sva(&self) -> bool {
        self.flags & 1 == 1
    }

    /// Whether it lists `algorithm`.
    pub fn offers(&self, algorithm: &str) -> bool {
        self.algorithms.iter().any(|offered| offered == algorithm)
    }
}

/// The kernel driver of the device with this name: `hisi_zip` for `hisi_zip-0`.
pub fn driver_of(device: &str) -> &str {
    device.rsplit_once('-').map_or(device, |(driver, _)| driver)
}
