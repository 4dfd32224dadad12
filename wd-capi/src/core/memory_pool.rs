//! Memory on one node, allocated to block pools in units of 4 KiB.

use std::{
    ffi::{c_int, c_uint},
    fs,
    sync::Arc,
};

use wd_core::wait::lock::Mutex;
use wd_core::{Buffer, BufferPool};

use super::abi::handle_or_error;
use crate::{
    TOPOLOGY,
    boundary::{Code, Result, guard, start_logging},
    handle::Table,
};

pub(super) const UNIT: usize = 4096;
const HUGE_PAGES: c_uint = 0;
const NORMAL_PAGES: c_uint = 1;

static POOLS: Table<MemoryPool> = Table::new(17);

pub(super) struct MemoryPool {
    pub start: usize,
    is_allocated: Mutex<Vec<bool>>,
    pages: BufferPool,
    _memory: Mutex<Buffer>,
}

/// `struct wd_mempool_stats`.
#[repr(C)]
struct Stats {
    page_type: c_uint,
    page_size: usize,
    pages: usize,
    unit_size: usize,
    units: usize,
    free_units: usize,
    percent_used: usize,
}

impl MemoryPool {
    pub(super) fn get(handle: usize) -> Result<Arc<Self>> {
        POOLS.get(handle).ok_or(Code::EINVAL)
    }

    pub(super) fn new(size: usize, node: u32) -> Result<Self> {
        start_logging();
        // The pool faults in every page, so reject an impossible size before it triggers the OOM
        // killer.
        if size / sysconf(libc::_SC_PAGESIZE) >= sysconf(libc::_SC_PHYS_PAGES) {
            log::error!("a pool of {size} bytes is larger than this machine's memory");
            return Err(Code::ENOMEM);
        }
        let units = size.div_ceil(UNIT);
        let pages = BufferPool::builder(units * UNIT, 1).node(node).build().map_err(|error| {
            log::error!("{error}");
            Code::ENOMEM
        })?;
        let mut memory = pages.take().ok_or(Code::ENOMEM)?;
        let start = memory.room_mut().as_mut_ptr().expose_provenance();
        Ok(Self { start, is_allocated: vec![false; units].into(), pages, _memory: memory.into() })
    }

    /// Allocates `count` runs of `len` units, or nothing. Returns the first unit of each run, in
    /// order.
    pub(super) fn allocate_runs(&self, count: usize, len: usize) -> Result<Vec<usize>> {
        let mut is_allocated = self.is_allocated.lock();
        let mut free_run = 0;
        let ends_run = |&unit: &usize| {
            free_run = if is_allocated[unit] { 0 } else { free_run % len + 1 };
            free_run == len
        };
        let ends = (0..is_allocated.len()).filter(ends_run).take(count);
        let runs: Vec<_> = ends.map(|last| last + 1 - len).collect();
        if runs.len() < count {
            log::error!("the memory pool has room for {} of {count} runs of pages", runs.len());
            return Err(Code::ENOMEM);
        }
        runs.iter().for_each(|&first| is_allocated[first..][..len].fill(true));
        Ok(runs)
    }

    pub(super) fn free_runs(&self, runs: &[usize], len: usize) {
        let mut is_allocated = self.is_allocated.lock();
        runs.iter().for_each(|&first| is_allocated[first..][..len].fill(false));
    }

    fn stats(&self) -> Stats {
        let huge_size = self.pages.has_huge_pages().then(huge_page_size).flatten();
        let page_size = huge_size.unwrap_or_else(|| sysconf(libc::_SC_PAGESIZE));
        let is_allocated = self.is_allocated.lock();
        let (units, allocated) =
            (is_allocated.len(), is_allocated.iter().filter(|&&is_allocated| is_allocated).count());
        Stats {
            page_type: huge_size.map_or(NORMAL_PAGES, |_| HUGE_PAGES),
            page_size,
            pages: (units * UNIT).div_ceil(page_size),
            unit_size: UNIT,
            units,
            free_units: units - allocated,
            percent_used: allocated * 100 / units,
        }
    }
}

fn sysconf(name: c_int) -> usize {
    // SAFETY: sysconf takes any name.
    unsafe { libc::sysconf(name) as usize }
}

fn huge_page_size() -> Option<usize> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = text.split_whitespace().skip_while(|&word| word != "Hugepagesize:").nth(1)?;
    Some(kibibytes.parse::<usize>().ok()? * 1024)
}

#[unsafe(no_mangle)]
extern "C" fn wd_mempool_create(size: usize, node: c_int) -> usize {
    handle_or_error(|| {
        let node = u32::try_from(node).map_err(|_| Code::EINVAL)?;
        if size == 0 || TOPOLOGY.nodes().iter().all(|known| known.id < node) {
            return Err(Code::EINVAL);
        }
        POOLS.insert(MemoryPool::new(size, node)?).ok_or(Code::ENOMEM)
    })
}

/// The memory stays until its last block pool has gone.
#[unsafe(no_mangle)]
extern "C" fn wd_mempool_destroy(handle: usize) {
    guard((), || drop(POOLS.remove(handle)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_mempool_stats(handle: usize, stats: *mut Stats) {
    if let Some(now) = guard(None, || Some(POOLS.get(handle)?.stats()))
        && !stats.is_null()
    {
        // SAFETY: the header's contract.
        unsafe { stats.write(now) };
    }
}
