//! Sync calls through wd or straight to the codec library, in the same loop on the same buffers.

use std::{fs, hint::black_box, path::PathBuf};

use clap::{Args, ValueEnum};
use wd_comp::{Codec, Format};

use crate::{Result, direct};

#[derive(Args)]
pub struct Options {
    route: Route,
    format: Format,
    direction: Direction,
    /// The data. Requests take its pages in turn.
    file: PathBuf,
    #[arg(long)]
    page_size: usize,
    #[arg(long)]
    requests: usize,
    #[arg(long)]
    level: Option<i32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Route {
    Wd,
    Direct,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Direction {
    Compress,
    Decompress,
}

/// Whole-buffer calls that return the bytes written, and panic on failure.
pub trait BlockCodec {
    fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize;
    fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize;
}

impl BlockCodec for Codec {
    fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        self.compress_into(src, dst).expect("wd compresses")
    }

    fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        self.decompress_into(src, dst).expect("wd decompresses")
    }
}

pub fn run(options: &Options) -> Result<()> {
    let level = level(options);
    match options.format {
        Format::Deflate => repeat(options, direct::Deflate::new(level)),
        Format::Zlib => repeat(options, direct::Zlib::new(level)),
        Format::Gzip => repeat(options, direct::Gzip::new(level)),
        Format::Zstd => repeat(options, direct::Zstd::new(level)),
        Format::Lz4 => repeat(options, direct::Lz4Frame::new(level)),
        Format::Lz4Block => repeat(options, direct::Lz4Block::new()),
        other => Err(format!("no direct codec for {other}").into()),
    }
}

/// wd writes deflate itself at all levels but 0, so only there can the library be called for the same work.
fn level(options: &Options) -> i32 {
    let stores = options.format.is_deflate() && matches!(options.direction, Direction::Compress);
    options.level.unwrap_or(if stores { 0 } else { options.format.default_level() })
}

fn repeat(options: &Options, mut direct: impl BlockCodec) -> Result<()> {
    let mut wd = Codec::builder(options.format).level(level(options)).build()?;
    let data = fs::read(&options.file)?;
    let pages: Vec<_> = data.chunks_exact(options.page_size).collect();
    if pages.is_empty() {
        return Err("the file is shorter than a page".into());
    }
    // liblz4's frame calls ask for room for a whole block.
    let mut dst = vec![0; wd.bound(options.page_size.max(64 << 10))];
    let packed: Vec<_> = pages
        .iter()
        .map(|page| pack_alike(options, &mut wd, &mut direct, page, &mut dst))
        .collect();
    let inputs = match options.direction {
        Direction::Compress => pages,
        Direction::Decompress => packed.iter().map(Vec::as_slice).collect(),
    };
    match options.route {
        Route::Wd => call_in_turn(options, &mut wd, &inputs, &mut dst),
        Route::Direct => call_in_turn(options, &mut direct, &inputs, &mut dst),
    }
    Ok(())
}

/// Equal output bytes prove that both routes run with equal settings.
fn pack_alike(
    options: &Options,
    wd: &mut Codec,
    direct: &mut impl BlockCodec,
    page: &[u8],
    dst: &mut [u8],
) -> Vec<u8> {
    let len = wd.pack(page, dst);
    let packed = dst[..len].to_vec();
    let len = direct.pack(page, dst);
    let is_wds_own = options.format.is_deflate() && level(options) > 0;
    assert!(is_wds_own || dst[..len] == packed, "wd and the library write different bytes");
    for codec in [wd as &mut dyn BlockCodec, direct] {
        dst.fill(0);
        let len = codec.unpack(&packed, dst);
        assert!(dst[..len] == *page, "a page does not survive the round trip");
    }
    packed
}

#[inline(never)]
fn call_in_turn(options: &Options, codec: &mut impl BlockCodec, inputs: &[&[u8]], dst: &mut [u8]) {
    for &src in inputs.iter().cycle().take(options.requests) {
        // Hidden, so that the optimiser cannot lift a part of the call out of the loop.
        let codec = black_box(&mut *codec);
        black_box(match options.direction {
            Direction::Compress => codec.pack(src, dst),
            Direction::Decompress => codec.unpack(src, dst),
        });
    }
}
