//! Compresses whole buffers and chunks: which encoder takes which settings.

use libdeflater::{CompressionLvl, Compressor};
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{CHUNK_HISTORY, Compression, Format, Setup, Task, segment::Prefix},
};

use super::{checksum, reopen::Reopener, zlib_encoder::ZlibEncoder};
use crate::deflater::{Deflater, Ending};

pub(super) const NO_MEMORY: Error = Error::new(ErrorKind::Limit, "out of memory");
const NO_HISTORY: Error =
    Error::new(ErrorKind::InvalidSetting, "a primed chunk starts with 32 KiB of history");
const NO_SEGMENT: Error = Error::new(ErrorKind::InvalidSetting, "that is no segment");

/// One thread's encoders, each made on first use.
#[derive(Default)]
pub(crate) struct Compressors {
    deflater: Option<Box<Deflater>>,
    /// For level 0, and for the levels above the deflater's.
    libdeflate: [Option<Compressor>; 13],
    zlib: Option<ZlibEncoder>,
    reopener: Reopener,
}

impl Compressors {
    #[inline(always)]
    pub(crate) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        if setup.level != 0 || !setup.is_plain() {
            return self.encode(setup, src, dst);
        }
        let compressor = libdeflate(&mut self.libdeflate, 0)?;
        match setup.format {
            Format::Gzip => compressor.gzip_compress(src, dst),
            Format::Zlib => compressor.zlib_compress(src, dst),
            _ => compressor.deflate_compress(src, dst),
        }
        .map_err(|_| Error::output_full())
    }

    #[inline(never)]
    fn encode(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let dictionary = setup.dictionary.as_deref().unwrap_or_default();
        if ZlibEncoder::takes(setup) {
            let encoder = ZlibEncoder::reuse(&mut self.zlib, setup, setup.format, dictionary)?;
            return encoder.run_whole(Task::Finish, src, dst);
        }
        let mut len = put_header(setup, dst)?;
        len += self.deflate(setup.level, dictionary, src, Ending::Final, &mut dst[len..])?;
        let (checksum, rest) = (checksum(setup.format, src), &mut dst[len..]);
        Ok(len
            + match setup.format {
                Format::Gzip => {
                    put([checksum, src.len() as u32].map(u32::to_le_bytes).as_flattened(), rest)?
                }
                Format::Zlib => put(&checksum.to_be_bytes(), rest)?,
                _ => 0,
            })
    }

    /// Runs a [`Task::Chunk`] or a [`Task::PrimedChunk`].
    pub(crate) fn compress_chunk(
        &mut self,
        setup: &Setup,
        task: Task,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let history_len = if task == Task::PrimedChunk { CHUNK_HISTORY } else { 0 };
        let (history, plain) = src.split_at_checked(history_len).ok_or(NO_HISTORY)?;
        let written = if ZlibEncoder::takes(setup) {
            let encoder = ZlibEncoder::reuse(&mut self.zlib, setup, Format::Deflate, history)?;
            encoder.run_whole(Task::SyncFlush, plain, dst)?
        } else {
            self.deflate(setup.level, history, plain, Ending::Sync, dst)?
        };
        Ok(Outcome::chunk(src.len(), written, checksum(setup.format, plain)))
    }

    /// Runs a [`Task::Segment`].
    pub(crate) fn compress_segment(
        &mut self,
        level: i32,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let (prefix, history, plain) = Prefix::split(src).ok_or(NO_SEGMENT)?;
        let ending = if prefix.is_final { Ending::Final } else { Ending::Sync };
        let mut outcome =
            Outcome::chunk(src.len(), self.deflate(level, history, plain, ending, dst)?, 0);
        outcome.detail.boundary = self.deflater.as_ref().and_then(|it| it.final_bits());
        Ok(outcome)
    }

    /// Above its own levels, the deflater competes with libdeflate. That one parses better, but takes no
    /// history and misses some long matches.
    fn deflate(
        &mut self,
        level: i32,
        history: &[u8],
        src: &[u8],
        ending: Ending,
        dst: &mut [u8],
    ) -> Result<usize> {
        let deflater = match &mut self.deflater {
            Some(deflater) => deflater,
            empty => empty.insert(Deflater::new().ok_or(NO_MEMORY)?),
        };
        let mut own = |dst: &mut [u8]| {
            deflater.start(level, history, Some(src.len()));
            deflater.push(src, ending, dst).ok_or_else(Error::output_full)
        };
        let first = own(dst);
        if Deflater::LEVELS.contains(&level) {
            return first;
        }
        let to_beat = first.unwrap_or(usize::MAX);
        let theirs = match libdeflate(&mut self.libdeflate, level)?.deflate_compress(src, dst) {
            Ok(len) if ending == Ending::Sync => self.reopener.reopen(dst, len, src.len()),
            result => result.map_err(|_| Error::output_full()),
        };
        match theirs {
            Ok(len) if len <= to_beat => Ok(len),
            Err(error) if error.kind() != ErrorKind::OutputFull => Err(error),
            // This is rare enough that doing it again is better than keeping a second buffer.
            _ => own(dst),
        }
    }
}

#[inline(always)]
fn libdeflate(compressors: &mut [Option<Compressor>], level: i32) -> Result<&mut Compressor> {
    /// libdeflater panics if allocation fails, so this first checks that there is enough memory.
    #[cold]
    fn new(level: CompressionLvl) -> Result<Compressor> {
        let needed = if i32::from(level) == 0 { 1 << 20 } else { 9 << 20 };
        let is_short = wd_core::spare_memory().is_some_and(|spare| spare < needed);
        if is_short { Err(NO_MEMORY) } else { Ok(Compressor::new(level)) }
    }
    let (Ok(valid), Some(slot)) = (CompressionLvl::new(level), compressors.get_mut(level as usize))
    else {
        return Err(Error::new(ErrorKind::InvalidSetting, "deflate levels run from 0 to 12"));
    };
    Ok(match slot {
        Some(compressor) => compressor,
        empty => empty.insert(new(valid)?),
    })
}

/// Writes the plainest header, which hints at the level as libdeflate's does.
fn put_header(setup: &Setup, dst: &mut [u8]) -> Result<usize> {
    let (gzip_hint, zlib_hint) = match setup.level {
        ..2 => (4, 0),
        2..6 => (0, 1),
        6..8 => (0, 2),
        _ => (2, 3),
    };
    let zlib = |flags: u16| (0x7800 | zlib_hint << 6 | flags).next_multiple_of(31).to_be_bytes();
    match (setup.format, &setup.dictionary) {
        (Format::Gzip, _) => put(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, gzip_hint, 0xff], dst),
        (Format::Zlib, None) => put(&zlib(0), dst),
        (Format::Zlib, Some(dictionary)) => {
            let ([a, b], [c, d, e, f]) =
                (zlib(1 << 5), libdeflater::adler32(dictionary).to_be_bytes());
            put(&[a, b, c, d, e, f], dst)
        }
        _ => Ok(0),
    }
}

fn put(bytes: &[u8], dst: &mut [u8]) -> Result<usize> {
    dst.get_mut(..bytes.len()).ok_or_else(Error::output_full)?.copy_from_slice(bytes);
    Ok(bytes.len())
}
