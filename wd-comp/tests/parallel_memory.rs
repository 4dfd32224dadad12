//! The memory that parallel decoding holds. It is counted across the process, so this is one test.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use wd_comp::{Codec, Engine, Format};

const MIB: usize = 1 << 20;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: our caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: our caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

#[test]
fn memory_stays_within_the_limit_whatever_the_file() {
    let engine = Engine::builder().threads(2).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).engine(&engine);
    let packer = gzip.clone().build().unwrap();
    let mut noise = vec![0; 8 * MIB];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let member = |plain: &[u8]| {
        let mut packed = vec![0; packer.bound(plain.len())];
        let len = packer.compress_into(plain, &mut packed).unwrap();
        packed[..len].to_vec()
    };
    let mut chunks = Vec::new();
    packer.compress_stream(&[vec![0; 80 * MIB], noise.clone()].concat()[..], &mut chunks).unwrap();
    let growing = (1..10).flat_map(|len| member(&vec![0; len * MIB]).repeat(2));
    let words = |count: usize| {
        noise[..3 * MIB / 16].iter().flat_map(move |&word| [word; 4096].into_iter().take(count))
    };
    let ramp: Vec<u8> = [2, 9, 40, 2, 400].into_iter().flat_map(words).collect();
    let files = [
        ("chunks that expand 1000-fold", chunks),
        ("tiny members", member(b"x").repeat(200_000)),
        ("growing members", [member(&noise[..MIB / 4]).repeat(20), growing.collect()].concat()),
        ("blocks that expand more and more", member(&ramp)),
        ("one member of noise", member(&noise)),
    ];
    for (name, packed) in files {
        for limit in [Some(4 * MIB), Some(11 * MIB), None] {
            let builder = limit.into_iter().fold(gzip.clone(), |it, limit| it.memory_limit(limit));
            let (codec, before) = (builder.build().unwrap(), HELD.load(Relaxed));
            PEAK.store(before, Relaxed);
            codec.decompress_stream(&packed[..], io::sink()).unwrap();
            let peak = PEAK.load(Relaxed) - before;
            assert!(peak <= limit.unwrap_or(48 * MIB), "{name}: {peak} bytes under {limit:?}");
        }
    }
}
