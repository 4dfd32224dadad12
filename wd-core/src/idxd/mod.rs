//! Work queues behind Linux's idxd, which drives Intel's DSA and IAA.
//!
//! A driver reaches all of it through [`System`], so that it runs unchanged on a model.
#![allow(unsafe_code)]

mod kernel;
#[cfg(target_arch = "x86_64")]
mod portal;

use std::{fmt::Debug, io};

use bytemuck::{Pod, Zeroable};
pub use kernel::Kernel;

/// The 64 bytes that describe one piece of work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Descriptor(pub [u64; 8]);

/// Where idxd devices come from: the kernel, or a model.
pub trait System: Debug + Send + Sync + 'static {
    /// The names in a directory of sysfs, such as `bus/dsa/devices`.
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;

    /// An attribute of sysfs, without the white space around it.
    fn read(&self, attribute: &str) -> io::Result<String>;

    /// Opens a work queue's node under `/dev`, such as `dsa/wq0.0`.
    fn open(&self, node: &str) -> io::Result<Box<dyn QueueFile>>;

    /// Whether the devices are models.
    fn is_simulated(&self) -> bool;
}

/// An open work queue. Dropping it closes it, which may wait for the device.
///
/// The device acts on each descriptor that it is given. So the caller of an `unsafe` method must keep
/// all the memory that a descriptor names for the device, until its completion record is written.
pub trait QueueFile: Send {
    /// Maps the portal. Most kernels refuse with `EPERM` unless the caller has `CAP_SYS_RAWIO`.
    fn map_portal(&mut self) -> io::Result<()>;

    /// Offers a descriptor to a shared queue's portal. Returns `false` if the queue is full.
    ///
    /// # Safety
    /// See the trait. This process must have mapped the portal.
    unsafe fn enqcmd(&mut self, descriptor: &Descriptor) -> bool;

    /// Writes a descriptor to a dedicated queue's portal. A full queue drops it without a word.
    ///
    /// # Safety
    /// See the trait. This process must have mapped the portal.
    unsafe fn movdir64b(&mut self, descriptor: &Descriptor);

    /// Has the kernel submit descriptors, and returns how many it took. A full shared queue gives
    /// [`WouldBlock`](io::ErrorKind::WouldBlock).
    ///
    /// # Safety
    /// See the trait.
    unsafe fn write(&mut self, descriptors: &[Descriptor]) -> io::Result<usize>;
}
