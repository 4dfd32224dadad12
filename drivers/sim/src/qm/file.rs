//! What the kernel shows of a queue: a file with ioctls, and two mappings.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use wd_core::uacce::{Mapping, QueueFile, Region};

use super::{
    DOORBELL_OFFSET, Queue, mmio_size,
    rings::{Pages, SQE_SIZE},
};
use crate::{dma::page_size, violations::rule, worker::RunningDevice};

const START_QUEUE: u32 = 0x5700;
const PUT_QUEUE: u32 = 0x5701;
const SET_QP_CTX: u32 = 0xc004_480a;
const SET_QP_INFO: u32 = 0xc010_480b;

fn fail_with<T>(errno: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(errno))
}

/// The file and its mappings share this. The queue is free again when the last of them goes.
struct QueueOwner {
    queue: Arc<Queue>,
    running_device: Arc<RunningDevice>,
    mapped: [AtomicBool; 2],
}

impl Drop for QueueOwner {
    fn drop(&mut self) {
        // A forked child has no thread that could drain its parent's queue.
        if !self.queue.fork.is_forked_child() {
            self.queue.stop(&self.running_device.device);
            self.running_device.device.release(&self.queue);
        }
    }
}

pub(crate) struct File(Arc<QueueOwner>);

impl File {
    pub fn open(running_device: Arc<RunningDevice>) -> io::Result<Self> {
        let queue = running_device.device.open()?;
        Ok(Self(Arc::new(QueueOwner { queue, running_device, mapped: Default::default() })))
    }

    fn start(&self) -> io::Result<()> {
        let QueueOwner { queue, running_device, .. } = &*self.0;
        let model = &running_device.device.model;
        if !rule!(queue.reporter, model.sva, "queue started on a device without SVA") {
            return fail_with(libc::EINVAL);
        }
        let worker = if model.null { None } else { Some(running_device.thread()?) };
        if queue.start(worker) { Ok(()) } else { fail_with(libc::EINVAL) }
    }

    fn set_type(&self, argument: &mut [u8]) -> io::Result<()> {
        let Some(argument) = argument.first_chunk_mut::<4>() else {
            return fail_with(libc::EFAULT);
        };
        let queue_type = u16::from_ne_bytes([argument[2], argument[3]]);
        if !self.0.running_device.device.engine.has_queue_type(queue_type) {
            return fail_with(libc::EINVAL);
        }
        self.0.queue.set_type(queue_type);
        argument[..2].copy_from_slice(&(self.0.queue.id as u16).to_ne_bytes());
        Ok(())
    }

    fn get_queue_info(&self, argument: &mut [u8]) -> io::Result<()> {
        let Some(argument) = argument.first_chunk_mut::<16>() else {
            return fail_with(libc::EFAULT);
        };
        let depth = (self.0.queue.rings.depth as u16).to_ne_bytes();
        argument[..4].copy_from_slice(&(SQE_SIZE as u32).to_ne_bytes());
        argument[4..6].copy_from_slice(&depth);
        argument[6..8].copy_from_slice(&depth);
        Ok(())
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.queue.interrupt.as_fd()
    }
}

impl QueueFile for File {
    unsafe fn ioctl(&mut self, command: u32, argument: &mut [u8]) -> io::Result<()> {
        let device = &self.0.running_device.device;
        self.0.queue.check_present()?;
        match command {
            START_QUEUE => self.start(),
            PUT_QUEUE => {
                self.0.queue.stop(device);
                Ok(())
            }
            SET_QP_CTX => self.set_type(argument),
            SET_QP_INFO if !device.model.old_kernel => self.get_queue_info(argument),
            _ => fail_with(libc::EINVAL),
        }
    }

    fn map(&mut self, region: Region, len: usize) -> io::Result<Box<dyn Mapping>> {
        let queue = &self.0.queue;
        queue.check_present()?;
        let Some(mapped) = self.0.mapped.get(region as usize) else {
            return fail_with(libc::EINVAL);
        };
        if mapped.load(Ordering::Acquire) {
            return fail_with(libc::EEXIST);
        }
        let len = len.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX);
        let registers = match region {
            Region::Dus if len == queue.rings.pages.memory().len() => None,
            Region::Mmio
                if len <= mmio_size()
                    && rule!(queue.reporter, len > DOORBELL_OFFSET, "MMIO misses the doorbell") =>
            {
                Some(Pages::new(len)?)
            }
            _ => return fail_with(libc::EINVAL),
        };
        mapped.store(true, Ordering::Release);
        Ok(Box::new(RegionMapping { owner: self.0.clone(), region, registers }))
    }
}

/// A mapping of either region.
struct RegionMapping {
    owner: Arc<QueueOwner>,
    region: Region,
    /// Stands in for the MMIO pages. The device never reads it.
    registers: Option<Pages>,
}

impl RegionMapping {
    #[cold]
    fn stray_write(&self, offset: usize) {
        let inside = offset.is_multiple_of(8) && offset < self.memory().len();
        assert!(inside, "{offset:#x} is not an aligned place within the mapping");
        let region = self.region;
        self.owner.queue.reporter.report(format_args!("{region:?} write at offset {offset:#x}"));
    }
}

// SAFETY: the memory is whole pages, which this value keeps alive and which never move.
unsafe impl Mapping for RegionMapping {
    fn memory(&self) -> NonNull<[u8]> {
        self.registers.as_ref().unwrap_or(&self.owner.queue.rings.pages).memory()
    }

    #[inline(never)]
    unsafe fn write_register(&mut self, offset: usize, value: u64) {
        if self.region != Region::Mmio || offset != DOORBELL_OFFSET {
            return self.stray_write(offset);
        }
        self.owner.queue.doorbell(&self.owner.running_device.device, value);
    }

    #[inline(never)]
    fn refresh(&mut self) -> io::Result<()> {
        self.owner.queue.catch_up(&self.owner.running_device.device);
        self.owner.queue.check_present()
    }
}

impl Drop for RegionMapping {
    fn drop(&mut self) {
        self.owner.mapped[self.region as usize].store(false, Ordering::Release);
    }
}
