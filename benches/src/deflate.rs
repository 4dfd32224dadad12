//! Times gzip compressors on one thread, in turns.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::{Args, ValueEnum};
use flate2::{Compression, write::GzEncoder};
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use wd_comp::{Codec, Format, Preference};

use crate::Result;

/// The bytes that a writer is given at a time.
const WRITE_LEN: usize = 64 << 10;

#[derive(Args)]
pub struct Options {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[arg(long, required = true, value_delimiter = ',')]
    contenders: Vec<Contender>,
    #[arg(long)]
    level: u8,
    /// Cut each file into blocks of this many bytes, and compress each by itself.
    #[arg(long, default_value_t = usize::MAX)]
    block: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Contender {
    /// `Codec::compress_into`.
    Wd,
    /// `Codec::writer`.
    WdWriter,
    /// One call, on state that is reused.
    Libdeflate,
    /// flate2's writer, on zlib-rs.
    ZlibRs,
}

/// Writes one gzip member, and returns its length.
type Pack = Box<dyn FnMut(&[u8], &mut [u8]) -> Result<usize>>;

/// Prints a line for each contender: the seconds that it took for all files, and the bytes that it
/// wrote. They take turns file by file, so that a change in the machine's speed hits them alike.
pub fn run(options: &Options) -> Result<()> {
    let packs = options.contenders.iter().map(|&contender| new_pack(contender, options.level));
    let mut packs = packs.collect::<Result<Vec<_>>>()?;
    let mut totals = vec![(Duration::ZERO, 0); packs.len()];
    for (turn, file) in options.files.iter().enumerate() {
        let data = fs::read(file)?;
        // Whoever goes first finds the caches cold.
        for index in (0..packs.len()).map(|index| (index + turn) % options.contenders.len()) {
            let (time, len) = measure(&mut packs[index], &data, options.block)?;
            totals[index] = (totals[index].0 + time, totals[index].1 + len);
        }
    }
    totals.iter().for_each(|(time, len)| println!("{} {len}", time.as_secs_f64()));
    Ok(())
}

fn measure(pack: &mut Pack, data: &[u8], block: usize) -> Result<(Duration, usize)> {
    let blocks = data.chunks(block);
    // Not zeros, so that the pages are touched before the clock starts.
    let mut packed = vec![1; blocks.clone().map(|block| Format::Gzip.bound(block.len())).sum()];
    let (mut ends, mut end) = (Vec::with_capacity(blocks.len()), 0);
    let start = Instant::now();
    for block in blocks.clone() {
        end += pack(block, &mut packed[end..])?;
        ends.push(end);
    }
    let time = start.elapsed();

    let (mut decompressor, mut plain) = (Decompressor::new(), vec![0; data.len().min(block)]);
    for ((block, &start), &end) in blocks.zip([0].iter().chain(&ends)).zip(&ends) {
        let len = decompressor.gzip_decompress(&packed[start..end], &mut plain)?;
        assert!(plain[..len] == *block, "a block came back changed");
    }
    Ok((time, end))
}

fn new_pack(contender: Contender, level: u8) -> Result<Pack> {
    let wd = Codec::builder(Format::Gzip).level(level.into()).preference(Preference::CpuOnly);
    let wd = wd.build()?;
    let mut pack: Pack = match contender {
        Contender::Wd => Box::new(move |src, dst| Ok(wd.compress_into(src, dst)?)),
        Contender::WdWriter => Box::new(move |src, dst| {
            let room = dst.len();
            Ok(room - write_pieces(wd.writer(dst)?, src)?.finish()?.len())
        }),
        Contender::Libdeflate => {
            let level = CompressionLvl::new(level.into()).map_err(|_| "no such level")?;
            let mut compressor = Compressor::new(level);
            Box::new(move |src, dst| Ok(compressor.gzip_compress(src, dst)?))
        }
        Contender::ZlibRs => Box::new(move |src, dst| {
            let room = dst.len();
            let writer = GzEncoder::new(dst, Compression::new(level.into()));
            Ok(room - write_pieces(writer, src)?.finish()?.len())
        }),
    };
    // State that is made on first use is not part of the time.
    pack(&[0; 4096], &mut [0; 8192])?;
    Ok(pack)
}

fn write_pieces<W: Write>(mut writer: W, src: &[u8]) -> Result<W> {
    src.chunks(WRITE_LEN).try_for_each(|piece| writer.write_all(piece))?;
    Ok(writer)
}
