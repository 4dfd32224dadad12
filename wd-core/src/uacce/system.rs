//! The interface between a driver and the kernel: list, open, ioctl, mmap.
#![allow(unsafe_code)]

use std::{fmt::Debug, io, os::fd::AsFd, ptr::NonNull};

use super::Description;
use crate::Result;

/// Where uacce devices come from: the kernel, or a model.
pub trait System: Debug + Send + Sync + 'static {
    /// Every device. One whose attributes cannot be read is an error that names it.
    fn devices(&self) -> Vec<Result<Description>>;

    /// Takes one queue of `device`, as `open` on its node does.
    fn open(&self, device: &Description) -> io::Result<Box<dyn QueueFile>>;

    /// Whether the devices are models.
    fn is_simulated(&self) -> bool;
}

/// A part of a queue that can be mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Region {
    /// The doorbell registers.
    Mmio = 0,
    /// The rings, which the device reads and writes.
    Dus = 1,
}

/// An open queue. Its descriptor can be polled. Dropping it closes it.
pub trait QueueFile: AsFd + Send {
    /// Sends an ioctl.
    ///
    /// # Safety
    /// `argument` must be what `command` expects.
    unsafe fn ioctl(&mut self, command: u32, argument: &mut [u8]) -> io::Result<()>;

    /// Maps `len` bytes of a region.
    fn map(&mut self, region: Region, len: usize) -> io::Result<Box<dyn Mapping>>;
}

/// A mapped region. Dropping it unmaps it.
///
/// # Safety
/// [`memory`](Self::memory) must be aligned to 64 bytes, and stay the same and valid for volatile
/// reads and writes until the mapping is dropped.
pub unsafe trait Mapping: Send {
    /// The mapped bytes. The device may change them at any time, so never make a reference.
    fn memory(&self) -> NonNull<[u8]>;

    /// Stores `value` to a register in one 64-bit write, after all earlier reads and writes.
    ///
    /// # Safety
    /// The device acts on it: whatever memory that makes it touch must be the device's to touch.
    ///
    /// # Panics
    /// If `offset` is not an aligned place within the mapping.
    unsafe fn write_register(&mut self, offset: usize, value: u64);

    /// Call it on the ring region before each access. It fails once the device has been removed,
    /// and lets a model that has no thread complete the requests that are due.
    fn refresh(&mut self) -> io::Result<()>;
}

/// Ordering between the CPU and a device. The language's own fences order only CPUs.
pub mod barrier {
    /// Earlier reads and writes reach the device before later ones.
    #[inline(always)]
    pub fn full() {
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier changes no state.
        unsafe {
            std::arch::asm!("dsb sy", options(nostack, preserves_flags));
        }
        // x86 keeps stores to coherent and to uncached memory in order.
        #[cfg(target_arch = "x86_64")]
        std::sync::atomic::fence(std::sync::atomic::Ordering::AcqRel);
        #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    /// Earlier reads of what the device wrote happen before later reads and writes.
    #[inline(always)]
    pub fn read() {
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier changes no state.
        unsafe {
            std::arch::asm!("dsb ld", options(nostack, preserves_flags));
        }
        #[cfg(not(target_arch = "aarch64"))]
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    }
}
