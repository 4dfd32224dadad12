//! Which devices there are, and their state.

use std::ffi::{c_char, c_int};

use wd_comp::Preference;
use wd_core::{
    sysfs_root,
    uacce::{Description, Kernel, System, diagnose},
};

use super::abi::{Device, SVA, Text, int_or_error, pointer, text};
use crate::{
    TOPOLOGY,
    boundary::{Code, Result, start_logging},
    settings,
};

pub(super) const ALGORITHMS: [&str; 3] = ["zlib", "gzip", "deflate"];

/// The CPU engine's interface and driver name.
const CPU: &str = "wd_cpu";
/// The number of free contexts reported for the CPU, and for a driver that does not count its
/// queues.
const DEFAULT_FREE_CONTEXTS: c_int = 1024;

/// The usable accelerators that offer `algorithm`, or else the CPU, once for each node.
pub(super) fn devices_for(algorithm: &str) -> Vec<Device> {
    start_logging();
    // A bad value is left for the init call to refuse.
    let engine = settings::engine().unwrap_or(None);
    let mut devices =
        if engine == Some(Preference::CpuOnly) { Vec::new() } else { accelerators_for(algorithm) };
    if devices.is_empty()
        && engine != Some(Preference::RequireHardware)
        && ALGORITHMS.contains(&algorithm)
    {
        devices.extend(TOPOLOGY.nodes().iter().map(|node| Device::cpu(node.id)));
    }
    devices
}

fn accelerators_for(algorithm: &str) -> Vec<Device> {
    let kernel = Kernel::new();
    let found = kernel.devices().into_iter();
    found
        .filter_map(|device| device.inspect_err(|error| log::warn!("{error}")).ok())
        .filter(|device| device.offers(algorithm))
        .filter(|device| diagnose(&kernel, device).inspect(|why| log::warn!("{why}")).is_none())
        .map(|device| Device::accelerator(&device))
        .collect()
}

/// The nearest device with a free context. Of equally near ones, that with the most.
pub(super) fn nearest_for(algorithm: &str) -> Option<Device> {
    let ranked = devices_for(algorithm).into_iter().filter_map(|device| {
        let free = device.free_contexts().ok().filter(|&free| free > 0)?;
        Some(((distance_to(device.node), -free), device))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, device)| device)
}

pub(super) fn distance_to(node: c_int) -> u32 {
    TOPOLOGY.distance(TOPOLOGY.current_node(), node as u32)
}

/// The nodes on which a compression device is listed, in order.
pub(crate) fn nodes_with_devices() -> Vec<u32> {
    let mut nodes: Vec<_> = devices_for("zlib").iter().map(|device| device.node as u32).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

impl Device {
    fn cpu(node: u32) -> Self {
        let name = Text::new(&format!("{CPU}-{node}"));
        Self {
            flags: SVA,
            node: node as c_int,
            api: Text::new(CPU),
            algorithms: Text::new(&ALGORITHMS.join("\n")),
            root: name,
            path: name,
            region_sizes: [0; 3],
        }
    }

    fn accelerator(device: &Description) -> Self {
        let root = sysfs_root().join("class/uacce").join(&device.name);
        Self {
            flags: device.flags as c_int,
            node: device.node.unwrap_or(0) as c_int,
            api: Text::new(&device.api),
            algorithms: Text::new(&device.algorithms.join("\n")),
            root: Text::new(&root.to_string_lossy()),
            path: Text::new(&format!("/dev/{}", device.name)),
            region_sizes: [device.mmio_size as _, device.dus_size as _, 0],
        }
    }

    pub(super) fn name(&self) -> &str {
        last_component(self.path.as_str())
    }

    /// What sysfs says now, or `None` for the CPU.
    pub(super) fn describe(&self) -> Result<Option<Description>> {
        if self.root.as_str().is_empty() {
            return Err(Code::EINVAL);
        }
        if self.api.as_str() == CPU {
            return Ok(None);
        }
        let mut present = Kernel::new().devices().into_iter().flatten();
        present.find(|device| device.name == self.name()).map(Some).ok_or(Code::ENODEV)
    }

    pub(super) fn free_contexts(&self) -> Result<c_int> {
        let free = self.describe()?.and_then(|device| device.free_queues);
        Ok(free.map_or(DEFAULT_FREE_CONTEXTS, |free| free.try_into().unwrap_or(c_int::MAX)))
    }
}

fn last_component(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The driver and the number in a name such as `hisi_zip-2`.
pub(super) fn split_name(name: &str) -> Option<(&str, u32)> {
    let (driver, digits) = name.rsplit_once('-')?;
    Some((driver, digits.parse().ok().filter(|_| !digits.starts_with('+'))?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_get_accel_name(path: *const c_char, driver_only: c_int) -> *mut c_char {
    pointer(|| {
        // SAFETY: the header's contract.
        let path = unsafe { text(path) }.filter(|path| path.contains('-'))?;
        let name = Some(last_component(path)).filter(|name| !name.is_empty())?;
        let name = match driver_only {
            0 => name,
            1 => split_name(name).map_or(name, |(driver, _)| driver),
            _ => return None,
        };
        // SAFETY: it reads no more than the length.
        Some(unsafe { libc::strndup(name.as_ptr().cast(), name.len()) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_avail_ctx(device: Option<&Device>) -> c_int {
    int_or_error(|| device.ok_or(Code::EINVAL)?.free_contexts())
}

#[unsafe(no_mangle)]
extern "C" fn wd_is_isolate(device: Option<&Device>) -> c_int {
    int_or_error(|| {
        Ok(device.ok_or(Code::EINVAL)?.describe()?.is_some_and(|now| now.is_isolated).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_get_dev_usage(
    device: Option<&Device>,
    algorithm: *const c_char,
    direction: u8,
) -> c_int {
    int_or_error(|| {
        // SAFETY: the header's contract.
        let (device, algorithm) = device.zip(unsafe { text(algorithm) }).ok_or(Code::EINVAL)?;
        let unit = *["COMPRESS", "DECOMPRESS"].get(usize::from(direction)).ok_or(Code::EINVAL)?;
        let is_offered = device.algorithms.as_str().lines().any(|offered| offered == algorithm);
        if !is_offered || !ALGORITHMS.contains(&algorithm) {
            return Err(Code::EINVAL);
        }
        let usage = device.describe()?.map(|now| now.usage).unwrap_or_default();
        let load = usage.iter().find(|(name, _)| name == unit).ok_or(Code(libc::EACCES))?.1;
        Ok(load as c_int)
    })
}
