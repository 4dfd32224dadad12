//! The pools of `wd_bmm.h`: blocks near a context's device. C sees the handle as a pointer.

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    sync::atomic::{AtomicU32, Ordering},
};

use super::{
    abi::pointer,
    block_pool::BlockPool,
    context::Context,
    device::split_name,
    memory_pool::{MemoryPool, UNIT},
};
use crate::{
    boundary::{Code, guard, status},
    handle::Table,
};

static POOLS: Table<ContextPool> = Table::new(19);

struct ContextPool {
    blocks: BlockPool,
    block_size: u32,
    device_number: u32,
    failures: AtomicU32,
}

/// The start of `struct wd_mempool_setup`. The allocator that follows is for devices without SVA.
#[repr(C)]
struct Setup {
    block_size: u32,
    blocks: u32,
    alignment: u32,
}

impl ContextPool {
    fn new(context: &Context, setup: &Setup) -> Option<Self> {
        let (size, count) = (setup.block_size as usize, setup.blocks as usize);
        if size == 0 || count == 0 {
            return None;
        }
        // With SVA, UADK accepts any alignment, so one that makes no sense is no error.
        let alignment = Some(setup.alignment as usize).filter(|n| n.is_power_of_two());
        let stride = size.next_multiple_of(alignment.unwrap_or(1).min(UNIT));
        let footprint = BlockPool::footprint(stride, count)?;
        let memory = MemoryPool::new(footprint, context.device.node.try_into().ok()?).ok()?;
        Some(Self {
            blocks: BlockPool::new(memory.into(), stride, count).ok()?,
            block_size: setup.block_size,
            device_number: split_name(context.device.name())?.1,
            failures: AtomicU32::new(0),
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_mempool_alloc(context: usize, setup: Option<&Setup>) -> usize {
    guard(None, || POOLS.insert(ContextPool::new(&*Context::get(context).ok()?, setup?)?))
        .unwrap_or(0)
}

/// Programs release the context first, so it need not be a live one.
#[unsafe(no_mangle)]
extern "C" fn wd_mempool_free(context: usize, pool: usize) {
    if context != 0 {
        guard(None, || POOLS.get(pool)?.blocks.close().then(|| POOLS.remove(pool)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_mem_alloc(pool: usize, size: usize) -> *mut c_void {
    pointer(|| {
        let pool = POOLS.get(pool).filter(|pool| (1..=pool.block_size as usize).contains(&size))?;
        let block = pool.blocks.take();
        if block.is_none() {
            pool.failures.fetch_add(1, Ordering::Relaxed);
        }
        block
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_mem_free(pool: usize, block: *mut c_void) {
    guard(None, || POOLS.get(pool)?.blocks.free_block(block).then(|| POOLS.remove(pool)));
}

/// With SVA, the device uses the process's own addresses.
#[unsafe(no_mangle)]
extern "C" fn wd_mem_map(pool: usize, block: *mut c_void, _size: usize) -> *mut c_void {
    pointer(|| POOLS.get(pool).map(|_| block))
}

/// [`wd_mem_map`] leaves nothing to undo.
#[unsafe(no_mangle)]
extern "C" fn wd_mem_unmap(_pool: usize, _mapped: *mut c_void, _block: *mut c_void, _size: usize) {}

fn report(
    pool: usize,
    answer: Option<&mut MaybeUninit<u32>>,
    count: fn(&ContextPool) -> u32,
) -> c_int {
    status(|| {
        let (pool, answer) = POOLS.get(pool).zip(answer).ok_or(Code::EINVAL)?;
        answer.write(count(&pool));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_free_num(pool: usize, answer: Option<&mut MaybeUninit<u32>>) -> c_int {
    report(pool, answer, |pool| pool.blocks.free_blocks() as u32)
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_fail_num(pool: usize, answer: Option<&mut MaybeUninit<u32>>) -> c_int {
    report(pool, answer, |pool| pool.failures.load(Ordering::Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_bufsize(pool: usize) -> u32 {
    guard(0, || POOLS.get(pool).map_or(0, |pool| pool.block_size))
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_dev_id(pool: usize) -> u32 {
    guard(0, || POOLS.get(pool).map_or(0, |pool| pool.device_number))
}
