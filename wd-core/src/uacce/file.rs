//! ioctl and mmap on a device node.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    mem::ManuallyDrop,
    num::NonZeroUsize,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    ptr::{self, NonNull},
};

use nix::sys::mman::{self, MapFlags, ProtFlags};

use super::{Mapping, QueueFile, Region, barrier, removal::SigbusGuard};

pub(super) struct KernelFile(pub(super) File);

impl AsFd for KernelFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl QueueFile for KernelFile {
    unsafe fn ioctl(&mut self, command: u32, argument: &mut [u8]) -> io::Result<()> {
        let argument = if argument.is_empty() { ptr::null_mut() } else { argument.as_mut_ptr() };
        // SAFETY: the descriptor is open, and our caller guarantees a valid argument.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), command as _, argument) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn map(&mut self, region: Region, len: usize) -> io::Result<Box<dyn Mapping>> {
        let size = NonZeroUsize::new(len).ok_or(io::Error::from_raw_os_error(libc::EINVAL))?;
        // SAFETY: sysconf takes any name.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        // The kernel reads the page offset as the region's number.
        let offset = region as libc::off_t * page_size as libc::off_t;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no other memory is affected.
        let start =
            unsafe { mman::mmap(None, size, access, MapFlags::MAP_SHARED, &self.0, offset)? };
        let memory = NonNull::slice_from_raw_parts(start.cast(), len);
        // SAFETY: we own the range, reach it only by volatile access, and drop the guard first.
        let guard = ManuallyDrop::new(unsafe { SigbusGuard::new(memory) });
        Ok(Box::new(KernelMapping { memory, guard }))
    }
}

struct KernelMapping {
    memory: NonNull<[u8]>,
    guard: ManuallyDrop<SigbusGuard>,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for KernelMapping {}

// SAFETY: mmap gives whole pages, which stay until `drop`. The guard replaces them in place if the
// kernel takes them away.
unsafe impl Mapping for KernelMapping {
    fn memory(&self) -> NonNull<[u8]> {
        self.memory
    }

    unsafe fn write_register(&mut self, offset: usize, value: u64) {
        assert!(
            offset.is_multiple_of(8) && offset / 8 < self.memory.len() / 8,
            "no register at offset {offset}"
        );
        barrier::full();
        // SAFETY: the place is aligned and mapped, and our caller is responsible for the effect.
        unsafe { self.memory.cast::<u64>().byte_add(offset).write_volatile(value) }
    }

    fn refresh(&mut self) -> io::Result<()> {
        if self.guard.is_lost() {
            return Err(io::Error::from_raw_os_error(libc::ENXIO));
        }
        Ok(())
    }
}

impl Drop for KernelMapping {
    fn drop(&mut self) {
        // A forked child never had the mapping, and may have something else at its address.
        let ours = self.guard.is_of_this_process();
        // SAFETY: this is the last use. It comes first because the address is free after munmap.
        unsafe { ManuallyDrop::drop(&mut self.guard) };
        if ours {
            // SAFETY: we mapped this range, and our users' right to it ends here.
            let _ = unsafe { mman::munmap(self.memory.cast(), self.memory.len()) };
        }
    }
}
