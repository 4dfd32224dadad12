//! Checksums, against values and implementations that are not wd's.

mod calls;
mod devices;
mod values;

use wd_sum::{Algorithm, Checksummer, Engine};

const MIB: usize = 1 << 20;

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut period = vec![0; len.min(65_521)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(65_521));
    bytes.truncate(len);
    bytes
}

fn each_on_threads(threads: usize) -> Vec<Checksummer> {
    let engine = Engine::builder().threads(threads).build().unwrap();
    let build = |&algorithm| Checksummer::builder(algorithm).engine(&engine).build().unwrap();
    Algorithm::ALL.iter().map(build).collect()
}

/// The definition, one bit at a time.
fn bitwise(algorithm: Algorithm, data: &[u8]) -> u64 {
    let (polynomial, ones) = match algorithm {
        Algorithm::Crc32 => (0xedb8_8320, u32::MAX.into()),
        Algorithm::Crc32c => (0x82f6_3b78, u32::MAX.into()),
        Algorithm::Crc64Nvme => (0x9a6c_9329_ac4b_c9b5, u64::MAX),
        other => panic!("{other} needs a reference"),
    };
    let step = |state: u64, _| if state & 1 == 1 { state >> 1 ^ polynomial } else { state >> 1 };
    ones ^ data.iter().fold(ones, |state, &byte| (0..8).fold(state ^ u64::from(byte), step))
}
