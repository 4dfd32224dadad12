//! Why a device cannot be used, and what to do about it.

use std::{fmt, io};

use super::{Description, System};
use crate::{Error, ErrorKind};

/// The reason why a program cannot use a device. It displays as `NAME: cause; remedy`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    name: String,
    kind: ObstacleKind,
    cause: String,
    remedy: String,
}

/// The classes of [`Obstacle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ObstacleKind {
    /// The kernel has no uacce, or has not loaded it.
    NoUacce,
    /// The engine's kernel driver is not loaded.
    DriverNotLoaded,
    /// The driver was loaded with `uacce_mode=0`.
    KernelOnly,
    /// The driver may offer devices to programs, but offers none.
    NotRegistered,
    /// The device does not take virtual addresses.
    NoSva,
    /// The kernel has taken the device out of service.
    Isolated,
    /// The device lacks a doorbell or a ring region.
    MissingRegion,
    /// Every queue is taken.
    NoFreeQueue,
    /// This user may not open the node.
    NoPermission,
    /// The node is missing.
    NoNode,
    /// The device is stopped, or a device cgroup forbids it.
    Stopped,
    /// The device is gone.
    Removed,
    /// The process or the system is out of file descriptors.
    NoDescriptor,
    /// Opening failed in some other way.
    OpenFailed,
}

/// Checks the attributes of `device` for a reason why it cannot be used. It opens no queue.
///
/// Isolation and a lack of free queues can be temporary, so the attributes are read again from
/// `system` before either is reported.
pub fn diagnose(system: &dyn System, device: &Description) -> Option<Obstacle> {
    let mut kind = check_attributes(device)?;
    if matches!(kind, ObstacleKind::Isolated | ObstacleKind::NoFreeQueue)
        && let Some(now) = system.devices().iter().flatten().find(|now| now.name == device.name)
    {
        kind = check_attributes(now)?;
    }
    Some(Obstacle::new(&device.name, kind))
}

fn check_attributes(device: &Description) -> Option<ObstacleKind> {
    if !device.has_sva() {
        Some(ObstacleKind::NoSva)
    } else if device.mmio_size == 0 || device.dus_size == 0 {
        Some(ObstacleKind::MissingRegion)
    } else if device.is_isolated {
        Some(ObstacleKind::Isolated)
    } else if device.free_queues == Some(0) {
        Some(ObstacleKind::NoFreeQueue)
    } else {
        None
    }
}

impl Obstacle {
    pub(super) fn new(name: &str, kind: ObstacleKind) -> Self {
        let name = name.escape_debug().to_string();
        let driver = name.rsplit_once('-').map_or(&*name, |(driver, _)| driver);
        let (cause, remedy) = kind.cause_and_remedy();
        let fill = |text: &str| text.replace("{name}", &name).replace("{driver}", driver);
        Self { kind, cause: fill(cause), remedy: fill(remedy), name }
    }

    /// Explains why [`System::open`] failed.
    pub fn from_open_error(device: &Description, error: &io::Error) -> Self {
        let kind = match error.raw_os_error() {
            Some(libc::EACCES) => ObstacleKind::NoPermission,
            Some(libc::ENOENT) => ObstacleKind::NoNode,
            Some(libc::EBUSY) => ObstacleKind::NoFreeQueue,
            Some(libc::EPERM) => ObstacleKind::Stopped,
            Some(libc::ENXIO | libc::ENODEV) => ObstacleKind::Removed,
            Some(libc::EMFILE | libc::ENFILE) => ObstacleKind::NoDescriptor,
            _ => ObstacleKind::OpenFailed,
        };
        let mut obstacle = Self::new(&device.name, kind);
        if kind == ObstacleKind::OpenFailed {
            obstacle.cause = format!("{}: {error}", obstacle.cause);
        }
        obstacle
    }

    /// Its class.
    pub fn kind(&self) -> ObstacleKind {
        self.kind
    }

    /// Whether the device is sound, and only has no free queue now. A driver should still offer it.
    pub fn is_busy(&self) -> bool {
        self.kind == ObstacleKind::NoFreeQueue
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What would put it right.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl ObstacleKind {
    /// The cause and the remedy.
    fn cause_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::NoUacce => (
                "the kernel has no uacce (/sys/class/uacce is missing)",
                "on a machine with the accelerator, boot a kernel with CONFIG_UACCE and run \
                 `modprobe {driver} uacce_mode=1`",
            ),
            Self::DriverNotLoaded => (
                "the {driver} module is not loaded",
                "on a machine with the accelerator, run `modprobe {driver} uacce_mode=1`",
            ),
            Self::KernelOnly => (
                "the module was loaded with uacce_mode=0, which keeps its devices for the kernel",
                "reload it with `modprobe -r {driver} && modprobe {driver} uacce_mode=1`",
            ),
            Self::NotRegistered => (
                "the module is loaded but has registered no device with uacce",
                "check that lspci lists the accelerator, that the SMMU is on with SVA and that \
                 uacce_mode=1 is set, and read dmesg",
            ),
            Self::NoSva => (
                "no SVA (shared virtual addressing), so the device cannot reach a program's memory",
                "turn the SMMU on in the firmware, boot a kernel with CONFIG_ARM_SMMU_V3_SVA and \
                 load {driver} with uacce_mode=1",
            ),
            Self::Isolated => (
                "the kernel has isolated the device after repeated hardware errors",
                "read dmesg for the errors, and reload {driver} once they are dealt with",
            ),
            Self::MissingRegion => (
                "the device lacks a doorbell or ring region (region_mmio_size, region_dus_size)",
                "use a kernel whose {driver} driver offers both",
            ),
            Self::NoFreeQueue => (
                "no free queue, the device is busy",
                "end a program that holds some (`fuser /dev/{name}`), or load {driver} with a \
                 larger pf_q_num",
            ),
            Self::NoPermission => (
                "permission denied on /dev/{name}, which has mode 0600 by default",
                "add the udev rule `SUBSYSTEM==\"uacce\", GROUP=\"uacce\", MODE=\"0660\"` and join \
                 that group",
            ),
            Self::NoNode => (
                "sysfs lists the device but /dev/{name} is missing",
                "in a container, pass it in with `--device /dev/{name}`, and elsewhere check that \
                 /dev is a devtmpfs",
            ),
            Self::Stopped => (
                "the device is stopped, as during a reset, or a device cgroup forbids it",
                "try again and read dmesg, or in a container allow it with `--device /dev/{name}`",
            ),
            Self::Removed => (
                "the device has been removed, or /dev/{name} is stale",
                "read dmesg, load or bind {driver} again, and restart containers that use it",
            ),
            Self::NoDescriptor => {
                ("too many open files", "raise the limit with `ulimit -n`, or open fewer queues")
            }
            Self::OpenFailed => ("cannot open a queue", "read dmesg for the kernel's reason"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.name, self.cause, self.remedy)
    }
}

impl std::error::Error for Obstacle {}

impl From<Obstacle> for Error {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle.kind {
            ObstacleKind::NoFreeQueue => Self::no_free_queue(obstacle.to_string()),
            _ => Self::with_message(ErrorKind::Unavailable, obstacle.to_string()),
        }
    }
}
