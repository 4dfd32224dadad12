//! Seeded files of each kind that the parallel decoder meets.

use std::io::Write;

use fastrand::Rng;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use wd_comp::{Codec, Format};
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Strategy};

use crate::data::{MIB, codec, in_one_call, mixed, noise, pack_stream, prose};

pub struct Sample {
    pub name: &'static str,
    pub format: Format,
    pub plain: Vec<u8>,
    pub packed: Vec<u8>,
}

/// Files whose pieces can be decoded ahead.
pub fn splittable(seed: u64, len: usize) -> Vec<Sample> {
    let plain = mixed(seed, len);
    let sample = |name, format, packed| Sample { name, format, plain: plain.clone(), packed };
    let (gzip, zstd) = (codec(Format::Gzip), codec(Format::Zstd));
    let bgzf = Codec::builder(Format::Gzip).bgzf(true).build().unwrap();
    let text = prose(seed, len);
    let streamed = |name, format| Sample {
        name,
        format,
        plain: text.clone(),
        packed: pack_stream(&codec(format), &text[..]),
    };
    vec![
        streamed("wd's gzip", Format::Gzip),
        streamed("wd's zlib", Format::Zlib),
        streamed("wd's deflate", Format::Deflate),
        sample("full flushes", Format::Zlib, flushed(&plain, seed, |_| DeflateFlush::FullFlush)),
        sample("sync flushes", Format::Zlib, flushed(&plain, seed, |_| DeflateFlush::SyncFlush)),
        sample("chunks with history", Format::Gzip, pack_stream(&gzip, &plain[..])),
        sample("wd's one call", Format::Gzip, in_one_call(&gzip, &plain)),
        sample("zlib-rs", Format::Zlib, by_zlib_rs(&plain, 6, Strategy::Default)),
        sample("no distances", Format::Zlib, by_zlib_rs(&plain, 6, Strategy::HuffmanOnly)),
        sample("stored blocks", Format::Zlib, by_zlib_rs(&plain, 0, Strategy::Default)),
        sample("wd's LZ4", Format::Lz4, pack_stream(&codec(Format::Lz4), &plain[..])),
        sample("LZ4 with every field", Format::Lz4, lz4_frames(&plain, BlockMode::Independent)),
        sample("BGZF", Format::Gzip, pack_stream(&bgzf, &plain[..])),
        sample("members", Format::Gzip, members(&gzip, &plain, seed, 200_000)),
        sample("tiny members", Format::Gzip, members(&gzip, &plain, seed, 2000)),
        sample("frames", Format::Zstd, members(&zstd, &plain, seed, 200_000)),
    ]
}

/// Files in which many guesses are wrong.
pub fn misleading(seed: u64, len: usize) -> Vec<Sample> {
    let (plain, decoys) = (mixed(seed, len), decoys(seed, len));
    let sample =
        |name, format, plain: &[u8], packed| Sample { name, format, plain: plain.to_vec(), packed };
    let storing = |format| Codec::builder(format).level(0).build().unwrap();
    let (gzip, raw, zstd) = (storing(Format::Gzip), storing(Format::Deflate), codec(Format::Zstd));
    let (first, second) = plain.split_at(len / 2);
    let lz4_kinds =
        [lz4_frames(first, BlockMode::Independent), lz4_frames(second, BlockMode::Linked)].concat();
    let inner = by_zlib_rs(&prose(seed, len), 6, Strategy::Default);
    let either = |rng: &mut Rng| [DeflateFlush::SyncFlush, DeflateFlush::FullFlush][rng.usize(..2)];
    let halves = plain.chunks(len / 2).flat_map(|half| pack_stream(&codec(Format::Gzip), half));
    vec![
        sample("fixed codes", Format::Zlib, &plain, by_zlib_rs(&plain, 6, Strategy::Fixed)),
        sample(
            "a stream stored in another",
            Format::Zlib,
            &inner,
            by_zlib_rs(&inner, 6, Strategy::Default),
        ),
        sample("linked LZ4 after independent", Format::Lz4, &plain, lz4_kinds),
        sample("some dependent blocks", Format::Zlib, &plain, flushed(&plain, seed, either)),
        sample("one frame", Format::Zstd, &plain, zstd.compress(&plain).unwrap()),
        sample("two of wd's files", Format::Gzip, &plain, halves.collect()),
        sample("decoys in gzip", Format::Gzip, &decoys, pack_stream(&gzip, &decoys[..])),
        sample("decoys in deflate", Format::Deflate, &decoys, pack_stream(&raw, &decoys[..])),
        sample("decoys in members", Format::Gzip, &decoys, members(&gzip, &decoys, seed, 200_000)),
        sample("decoys in frames", Format::Zstd, &decoys, members(&zstd, &decoys, seed, 200_000)),
    ]
}

