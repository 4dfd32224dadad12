//! A work queue's mapped portal, and the two instructions that write to it.
//!
//! The kernel enables no queue on a CPU that lacks its instruction, so nothing here asks CPUID.

use std::{arch::asm, ffi::c_void, fs::File, io, num::NonZeroUsize, ptr::NonNull};

use nix::sys::mman::{self, MapFlags, ProtFlags};

use super::Descriptor;
use crate::ForkCheck;

const LEN: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub(super) struct Portal {
    start: NonNull<c_void>,
    offset: usize,
    fork: ForkCheck,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Portal {}

impl Portal {
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so no other memory is affected.
        let start =
            unsafe { mman::mmap(None, LEN, ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, file, 0)? };
        Ok(Self { start, offset: 0, fork: ForkCheck::new() })
    }

    /// Every 64 bytes of the page are the same portal, and writes to different ones can overlap in time.
    fn next_address(&mut self) -> *mut c_void {
        self.offset = (self.offset + size_of::<Descriptor>()) % LEN;
        self.start.as_ptr().wrapping_byte_add(self.offset)
    }

    /// # Safety
    /// As for [`QueueFile::enqcmd`](super::QueueFile::enqcmd).
    pub(super) unsafe fn enqcmd(&mut self, descriptor: &Descriptor) -> bool {
        let is_full: u8;
        // SAFETY: the address is mapped and aligned, and our caller answers for what the device does.
        // The instruction is weakly ordered, so the fence makes earlier stores visible first.
        unsafe {
            asm!(
                "sfence",
                "enqcmd rax, [rdx]",
                "setz {is_full}",
                in("rax") self.next_address(),
                in("rdx") descriptor,
                is_full = lateout(reg_byte) is_full,
                options(nostack),
            );
        }
        is_full == 0
    }

    /// # Safety
    /// As for [`QueueFile::movdir64b`](super::QueueFile::movdir64b).
    pub(super) unsafe fn movdir64b(&mut self, descriptor: &Descriptor) {
        // SAFETY: as in `enqcmd`.
        unsafe {
            asm!(
                "sfence",
                "movdir64b rax, [rdx]",
                in("rax") self.next_address(),
                in("rdx") descriptor,
                options(nostack, preserves_flags),
            );
        }
    }
}

impl Drop for Portal {
    fn drop(&mut self) {
        // A forked child never had the mapping, and may have something else at its address.
        if !self.fork.is_forked_child() {
            // SAFETY: we mapped this range, and nothing else points into it.
            let _ = unsafe { mman::munmap(self.start, LEN.get()) };
        }
    }
}
