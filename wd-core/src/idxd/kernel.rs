//! The running kernel as a [`System`].

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

#[cfg(target_arch = "x86_64")]
use super::portal::Portal;
use super::{Descriptor, QueueFile, System};
use crate::{sysfs_root, uacce::read_attribute};

/// The idxd devices of the running kernel.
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
}

impl Default for Kernel {
    fn default() -> Self {
        Self::new()
    }
}

impl System for Kernel {
    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.sysfs.join(directory))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read(&self, attribute: &str) -> io::Result<String> {
        read_attribute(&self.sysfs.join(attribute))
    }

    fn open(&self, node: &str) -> io::Result<Box<dyn QueueFile>> {
        let file = File::options().read(true).write(true).open(self.dev.join(node))?;
        Ok(Box::new(KernelFile { portal: None, file }))
    }

    fn is_simulated(&self) -> bool {
        false
    }
}

struct KernelFile {
    portal: Option<Portal>,
    file: File,
}

const UNMAPPED: &str = "the caller has mapped the portal";

impl QueueFile for KernelFile {
    fn map_portal(&mut self) -> io::Result<()> {
        self.portal = Some(Portal::map(&self.file)?);
        Ok(())
    }

    unsafe fn enqcmd(&mut self, descriptor: &Descriptor) -> bool {
        // SAFETY: our caller's promise.
        unsafe { self.portal.as_mut().expect(UNMAPPED).enqcmd(descriptor) }
    }

    unsafe fn movdir64b(&mut self, descriptor: &Descriptor) {
        // SAFETY: our caller's promise.
        unsafe { self.portal.as_mut().expect(UNMAPPED).movdir64b(descriptor) }
    }

    unsafe fn write(&mut self, descriptors: &[Descriptor]) -> io::Result<usize> {
        // The kernel submits with the same weakly ordered instructions, and a system call is no fence.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a fence touches no memory.
        unsafe {
            std::arch::asm!("sfence", options(nostack, preserves_flags))
        };
        Ok(self.file.write(bytemuck::cast_slice(descriptors))? / size_of::<Descriptor>())
    }
}

/// Only x86-64 has the instructions that reach a portal.
#[cfg(not(target_arch = "x86_64"))]
enum Portal {}

#[cfg(not(target_arch = "x86_64"))]
impl Portal {
    fn map(_: &File) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    unsafe fn enqcmd(&mut self, _: &Descriptor) -> bool {
        match *self {}
    }

    unsafe fn movdir64b(&mut self, _: &Descriptor) {
        match *self {}
    }
}
