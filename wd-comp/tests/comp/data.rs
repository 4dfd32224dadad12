//! Seeded inputs and small helpers.

use std::io::{self, Read};

use fastrand::Rng;
use wd_comp::{Codec, Engine, Format, Result};

pub const MIB: usize = 1 << 20;
pub const STREAM_FORMATS: [Format; 5] =
    [Format::Deflate, Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4];

/// Stretches of words, noise, runs and repeats.
pub fn mixed(seed: u64, len: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(seed), Vec::with_capacity(len));
    let words =
        b"queue ring doorbell the of a page node stream block ".split_inclusive(|&b| b == b' ');
    let words: Vec<_> = words.collect();
    while data.len() < len {
        let stretch = rng.usize(1..(len / 8).clamp(2, 90_000));
        match rng.u8(..5) {
            0 => data.extend(noise(rng.u64(..), stretch)),
            1 => data.resize(data.len() + stretch, rng.u8(..)),
            2 => data.extend_from_within(data.len().saturating_sub(stretch)..),
            _ => (0..stretch / 5)
                .for_each(|_| data.extend_from_slice(words[rng.usize(..words.len())])),
        }
    }
    data.truncate(len);
    data
}

/// Short words of a large vocabulary, some far more common than others. It has no long repeats, so a
/// stream's chunks of it are independent.
pub fn prose(seed: u64, len: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(seed), Vec::with_capacity(len));
    let mut word = |rank: usize| -> Vec<u8> {
        let letters = 1 + rng.usize(..=rank.ilog2() as usize / 2);
        (0..letters).map(|_| rng.lowercase() as u8).chain([b' ']).collect()
    };
    let words: Vec<_> = (1..=1 << 14).map(&mut word).collect();
    while data.len() < len {
        let commonest = words.len() >> rng.u32(..12);
        data.extend_from_slice(&words[rng.usize(..commonest)]);
    }
    data.truncate(len);
    data
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    Rng::with_seed(seed).fill(&mut data);
    data
}

pub fn codec(format: Format) -> Codec {
    Codec::new(format).unwrap()
}

pub fn on_threads(format: Format, threads: usize) -> Codec {
    let engine = Engine::builder().threads(threads).build().unwrap();
    Codec::builder(format).engine(&engine).build().unwrap()
}

/// Unlike `compress`, it never cuts the input into chunks.
pub fn in_one_call(codec: &Codec, plain: &[u8]) -> Vec<u8> {
    let mut packed = vec![0; codec.bound(plain.len())];
    let len = codec.compress_into(plain, &mut packed).unwrap();
    packed.truncate(len);
    packed
}

pub fn pack_stream(codec: &Codec, input: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    let summary = codec.compress_stream(input, &mut packed).unwrap();
    assert_eq!(summary.bytes_out, packed.len() as u64);
    packed
}

pub fn unpack_stream(codec: &Codec, input: impl Read) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    let summary = codec.decompress_stream(input, &mut plain)?;
    assert!(!summary.trailing_garbage);
    Ok(plain)
}

/// Reads as a pipe does: short pieces, and now and then an interruption.
pub struct Dribble<'a> {
    rest: &'a [u8],
    longest: usize,
    rng: Rng,
}

pub fn dribble(data: &[u8], longest: usize) -> Dribble<'_> {
    Dribble { rest: data, longest, rng: Rng::with_seed(data.len() as u64) }
}

impl Read for Dribble<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rng.u8(..10) == 0 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let len = self.rng.usize(1..=self.longest).min(buffer.len());
        self.rest.read(&mut buffer[..len])
    }
}
