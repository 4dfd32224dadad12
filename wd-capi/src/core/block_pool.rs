//! Blocks of one size, cut from a memory pool.

use std::{ffi::c_void, ptr, sync::Arc};

use wd_core::wait::lock::Mutex;

use super::{
    abi::{handle_or_error, pointer},
    memory_pool::{MemoryPool, UNIT},
};
use crate::{
    boundary::{Code, Result, guard},
    handle::Table,
};

static POOLS: Table<BlockPool> = Table::new(18);

/// Small blocks share a unit, and a large one has a run of units to itself.
pub(super) struct BlockPool {
    memory: Arc<MemoryPool>,
    size: usize,
    runs: Vec<usize>,
    state: Mutex<BlockState>,
}

struct BlockState {
    free: Vec<usize>,
    is_allocated: Vec<bool>,
    is_closed: bool,
}

impl BlockState {
    fn is_finished(&self) -> bool {
        self.is_closed && self.free.len() == self.is_allocated.len()
    }
}

/// `struct wd_blockpool_stats`.
#[repr(C)]
struct Stats {
    size: usize,
    blocks: usize,
    free: usize,
    percent_used: usize,
    percent_wasted: usize,
}

fn blocks_per_run(size: usize) -> usize {
    (UNIT / size).max(1)
}

impl BlockPool {
    /// The bytes that `count` blocks take from a memory pool. `size` is not 0.
    pub(super) fn footprint(size: usize, count: usize) -> Option<usize> {
        count.div_ceil(blocks_per_run(size)).checked_mul(size.checked_next_multiple_of(UNIT)?)
    }

    pub(super) fn new(memory: Arc<MemoryPool>, size: usize, count: usize) -> Result<Self> {
        if size == 0 || count == 0 {
            return Err(Code::EINVAL);
        }
        let runs =
            memory.allocate_runs(count.div_ceil(blocks_per_run(size)), size.div_ceil(UNIT))?;
        let free = (0..count).rev().collect();
        let state = BlockState { free, is_allocated: vec![false; count], is_closed: false }.into();
        Ok(Self { memory, size, runs, state })
    }

    pub(super) fn take(&self) -> Option<*mut c_void> {
        let mut state = self.state.lock();
        if state.is_closed {
            return None;
        }
        let index = state.free.pop()?;
        state.is_allocated[index] = true;
        Some(ptr::with_exposed_provenance_mut(self.address_of(index)))
    }

    /// Frees a block, and ignores an address that is not an allocated block. Returns whether the
    /// pool may now be dropped.
    pub(super) fn free_block(&self, block: *mut c_void) -> bool {
        let index = self.index_of(block.addr());
        let mut state = self.state.lock();
        match index.filter(|&index| state.is_allocated.get(index) == Some(&true)) {
            Some(index) => {
                state.is_allocated[index] = false;
                state.free.push(index);
            }
            None if block.is_null() => {}
            None => log::error!("{block:p} is already free, or is not a block of this pool"),
        }
        state.is_finished()
    }

    /// Stops further allocation; allocated blocks stay valid. Returns whether all blocks are free.
    pub(super) fn close(&self) -> bool {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.is_finished()
    }

    pub(super) fn free_blocks(&self) -> usize {
        self.state.lock().free.len()
    }

    fn address_of(&self, index: usize) -> usize {
        let per_run = blocks_per_run(self.size);
        self.memory.start + self.runs[index / per_run] * UNIT + index % per_run * self.size
    }

    fn index_of(&self, address: usize) -> Option<usize> {
        let offset = address.checked_sub(self.memory.start)?;
        let run = self.runs.binary_search(&(offset / UNIT)).ok()?;
        let (position, per_run) = (offset % UNIT / self.size, blocks_per_run(self.size));
        let is_start = position < per_run && position * self.size == offset % UNIT;
        is_start.then_some(run * per_run + position)
    }

    fn stats(&self) -> Stats {
        let state = self.state.lock();
        let (blocks, free) = (state.is_allocated.len(), state.free.len());
        let footprint = self.runs.len() * self.size.next_multiple_of(UNIT);
        Stats {
            size: self.size,
            blocks,
            free,
            percent_used: (blocks - free) * 100 / blocks,
            percent_wasted: (footprint - blocks * self.size) * 100 / footprint,
        }
    }
}

impl Drop for BlockPool {
    fn drop(&mut self) {
        self.memory.free_runs(&self.runs, self.size.div_ceil(UNIT));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_blockpool_create(memory: usize, size: usize, count: usize) -> usize {
    handle_or_error(|| {
        POOLS.insert(BlockPool::new(MemoryPool::get(memory)?, size, count)?).ok_or(Code::ENOMEM)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_blockpool_destroy(handle: usize) {
    guard(None, || POOLS.get(handle)?.close().then(|| POOLS.remove(handle)));
}

#[unsafe(no_mangle)]
extern "C" fn wd_block_alloc(handle: usize) -> *mut c_void {
    pointer(|| POOLS.get(handle)?.take())
}

#[unsafe(no_mangle)]
extern "C" fn wd_block_free(handle: usize, block: *mut c_void) {
    guard(None, || POOLS.get(handle)?.free_block(block).then(|| POOLS.remove(handle)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_blockpool_stats(handle: usize, stats: *mut Stats) {
    if let Some(now) = guard(None, || Some(POOLS.get(handle)?.stats()))
        && !stats.is_null()
    {
        // SAFETY: the header's contract.
        unsafe { stats.write(now) };
    }
}
