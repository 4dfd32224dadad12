//! Memory that a link can offer to a peer.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    ptr::{self, NonNull},
};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};

use crate::{Error, ErrorKind, Result};

/// Zeroed pages in a memfd. It is sealed: its size is fixed, and only this process's own mapping
/// can write it, whoever gets the descriptor. That needs Linux 5.1.
#[derive(Debug)]
pub struct Memory {
    file: File,
    mapping: MmapRaw,
    len: usize,
}

impl Memory {
    /// `len` bytes, which take no room until they are touched.
    pub fn new(len: usize) -> Result<Self> {
        let create = || -> io::Result<Self> {
            let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
            let file = File::from(memfd_create(c"wd-region", flags)?);
            file.set_len(len.max(1) as u64)?;
            let mapping = MmapOptions::new().len(len.max(1)).map_raw(&file)?;
            let seals = SealFlag::F_SEAL_SHRINK
                | SealFlag::F_SEAL_GROW
                | SealFlag::F_SEAL_FUTURE_WRITE
                | SealFlag::F_SEAL_SEAL;
            fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
            // If the kernel refuses, ordinary pages are used.
            let _ = mapping.advise(Advice::HugePage);
            Ok(Self { file, mapping, len })
        };
        create().map_err(|error| {
            Error::from_io(ErrorKind::Io, format!("cannot make a region of {len} bytes"), error)
        })
    }

    /// Faults the pages in now, where the kernel can (Linux 5.14), so that no transfer waits for
    /// them.
    pub fn populate(&self) {
        let _ = self.mapping.advise(Advice::PopulateWrite);
    }

    /// The bytes. They stay at this address until the memory is dropped.
    pub fn bytes(&self) -> NonNull<[u8]> {
        let bytes = ptr::slice_from_raw_parts_mut(self.mapping.as_mut_ptr(), self.len);
        NonNull::new(bytes).expect("a mapping is never at address zero")
    }
}

impl AsFd for Memory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
