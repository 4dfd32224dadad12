//! Anonymous memory: placed on a node, faulted in, and on huge pages if possible.
#![allow(unsafe_code)]

use std::{io, ptr::NonNull};

use libc::{c_int, c_uint, c_ulong};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::huge;
use crate::topology::MAX_NODES;

const MPOL_MF_STRICT: c_uint = 1;
const MPOL_MF_MOVE: c_uint = 2;

/// `len` initialised bytes that start on a page boundary, `offset` bytes into a mapping.
pub(super) struct Pages {
    mapping: MmapRaw,
    offset: usize,
    len: usize,
    /// Whether they are reserved huge pages.
    reserved: bool,
    bound: bool,
}

impl Pages {
    /// At least `len` bytes, which is at most `isize::MAX`.
    pub(super) fn new(len: usize, node: Option<u32>) -> io::Result<Self> {
        Self::reserved(len, node).map_or_else(|| Self::ordinary(len, node), Ok)
    }

    /// Maps reserved huge pages. Returns `None` if the node has too few, because NUMA placement
    /// matters more than page size.
    fn reserved(len: usize, node: Option<u32>) -> Option<Self> {
        let page = usable_huge_page_size(len, huge::reserved_size)?;
        let len = len.next_multiple_of(page);
        let mapping = MmapOptions::new().len(len).huge(None).map_anon().ok()?.into();
        let mut pages = Self { mapping, offset: 0, len, reserved: true, bound: false };
        let node = node.filter(|&node| pages.prefer_node(node));
        (0..len).step_by(page).try_for_each(|offset| pages.try_touch(offset)).ok()?;
        pages.bound = node.is_some_and(|node| pages.bind(node));
        (pages.bound || node.is_none()).then_some(pages)
    }

    fn ordinary(len: usize, node: Option<u32>) -> io::Result<Self> {
        let huge_page = usable_huge_page_size(len, huge::transparent_size);
        // The extra address space is never touched. It lets us align the start to a huge page, and
        // keeps the kernel from merging this range with a neighbouring mapping.
        let slack = huge_page.map_or(0, |size| 2 * size);
        let mapping = MmapRaw::from(MmapOptions::new().len(len + slack).map_anon()?);
        let offset = huge_page.map_or(0, |size| size - mapping.as_ptr().addr() % size);
        let mut pages = Self { mapping, offset, len, reserved: false, bound: false };
        if huge_page.is_some() {
            // If the kernel refuses, ordinary pages are used.
            let _ = pages.mapping.advise_range(Advice::HugePage, offset, len);
        }
        let node = node.filter(|&node| pages.prefer_node(node));
        pages.populate()?;
        pages.bound = node.is_some_and(|node| pages.bind(node));
        Ok(pages)
    }

    /// The address of a byte.
    #[inline]
    pub(super) fn at(&self, offset: usize) -> NonNull<u8> {
        debug_assert!(offset < self.len);
        NonNull::new(self.mapping.as_mut_ptr().wrapping_add(self.offset + offset))
            .expect("a mapping is never at address zero")
    }

    pub(super) fn is_bound(&self) -> bool {
        self.bound
    }

    pub(super) fn are_huge(&self) -> bool {
        let advised = self.offset > 0;
        self.reserved || advised && huge::is_transparent_at(self.at(0).addr().get())
    }

    /// Makes page faults prefer `node`. A strict binding before the pages are faulted in would
    /// invoke the OOM killer when the node is full.
    fn prefer_node(&self, node: u32) -> bool {
        self.mbind(libc::MPOL_PREFERRED, node, 0)
    }

    /// Moves stray pages to `node`, and fails if one remains elsewhere.
    fn bind(&self, node: u32) -> bool {
        // Moving a reserved page would shift the administrator's reservation between nodes.
        let moving = if self.reserved { 0 } else { MPOL_MF_MOVE };
        self.mbind(libc::MPOL_BIND, node, moving | MPOL_MF_STRICT)
    }

    fn mbind(&self, mode: c_int, node: u32, flags: c_uint) -> bool {
        let mut mask = [0 as c_ulong; (MAX_NODES / c_ulong::BITS) as usize];
        mask[(node / c_ulong::BITS) as usize] = 1 << (node % c_ulong::BITS);
        // The kernel reads one bit fewer than it is told.
        let bits = c_ulong::from(MAX_NODES) + 1;
        let (start, mode) = (self.at(0).as_ptr(), mode as c_ulong);
        // SAFETY: the range is ours, the mask has `MAX_NODES` bits, and a policy changes no content.
        let status = unsafe {
            libc::syscall(libc::SYS_mbind, start, self.len, mode, mask.as_ptr(), bits, flags)
        };
        if status != 0 {
            let error = io::Error::last_os_error();
            log::debug!("cannot bind {} bytes to NUMA node {node}: {error}", self.len);
        }
        status == 0
    }

    fn populate(&mut self) -> io::Result<()> {
        match self.mapping.advise_range(Advice::PopulateWrite, self.offset, self.len) {
            Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {}
            done => return done,
        }
        // Linux before 5.14 lacks that advice.
        // SAFETY: the call only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        for offset in (0..self.len).step_by(page) {
            // SAFETY: the byte is ours, and no buffer has it yet.
            unsafe { self.at(offset).write_volatile(0) };
        }
        Ok(())
    }

    /// Has the kernel write a byte. If a cgroup denies the huge page, that is an error, whereas a
    /// write of our own would raise SIGBUS.
    fn try_touch(&mut self, offset: usize) -> io::Result<()> {
        let byte = self.at(offset);
        // SAFETY: the byte is ours, and no buffer has it yet.
        let written = unsafe {
            libc::syscall(libc::SYS_getrandom, byte.as_ptr(), 1_usize, libc::GRND_NONBLOCK)
        };
        if written != 1 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: as above, and the page is now present.
        unsafe { byte.write(0) };
        Ok(())
    }
}

/// The size of a huge page, if `len` bytes fill one.
fn usable_huge_page_size(len: usize, size: fn() -> Option<usize>) -> Option<usize> {
    (len >= huge::SMALLEST).then(size)?.filter(|size| (1..=len).contains(size))
}