pub fn members(codec: &Codec, mut plain: &[u8], seed: u64, longest: usize) -> Vec<u8> {
    let (mut rng, mut packed) = (Rng::with_seed(seed), Vec::new());
    while !plain.is_empty() {
        let (member, rest) = plain.split_at(rng.usize(..longest).min(plain.len()));
        packed.extend(codec.compress(member).unwrap());
        if codec.format() == Format::Zstd && rng.u8(..8) == 0 {
            packed.extend(b"\x50\x2a\x4d\x18\x04\0\0\0skip");
        }
        plain = rest;
    }
    packed
}

pub fn by_zlib_rs(plain: &[u8], level: i32, strategy: Strategy) -> Vec<u8> {
    let mut deflate =
        Deflate::new_with_config(DeflateConfig { level, strategy, ..DeflateConfig::default() });
    let mut packed = vec![0; plain.len() * 2 + MIB];
    deflate.compress(plain, &mut packed, DeflateFlush::Finish).unwrap();
    packed.truncate(deflate.total_out() as usize);
    packed
}

/// Two frames from another encoder, with both kinds of checksum and a content size.
fn lz4_frames(plain: &[u8], mode: BlockMode) -> Vec<u8> {
    let frame = |(part, size): (&[u8], _)| {
        let info = FrameInfo::new()
            .block_mode(mode)
            .block_size(size)
            .content_size(Some(part.len() as u64));
        let mut encoder = FrameEncoder::with_frame_info(
            info.block_checksums(true).content_checksum(true),
            Vec::new(),
        );
        part.chunks(150_000)
            .for_each(|piece| encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap());
        encoder.finish().unwrap()
    };
    plain
        .chunks(plain.len().div_ceil(2))
        .zip([BlockSize::Max64KB, BlockSize::Max256KB])
        .flat_map(frame)
        .collect()
}

/// zlib from another encoder, with flushes at random places.
pub fn flushed(mut plain: &[u8], seed: u64, flush: impl Fn(&mut Rng) -> DeflateFlush) -> Vec<u8> {
    let (mut rng, mut deflate) = (Rng::with_seed(seed), Deflate::new(3, true, 15));
    let mut packed = vec![0; plain.len() * 2 + MIB];
    while !plain.is_empty() {
        let (block, rest) = plain.split_at(rng.usize(1..100_000).min(plain.len()));
        let flush = if rest.is_empty() { DeflateFlush::Finish } else { flush(&mut rng) };
        deflate.compress(block, &mut packed[deflate.total_out() as usize..], flush).unwrap();
        plain = rest;
    }
    packed.truncate(deflate.total_out() as usize);
    packed
}

/// Noise with valid blocks, members and frames in it, and things that only start like them.
fn decoys(seed: u64, len: usize) -> Vec<u8> {
    let (mut rng, mut data) = (Rng::with_seed(seed), Vec::new());
    while data.len() < len {
        let inner = noise(rng.u64(..), rng.usize(..30_000));
        let stored_len = (inner.len() as u16).to_le_bytes();
        let stored = [&stored_len[..], &stored_len.map(|byte| !byte), &inner].concat();
        data.extend(match rng.u8(..7) {
            0 => codec(Format::Gzip).compress(&inner).unwrap(),
            1 => codec(Format::Zstd).compress(&inner).unwrap(),
            2 => [b"\0\0\xff\xff\0", &stored[..], b"\0\0\0\xff\xff"].concat(),
            3 => [b"\0\0\xff\xff\x01", &stored[..]].concat(),
            5 => codec(Format::Deflate).compress(&prose(inner.len() as u64, 90_000)).unwrap(),
            4 => b"\0\0\xff\xff\x03\0\x1f\x8b\x08\0\x28\xb5\x2f\xfd".to_vec(),
            _ => inner,
        });
    }
    data
}
