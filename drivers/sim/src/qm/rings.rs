//! The memory that a queue shares with its driver.
#![allow(unsafe_code)]

use std::{
    io,
    ptr::NonNull,
    sync::atomic::{AtomicU16, AtomicU32, Ordering::Release},
};

use memmap2::{MmapMut, MmapRaw};

use crate::{dma::page_size, engine::Descriptor};

pub(super) const SQE_SIZE: usize = size_of::<Descriptor>();
const CQE_SIZE: usize = 16;

/// Both rings, then a page that ends with the stop flags.
pub(crate) fn dus_size(depth: u32) -> usize {
    (depth as usize * (SQE_SIZE + CQE_SIZE)).next_multiple_of(page_size()) + page_size()
}

/// Zeroed pages to which no reference is ever made.
pub(super) struct Pages(MmapRaw);

impl Pages {
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self(MmapMut::map_anon(len)?.into()))
    }

    pub fn memory(&self) -> NonNull<[u8]> {
        let start = NonNull::new(self.0.as_mut_ptr()).expect("a mapping is never at address 0");
        NonNull::slice_from_raw_parts(start, self.0.len())
    }
}

pub(crate) struct Rings {
    pub(super) pages: Pages,
    pub depth: u32,
}

impl Rings {
    pub fn new(depth: u32) -> io::Result<Self> {
        Ok(Self { pages: Pages::new(dus_size(depth))?, depth })
    }

    /// How many steps lead from slot `from` to slot `to`.
    #[inline]
    pub fn distance(&self, from: u32, to: u32) -> u32 {
        if to >= from { to - from } else { to + self.depth - from }
    }

    #[inline]
    pub fn after(&self, slot: u32) -> u32 {
        if slot + 1 == self.depth { 0 } else { slot + 1 }
    }

    #[inline]
    fn at<T>(&self, offset: usize) -> *mut T {
        self.pages.0.as_mut_ptr().wrapping_add(offset).cast()
    }

    #[inline]
    pub fn descriptor(&self, slot: u32) -> Descriptor {
        assert!(slot < self.depth);
        // SAFETY: the slot is within the pages and aligned, and a doorbell gave it to the device.
        unsafe { self.at::<Descriptor>(slot as usize * SQE_SIZE).read() }
    }

    /// Writes a descriptor back, then its completion entry, whose phase comes last.
    #[inline]
    pub fn complete(
        &self,
        slot: u32,
        result: &Descriptor,
        reported_slot: u16,
        queue: u16,
        phase: bool,
    ) {
        assert!(slot < self.depth);
        let entry = self.depth as usize * SQE_SIZE + slot as usize * CQE_SIZE;
        // SAFETY: all four places are within the pages and aligned, and are the device's until the
        // phase changes.
        unsafe {
            self.at::<Descriptor>(slot as usize * SQE_SIZE).write(*result);
            self.at::<u16>(entry + 8).write_volatile(reported_slot);
            self.at::<u16>(entry + 10).write_volatile(queue);
            AtomicU16::from_ptr(self.at(entry + 14)).store(phase.into(), Release);
        }
    }

    pub fn raise_send_stop(&self) {
        self.raise_flag::<4>();
    }

    pub fn raise_receive_stop(&self) {
        self.raise_flag::<8>();
    }

    fn raise_flag<const FROM_END: usize>(&self) {
        // SAFETY: both flags are aligned words of the last page, which only the device writes.
        unsafe { AtomicU32::from_ptr(self.at(self.pages.0.len() - FROM_END)).store(1, Release) };
    }
}
