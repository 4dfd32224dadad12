//! Checksums through wd beside the crate called directly, and copies with a checksum beside memcpy.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use clap::Args;
use crc_fast::CrcAlgorithm;
use wd_copy::Copier;
use wd_sum::{Algorithm, Checksummer, Engine};

use crate::Result;

/// About how many bytes one timing covers.
const BYTES_PER_ROUND: usize = 128 << 20;

#[derive(Args)]
pub struct Options {
    algorithm: Algorithm,
    #[arg(long)]
    size: usize,
    #[arg(long)]
    rounds: usize,
}

/// Prints the median GB/s on one thread of: the crate, wd's checksum, memcpy, and wd's copy with a
/// checksum. They take turns, so that a change in the machine's speed meets all four.
pub fn run(&Options { algorithm, size, rounds }: &Options) -> Result<()> {
    if size == 0 || rounds == 0 {
        return Err("--size and --rounds must not be 0".into());
    }
    let kernel = match algorithm {
        Algorithm::Crc32 => CrcAlgorithm::Crc32IsoHdlc,
        Algorithm::Crc32c => CrcAlgorithm::Crc32Iscsi,
        Algorithm::Crc64Nvme => CrcAlgorithm::Crc64Nvme,
        other => return Err(format!("there is no direct call for {other}").into()),
    };
    let engine = Engine::builder().threads(1).build()?;
    let summer = Checksummer::builder(algorithm).engine(&engine).build()?;
    let copier = Copier::builder().engine(&engine).build()?;
    let src = Vec::from_iter((0..size).map(|at| (at * at / 97) as u8));
    let (mut dst, expected) = (vec![1; size], crc_fast::checksum(kernel, &src));
    let calls = BYTES_PER_ROUND.div_ceil(size);
    let mut times = [const { Vec::new() }; 4];
    for _ in 0..rounds {
        times[0].push(time(calls, expected, || Ok(crc_fast::checksum(kernel, black_box(&src))))?);
        times[1].push(time(calls, expected, || summer.checksum(black_box(&src)))?);
        times[2].push(time(calls, 0, || {
            black_box(&mut dst).copy_from_slice(black_box(&src));
            Ok(0)
        })?);
        dst.fill(1);
        times[3]
            .push(time(calls, expected, || copier.copy_with_checksum(algorithm, &src, &mut dst))?);
        assert!(dst == src, "the copy is wrong");
    }
    for mut times in times {
        times.sort_unstable();
        println!("{}", (calls * size) as f64 / times[rounds / 2].as_secs_f64() / 1e9);
    }
    Ok(())
}

fn time(
    calls: usize,
    expected: u64,
    mut call: impl FnMut() -> wd_sum::Result<u64>,
) -> Result<Duration> {
    let start = Instant::now();
    for _ in 0..calls {
        assert_eq!(call()?, expected, "the checksum is wrong");
    }
    Ok(start.elapsed())
}
