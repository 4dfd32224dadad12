//! One open queue with its two mappings.
#![allow(unsafe_code)]

use std::{
    fmt, io,
    os::fd::{AsFd, BorrowedFd},
};

use super::{Description, Mapping, Obstacle, QueueFile, Region, System, diagnose};
use crate::{Error, ErrorKind, Result};

const START_QUEUE: u32 = 0x5700;
const PUT_QUEUE: u32 = 0x5701;

/// A queue, opened and mapped. Dropping it stops the queue, unmaps it and closes it, in that order.
pub struct MappedQueue {
    mmio: Box<dyn Mapping>,
    dus: Box<dyn Mapping>,
    file: Box<dyn QueueFile>,
    /// The process that started it. A forked child must not stop its parent's queue.
    started_by: Option<crate::ForkCheck>,
}

impl MappedQueue {
    /// Opens a queue of `device` and maps both regions. An [`Obstacle`] becomes the error.
    pub fn open(system: &dyn System, device: &Description) -> Result<Self> {
        if let Some(obstacle) = diagnose(system, device) {
            return Err(obstacle.into());
        }
        let failed = |action: &'static str| {
            move |error| {
                Error::from_io(ErrorKind::Unavailable, format!("{}: {action}", device.name), error)
            }
        };
        let mut file =
            system.open(device).map_err(|error| Obstacle::from_open_error(device, &error))?;
        let dus = file.map(Region::Dus, device.dus_size).map_err(failed("cannot map the rings"))?;
        let mmio =
            file.map(Region::Mmio, device.mmio_size).map_err(failed("cannot map the doorbell"))?;
        Ok(Self { mmio, dus, file, started_by: None })
    }

    /// Sends one of the driver's own ioctls.
    ///
    /// # Safety
    /// `argument` must be what `command` expects.
    pub unsafe fn ioctl(&mut self, command: u32, argument: &mut [u8]) -> io::Result<()> {
        // SAFETY: our caller's promise.
        unsafe { self.file.ioctl(command, argument) }
    }

    /// Starts the queue.
    pub fn start(&mut self) -> io::Result<()> {
        // SAFETY: the command takes no argument.
        unsafe { self.file.ioctl(START_QUEUE, &mut [])? };
        self.started_by = Some(crate::ForkCheck::new());
        Ok(())
    }

    /// Asks the kernel to drain and stop the queue. Success does not prove that the device has let
    /// go of any memory: the kernel only logs a drain that failed.
    pub fn stop(&mut self) -> io::Result<()> {
        if self.started_by.take().is_none_or(crate::ForkCheck::is_forked_child) {
            return Ok(());
        }
        // SAFETY: the command takes no argument.
        unsafe { self.file.ioctl(PUT_QUEUE, &mut []) }
    }

    /// The doorbell registers.
    #[inline]
    pub fn mmio(&mut self) -> &mut dyn Mapping {
        &mut *self.mmio
    }

    /// The rings.
    #[inline]
    pub fn dus(&mut self) -> &mut dyn Mapping {
        &mut *self.dus
    }
}

impl AsFd for MappedQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for MappedQueue {
    fn drop(&mut self) {
        // Stopping fails on a removed device, but closing the file frees the queue in any case.
        let _ = self.stop();
    }
}

impl fmt::Debug for MappedQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MappedQueue").field(&self.as_fd()).finish()
    }
}
