//! Chunks from the CPU driver, at every level, join into one stream that zlib-rs reads.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wd_core::{
    comp::{Format, Setup, Task},
    driver::{Call, Compute},
};
use wd_driver_cpu::Cpu;
use zlib_rs::{Inflate, InflateFlush, Status};

const LAST_BLOCK: [u8; 2] = [3, 0];

fn run(setup: &Setup, task: Task, src: &[u8], room: usize) -> Option<Vec<u8>> {
    let mut dst = vec![0; room];
    let outcome = Cpu.run(Call::new(setup, task, src, &mut dst)).unwrap();
    dst.truncate(outcome.produced);
    (outcome.consumed == src.len()).then_some(dst)
}

fn inflate(stream: &[u8], len: usize) -> Vec<u8> {
    let (mut inflate, mut plain) = (Inflate::new(false, 15), vec![0; len + 1]);
    let status = inflate.decompress(stream, &mut plain, InflateFlush::Finish);
    assert_eq!((status, inflate.total_in()), (Ok(Status::StreamEnd), stream.len() as u64));
    plain.truncate(inflate.total_out() as usize);
    plain
}

fuzz_target!(|chunks: Vec<(u8, u8, &[u8])>| {
    let (mut setup, mut stream, mut whole) = (Setup::new(Format::Deflate), Vec::new(), Vec::new());
    for (level, copies, bytes) in chunks.into_iter().take(3) {
        // Altered copies make blocks long enough to get codes of their own.
        let copy = |index: u8| bytes.iter().map(move |byte| byte.wrapping_mul(2 * index + 1));
        let plain: Vec<u8> = (0..=copies % 32).flat_map(copy).collect();
        setup.level = i32::from(level % 13);
        let chunk = run(&setup, Task::Chunk, &plain, Format::Deflate.bound(plain.len())).unwrap();
        stream.extend(chunk);
        whole.extend(plain);
    }
    stream.extend(LAST_BLOCK);
    assert_eq!(inflate(&stream, whole.len()), whole);
});
