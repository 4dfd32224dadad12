//! What an engine takes per accelerator queue. Memory is counted across the process, so this test
//! is alone in it.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    sync::atomic::{AtomicIsize, Ordering::Relaxed},
};

use wd_comp::{Buffer, Codec, Engine, Format, Request, Verify, drivers::Zip};
use wd_core::uacce::{MappedQueue, System as _};
use wd_driver_sim::{Model, Sim};

static HEAP: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: our caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: our caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// The heap in use, and all private writable memory, which includes it.
fn memory() -> [isize; 2] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmData:")?.strip_suffix("kB"));
    [HEAP.load(Relaxed), size.unwrap().trim().parse::<isize>().unwrap() * 1024]
}

/// What `open` returns, and the memory that it took per queue that it opened.
fn per_queue<T>(sim: &Sim, open: impl FnOnce() -> T) -> (T, [isize; 2]) {
    let open_queues = || sim.device(0).counters().open_queues as isize;
    let (queues, before) = (open_queues(), memory());
    let opened = open();
    let (queues, after) = (open_queues() - queues, memory());
    (opened, [0, 1].map(|kind| (after[kind] - before[kind]) / queues))
}

#[test]
fn a_queue_costs_under_256_kib_beyond_its_mappings() {
    let model = Model::new().null(true).depth(1024).queues(1024);
    let sim = Sim::builder().device(model).build().unwrap();
    let description = sim.devices().remove(0).unwrap();
    // A bare queue is the mappings and the model's own state.
    let (_queues, bare) =
        per_queue(&sim, || [(); 64].map(|()| MappedQueue::open(&sim, &description).unwrap()));
    let (_codec, whole) = per_queue(&sim, || {
        let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone()));
        let engine = engine.contexts(16).build().unwrap();
        let codec = Codec::builder(Format::Zlib).engine(&engine).verify(Verify::Never);
        let codec = codec.build().unwrap();
        codec.run(&mut Request::compress(vec![0; 4096], Buffer::with_capacity(5000))).unwrap();
        codec
    });
    let [heap, private] = [0, 1].map(|kind| whole[kind] - bare[kind]);
    assert!(heap > 0 && heap.max(private) < 256 << 10, "{heap} on the heap, {private} in all");
}
