//! The timed loops. What each one wrote is checked after its clock has stopped.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use wd_comp::{Buffer, Channel, Codec, Request};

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
    let request = |block: &&[u8]| Request::compress(block.to_vec(), room(codec.bound(block.len())));
    let mut requests: VecDeque<_> = blocks.iter().map(request).collect();
    let mut channel = codec.channel(DEPTH)?;
    // Sync and async passes take turns, so that a change in the machine's speed hits both.
    let (mut sync_time, mut async_time, mut passes) = (Duration::ZERO, Duration::ZERO, 0);
    while passes == 0 || sync_time + async_time < 2 * time {
        let start = Instant::now();
        for (block, dst) in blocks.iter().zip(&mut packed) {
            codec.compress_into(block, dst.room_mut()).map(|len| dst.set_len(len))?;
        }
        sync_time += start.elapsed();
        async_time += async_pass(&mut channel, &mut requests)?;
        passes += 1;
    }
    let compress_mb_per_s = mb_per_s(passes * bytes, sync_time);
    let async_compress_mb_per_s = mb_per_s(passes * bytes, async_time);
    requests.iter().try_for_each(|done| verify(codec, &done.src, &codec.decompress(&done.dst)?))?;

    let mut plain: Vec<_> = blocks.iter().map(|block| room(block.len())).collect();
    let decompress_mb_per_s = rate_of_passes(bytes, time, || {
        packed.iter().zip(&mut plain).try_for_each(|(src, dst)| {
            codec.decompress_into(src, dst.room_mut()).map(|len| dst.set_len(len))
        })
    })?;
    blocks.iter().zip(&plain).try_for_each(|(block, decoded)| verify(codec, block, decoded))?;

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
fn async_pass(channel: &mut Channel, idle: &mut VecDeque<Request>) -> Result<Duration> {
    let (mut batch, mut left, mut failure) = (Vec::with_capacity(BATCH), idle.len(), None);
    let start = Instant::now();
    while left > 0 || channel.in_flight() > 0 {
        while left > 0 && channel.in_flight() + BATCH <= DEPTH {
            batch.extend(idle.drain(..left.min(BATCH)));
            left -= channel.submit_batch(&mut batch);
        }
        channel.wait(DEPTH, |done| {
            if let Err(error) = done.result {
                failure = Some(error);
            }
            idle.push_back(Request::compress(done.src, done.dst));
        });
    }
    failure.map_or(Ok(start.elapsed()), |error| Err(error.into()))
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
