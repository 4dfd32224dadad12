//! The running kernel as a [`System`].

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use super::{
    Description, Obstacle, ObstacleKind, QueueFile, System, discovery, file::KernelFile,
    root::sysfs_root,
};
use crate::Result;

/// The devices of the running kernel.
///
/// Its first mapping installs a SIGBUS handler, so that removing a device does not end the
/// process. The mapping then reads as zeros, and [`refresh`](super::Mapping::refresh) fails. A
/// removal can fall between `refresh` and a read: call it again before trusting what was read.
///
/// ```
/// use wd_core::uacce::{Kernel, System, diagnose};
///
/// let kernel = Kernel::new();
/// for device in kernel.devices().into_iter().flatten() {
///     match diagnose(&kernel, &device) {
///         Some(obstacle) => println!("{obstacle}"),
///         None => println!("{} offers {:?}", device.name, device.algorithms),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Kernel {
    sysfs: PathBuf,
    dev: PathBuf,
}

impl Kernel {
    /// Looks under [`sysfs_root`] and `/dev`. It reads nothing yet.
    pub fn new() -> Self {
        Self { sysfs: sysfs_root(), dev: "/dev".into() }
    }

    /// Replaces `/sys`.
    pub fn with_sysfs_root(self, root: impl AsRef<Path>) -> Self {
        Self { sysfs: root.as_ref().into(), ..self }
    }

    /// Replaces `/dev`.
    pub fn with_dev_root(self, root: impl AsRef<Path>) -> Self {
        Self { dev: root.as_ref().into(), ..self }
    }

    /// Why no `hisi_zip` device is listed. Ask only when none is.
    pub fn absence(&self) -> Obstacle {
        let module = self.sysfs.join("module/hisi_zip");
        let mode = discovery::read_attribute(&module.join("parameters/uacce_mode"));
        let kind = if !self.class().is_dir() {
            ObstacleKind::NoUacce
        } else if !module.is_dir() {
            ObstacleKind::DriverNotLoaded
        } else if mode.is_ok_and(|mode| mode == "0") {
            ObstacleKind::KernelOnly
        } else {
            ObstacleKind::NotRegistered
        };
        Obstacle::new("hisi_zip", kind)
    }

    fn class(&self) -> PathBuf {
        self.sysfs.join("class/uacce")
    }
}

impl Default for Kernel {
    fn default() -> Self {
        Self::new()
    }
}

impl System for Kernel {
    fn devices(&self) -> Vec<Result<Description>> {
        discovery::devices(&self.class())
    }

    fn open(&self, device: &Description) -> io::Result<Box<dyn QueueFile>> {
        // The standard library adds O_CLOEXEC.
        let file = File::options().read(true).write(true).open(self.dev.join(&device.name))?;
        Ok(Box::new(KernelFile(file)))
    }

    fn is_simulated(&self) -> bool {
        false
    }
}
