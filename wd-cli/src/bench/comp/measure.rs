//! The timed loops. What each one wrote is checked after its clock has stopped.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use wd_comp::{Buffer, Codec, Request};

use super::report::{BlockReport, StreamReport};
use crate::problem::{Problem, Result};

pub const DEPTH: usize = 64;
pub const BATCH: usize = 16;

pub fn blocks(codec: &Codec, data: &[u8], size: usize, time: Duration) -> Result<BlockReport> {
    // Short data is repeated, so that the channel can be kept full.
    let copies = (2 * DEPTH).div_ceil(data.len().div_ceil(size));
    let blocks: Vec<_> = (0..copies).flat_map(|_| data.chunks(size)).collect();
    let bytes = copies * data.len();

    let mut packed: Vec<_> = blocks.iter().map(|block| room(codec.bound(block.len()))).collect();
    let compress_mb_per_s = rate_of_passes(bytes, time, || {
        blocks.iter().zip(&mut packed).try_for_each(|(block, dst)| {
            codec.compress_into(block, dst.room_mut()).map(|len| dst.set_len(len))
        })
    })?;

    let mut plain: Vec<_> = blocks.iter().map(|block| room(block.len())).collect();
    let decompress_mb_per_s = rate_of_passes(bytes, time, || {
        packed.iter().zip(&mut plain).try_for_each(|(src, dst)| {
            codec.decompress_into(src, dst.room_mut()).map(|len| dst.set_len(len))
        })
    })?;
    blocks.iter().zip(&plain).try_for_each(|(block, decoded)| verify(codec, block, decoded))?;

    let async_compress_mb_per_s = async_rate(codec, &blocks, time)?;
    Ok(BlockReport {
        block_bytes: size,
        ratio: bytes as f64 / packed.iter().map(|block| block.len()).sum::<usize>() as f64,
        compress_mb_per_s,
        decompress_mb_per_s,
        async_compress_mb_per_s,
        async_over_sync: async_compress_mb_per_s / compress_mb_per_s,
    })
}

pub fn stream(codec: &Codec, data: &[u8], time: Duration) -> Result<StreamReport> {
    let mut packed = room(codec.bound(data.len())).into_vec();
    let compress_mb_per_s = rate_of_passes(data.len(), time, || {
        packed.clear();
        codec.compress_stream(data, &mut packed).map(drop)
    })?;
    verify(codec, data, &codec.decompress(&packed)?)?;
    Ok(StreamReport { ratio: data.len() as f64 / packed.len() as f64, compress_mb_per_s })
}

/// Each block keeps its own buffers and goes round the channel, so that nothing is copied.
fn async_rate(codec: &Codec, blocks: &[&[u8]], time: Duration) -> Result<f64> {
    let request = |block: &&[u8]| Request::compress(block.to_vec(), room(codec.bound(block.len())));
    let mut idle: VecDeque<_> = blocks.iter().map(request).collect();
    let mut channel = codec.channel(DEPTH)?;
    let mut batch = Vec::with_capacity(BATCH);
    let (mut left_in_pass, mut bytes, mut failure) = (blocks.len(), 0, None);

    let start = Instant::now();
    while left_in_pass > 0 || channel.in_flight() > 0 {
        while left_in_pass > 0 && channel.in_flight() + BATCH <= DEPTH {
            batch.extend(idle.drain(..left_in_pass.min(BATCH) - batch.len()));
            left_in_pass -= channel.submit_batch(&mut batch);
            if left_in_pass == 0 && start.elapsed() < time {
                left_in_pass = blocks.len();
            }
        }
        channel.wait(DEPTH, |done| {
            match done.result {
                Ok(outcome) => bytes += outcome.consumed,
                Err(error) => failure = Some(error),
            }
            idle.push_back(Request::compress(done.src, done.dst));
        });
        if let Some(error) = failure {
            return Err(error.into());
        }
    }
    let rate = mb_per_s(bytes, start.elapsed());

    idle.iter().try_for_each(|done| verify(codec, &done.src, &codec.decompress(&done.dst)?))?;
    Ok(rate)
}

/// Only whole passes count, so that every rate is of the same mix of data.
fn rate_of_passes(
    bytes_per_pass: usize,
    time: Duration,
    mut pass: impl FnMut() -> wd_comp::Result<()>,
) -> Result<f64> {
    let (start, mut bytes) = (Instant::now(), 0);
    loop {
        pass()?;
        bytes += bytes_per_pass;
        let elapsed = start.elapsed();
        if elapsed >= time {
            return Ok(mb_per_s(bytes, elapsed));
        }
    }
}

fn mb_per_s(bytes: usize, elapsed: Duration) -> f64 {
    bytes as f64 / 1e6 / elapsed.as_secs_f64()
}

/// Filled, so that its page faults are not timed.
fn room(len: usize) -> Buffer {
    vec![0xff; len].into()
}

fn verify(codec: &Codec, original: &[u8], decoded: &[u8]) -> Result<()> {
    if original != decoded {
        return Err(Problem::Error(format!("{}: a round trip changed the data", codec.format())));
    }
    Ok(())
}
