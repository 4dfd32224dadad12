//! Allocations, memory and idle threads. These are counted across the process, so the checks take
//! turns within one test.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    io::{self, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use wd_comp::{Buffer, Codec, Engine, Format, Request};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: our caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: our caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn growth(counter: &AtomicUsize, work: impl FnOnce()) -> usize {
    let before = counter.load(Relaxed);
    work();
    counter.load(Relaxed) - before
}

#[test]
fn resources_do_not_grow_with_the_work() {
    let engine = Engine::builder().threads(2).contexts(2).build().unwrap();
    let page = b"a page of text that compresses. ".repeat(128);
    let codec = |format| Codec::builder(format).engine(&engine).build().unwrap();
    for &format in Format::ALL {
        sync_calls_allocate_nothing(&codec(format), &page);
    }
    assert!(workers().is_empty(), "sync calls start no thread");
    for &format in Format::ALL {
        channels_allocate_nothing(&codec(format), &page);
    }
    a_claimed_size_decides_no_allocation(&codec(Format::Gzip), &codec(Format::Zstd));
    a_longer_stream_takes_no_more_memory(&codec(Format::Lz4));
    idle_workers_stay_asleep();
    drop(engine);
    assert!(eventually(|| workers().is_empty()), "workers end with their engine");
}

fn sync_calls_allocate_nothing(codec: &Codec, page: &[u8]) {
    let (mut packed, mut plain) = ([0; 5000], [0; 4096]);
    let mut calls = |count| {
        for _ in 0..count {
            let len = codec.compress_into(page, &mut packed).unwrap();
            codec.decompress_into(&packed[..len], &mut plain).unwrap();
            codec.compress_into(page, &mut packed[..5]).unwrap_err();
        }
    };
    calls(1);
    // The test harness may still be allocating on its own thread. A cost per call never ends.
    assert!((0..10).any(|_| growth(&ALLOCATIONS, || calls(200)) == 0), "{}", codec.format());
}

fn channels_allocate_nothing(codec: &Codec, page: &[u8]) {
    let mut channel = codec.channel(32).unwrap();
    let request = |_| Request::compress(page, Buffer::with_capacity(5000));
    let mut batch: Vec<_> = (0..32).map(request).collect();
    let mut rounds = || {
        for _ in 0..40 {
            channel.submit(batch.pop().unwrap()).unwrap();
            channel.submit_batch(&mut batch);
            while channel.wait(8, |done| batch.push(Request::compress(done.src, done.dst))) > 0 {}
        }
    };
    // Each thread allocates once when it starts, which may be late. A cost per request never ends.
    assert!((0..10).any(|_| growth(&ALLOCATIONS, &mut rounds) == 0), "{}", codec.format());
}

fn a_claimed_size_decides_no_allocation(gzip: &Codec, zstd: &Codec) {
    let mut claims_4_gib = gzip.compress(b"tiny").unwrap();
    *claims_4_gib.last_mut().unwrap() = 0xff;
    let claims_1_tib = b"\x28\xb5\x2f\xfd\xc0\x00\0\0\0\0\0\x01\0\0\x09\0\0x";
    let bytes = growth(&BYTES, || {
        gzip.decompress(&claims_4_gib).unwrap_err();
        zstd.decompress(claims_1_tib).unwrap_err();
    });
    assert!(bytes < 1 << 20, "{bytes} bytes");
}

fn a_longer_stream_takes_no_more_memory(codec: &Codec) {
    let bytes = growth(&BYTES, || {
        codec.compress_stream(io::repeat(7).take(100 << 20), io::sink()).unwrap();
    });
    assert!(bytes < 16 << 20, "{bytes} bytes");
}

/// The state and the number of context switches of each worker thread.
fn workers() -> Vec<Vec<String>> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    let telling = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
    let workers = statuses.filter(|status| status.contains("wd-worker"));
    workers.map(|status| status.lines().filter(telling).map(String::from).collect()).collect()
}

fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..100).any(|_| {
        thread::sleep(Duration::from_millis(20));
        condition()
    })
}

fn idle_workers_stay_asleep() {
    assert!(eventually(|| {
        let before = workers();
        thread::sleep(Duration::from_millis(200));
        before.len() == 2 && before.iter().all(|w| w[0].contains("sleeping")) && workers() == before
    }));
}
