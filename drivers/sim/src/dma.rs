//! The device's access to the memory that descriptors point at.
//!
//! Addresses come only from descriptors submitted with a doorbell write or to a portal, whose caller guarantees
//! that the device may access their memory. That guarantee is the safety argument for every access
//! here.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{AtomicU8, Ordering::Release},
};

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` touches no memory of ours.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A range of this process's memory that was mapped when it was looked up.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    address: usize,
    len: usize,
}

impl Span {
    /// `None` where the IOMMU would raise a fault.
    pub fn new(address: u64, len: usize) -> Option<Self> {
        Some(Self { address: address.try_into().ok()?, len }).filter(Self::is_mapped)
    }

    pub fn is_mapped(&self) -> bool {
        let Some(end) = self.address.checked_add(self.len) else { return false };
        let page = self.address & !(page_size() - 1);
        let start = ptr::without_provenance_mut(page);
        // SAFETY: an asynchronous `msync` changes nothing; it only fails on a hole.
        let no_holes = || unsafe { libc::msync(start, end - page, libc::MS_ASYNC) } == 0;
        self.address != 0 && (self.len == 0 || no_holes())
    }

    /// The offset of its first byte whose page is not in memory.
    pub fn first_absent(self) -> Option<usize> {
        let first_page = self.address & !(page_size() - 1);
        let len = self.address + self.len - first_page;
        let mut states = vec![0; len.div_ceil(page_size())];
        // SAFETY: `mincore` writes one byte for each page, and touches none of them.
        unsafe { libc::mincore(ptr::without_provenance_mut(first_page), len, states.as_mut_ptr()) };
        let index = states.iter().position(|state| state & 1 == 0).filter(|_| self.len > 0)?;
        Some((first_page + index * page_size()).saturating_sub(self.address))
    }

    pub fn address(self) -> u64 {
        self.address as u64
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.address < other.address + other.len && other.address < self.address + self.len
    }

    /// Changes its middle byte.
    pub fn flip_a_bit(self) {
        let byte = self.part(self.len / 2, 1);
        byte.write(&Vec::from_iter(byte.read().iter().map(|byte| byte ^ 1)));
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// What follows the first `skip` bytes, cut to `limit`.
    pub fn part(self, skip: usize, limit: usize) -> Self {
        let skip = skip.min(self.len);
        Self { address: self.address + skip, len: limit.min(self.len - skip) }
    }

    fn start(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }

    pub fn read(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        // SAFETY: the range is mapped and the device's to access, and `bytes` is new and as long.
        unsafe { ptr::copy_nonoverlapping(self.start(), bytes.as_mut_ptr(), self.len) };
        bytes
    }

    /// Writes as much of `bytes` as fits, and returns the rest.
    pub fn write(self, bytes: &[u8]) -> &[u8] {
        let (now, rest) = bytes.split_at(self.len.min(bytes.len()));
        // SAFETY: the range is mapped and the device's to access, and `now` is no longer.
        unsafe { ptr::copy_nonoverlapping(now.as_ptr(), self.start(), now.len()) };
        rest
    }

    /// Copies as much as fits.
    pub fn copy_to(self, destination: Self) {
        // SAFETY: both ranges are mapped and the device's to access, and neither is shorter.
        unsafe { self.start().copy_to(destination.start(), self.len.min(destination.len)) };
    }

    pub fn fill(self, byte: u8) {
        // SAFETY: the range is mapped and the device's to access.
        unsafe { self.start().write_bytes(byte, self.len) };
    }
}

/// Writes a completion record. Its first byte, which the driver watches, comes last.
pub(crate) fn publish(address: u64, record: &[u8]) {
    let span = Span { address: address as usize, len: record.len() };
    span.part(1, usize::MAX).write(&record[1..]);
    // SAFETY: the record is the device's to write, and the driver only loads this byte meanwhile.
    unsafe { AtomicU8::from_ptr(span.start()) }.store(record[0], Release);
}

/// The little-endian number in `bytes[at..at + len]`.
pub(crate) fn field(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
