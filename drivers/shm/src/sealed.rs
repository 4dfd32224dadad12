//! Checking that a peer's descriptor is safe to map.

use std::os::fd::OwnedFd;

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::{
        stat::fstat,
        statfs::{TMPFS_MAGIC, fstatfs},
    },
};
use wd_core::Result;

use crate::{system, violation};

/// The length of `file`, within which no access can ever raise SIGBUS.
pub fn len(file: &OwnedFd) -> Result<u64> {
    // Check the seal first: without it the length could change, and other calls on the file might
    // block.
    let seals = fcntl(file, FcntlArg::F_GET_SEALS).map(SealFlag::from_bits_retain);
    if !seals.is_ok_and(|seals| seals.contains(SealFlag::F_SEAL_SHRINK)) {
        return Err(violation("the peer passed memory that is not sealed against shrinking"));
    }
    // A hole in hugetlbfs faults when no huge page is free.
    if !fstatfs(file).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC) {
        return Err(violation("the peer passed memory that is not an ordinary memfd"));
    }
    let status = fstat(file).map_err(|errno| system("cannot measure the peer's memory", errno))?;
    Ok(status.st_size as u64)
}
