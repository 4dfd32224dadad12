//! Deflate, zlib and gzip: which codec takes a whole buffer, a chunk or a stream.

mod body;
mod decoder;
mod encoder;
mod noise;

pub(crate) use body::{BodyDecoder, checksum};
pub(crate) use decoder::Decoder;
pub(crate) use encoder::Encoder;
use libdeflater::{CompressionLvl, Compressor};
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{CHUNK_HISTORY, Compression, Format, Setup, Task},
};

#[cfg(target_arch = "x86_64")]
use crate::chunk_encoder::ChunkEncoder;
use crate::{
    decode::decode_all,
    inflate::Inflater,
    join::{JoinError, Joiner},
};

const LEVELS: usize = 13;
/// Higher levels aim for the best ratio, so they do not look for incompressible runs to store.
const MAX_NOISE_CHECK_LEVEL: i32 = 6;

const NO_HISTORY: Error =
    Error::new(ErrorKind::InvalidSetting, "a primed chunk is shorter than its history");

#[inline]
fn has_small_window(setup: &Setup) -> bool {
    setup.window_bits.is_some_and(|bits| bits < 15)
}

/// libdeflater panics if allocation fails, so this first checks that there is enough memory.
#[cold]
fn new_compressor(valid: CompressionLvl, level: i32) -> Result<Compressor> {
    let needed = if level < 10 { 1 << 20 } else { 9 << 20 };
    if wd_core::spare_memory().is_some_and(|spare| spare < needed) {
        return Err(Error::new(ErrorKind::Limit, "out of memory"));
    }
    Ok(Compressor::new(valid))
}

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct OneShotDeflate {
    compressors: [Option<Compressor>; LEVELS],
    inflater: Option<Inflater>,
    decoder: Option<Box<Decoder>>,
    joiner: Option<Box<Joiner>>,
    encoder: Option<Encoder>,
    #[cfg(target_arch = "x86_64")]
    chunk_encoder: Option<ChunkEncoder>,
}

impl OneShotDeflate {
    #[inline(always)]
    fn compressor(&mut self, level: i32) -> Result<&mut Compressor> {
        let (Ok(valid), Some(slot)) =
            (CompressionLvl::new(level), self.compressors.get_mut(level as usize))
        else {
            return Err(Error::new(ErrorKind::InvalidSetting, "deflate levels run from 0 to 12"));
        };
        Ok(match slot {
            Some(compressor) => compressor,
            empty => empty.insert(new_compressor(valid, level)?),
        })
    }

    #[inline(always)]
    pub(crate) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        if setup.dictionary.is_some() || has_small_window(setup) {
            return self.compress_with_zlib(setup, src, dst);
        }
        let compressor = self.compressor(setup.level)?;
        match setup.format {
            Format::Gzip => compressor.gzip_compress(src, dst),
            Format::Zlib => compressor.zlib_compress(src, dst),
            _ => compressor.deflate_compress(src, dst),
        }
        .map_err(|_| Error::output_full())
    }

    #[inline(never)]
    fn compress_with_zlib(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let encoder = Encoder::reuse(&mut self.encoder, setup, setup.format);
        encoder.load_dictionary(setup)?;
        encoder.run_whole(Task::Finish, src, dst)
    }

    pub(crate) fn compress_chunk(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let checksum = match setup.format {
            Format::Gzip => libdeflater::crc32(src),
            Format::Zlib => libdeflater::adler32(src),
            _ => 0,
        };
        let mut written = 0;
        if has_small_window(setup) {
            written = Encoder::reuse(&mut self.encoder, setup, Format::Deflate).run_whole(
                Task::SyncFlush,
                src,
                dst,
            )?;
        } else if src.is_empty() || !(1..=MAX_NOISE_CHECK_LEVEL).contains(&setup.level) {
            written = self.compress_open_ended(setup.level, src, dst)?;
        } else {
            for (run, is_noise) in noise::Runs::of(src) {
                let level = if is_noise { 0 } else { setup.level };
                written += self.compress_open_ended(level, run, &mut dst[written..])?;
            }
        }
        Ok(Outcome::chunk(src.len(), written, checksum))
    }

    pub(crate) fn compress_primed_chunk(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let (history, plain) = src.split_at_checked(CHUNK_HISTORY).ok_or(NO_HISTORY)?;
        let encoder = Encoder::reuse(&mut self.encoder, setup, Format::Deflate);
        encoder.load_history(history)?;
        let written = encoder.run_whole(Task::SyncFlush, plain, dst)?;
        Ok(Outcome::chunk(src.len(), written, checksum(setup.format, plain)))
    }

    fn compress_open_ended(&mut self, level: i32, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        #[cfg(target_arch = "x86_64")]
        if ChunkEncoder::LEVELS.contains(&level) {
            self.chunk_encoder = self.chunk_encoder.take().or_else(ChunkEncoder::new);
            if let Some(encoder) = &mut self.chunk_encoder {
                return encoder.compress(level, src, dst).ok_or_else(Error::output_full);
            }
        }
        let compressor = self.compressor(level)?;
        let closed = compressor.deflate_compress(src, dst).map_err(|_| Error::output_full())?;
        self.joiner.get_or_insert_with(Joiner::new).reopen(dst, closed).map_err(|error| match error
        {
            JoinError::NoRoom => Error::output_full(),
            JoinError::Malformed => {
                Error::new(ErrorKind::Unavailable, "libdeflate wrote an invalid stream")
            }
        })
    }

    #[inline]
    pub(crate) fn decompress(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        let inflater = self.inflater.get_or_insert_default();
        match inflater.member(setup.format, src, dst) {
            Some((read, written)) if read == src.len() => Ok(written),
            first => decompress_rest(inflater, &mut self.decoder, setup, src, dst, first),
        }
    }
}

/// Continues after a first member that failed to decode, or that more input follows.
#[inline(never)]
fn decompress_rest(
    inflater: &mut Inflater,
    decoder: &mut Option<Box<Decoder>>,
    setup: &Setup,
    mut src: &[u8],
    dst: &mut [u8],
    mut member: Option<(usize, usize)>,
) -> Result<usize> {
    let mut written = 0;
    while let Some((read, produced)) = member {
        (src, written) = (&src[read..], written + produced);
        if !setup.format.has_next_member(src)? {
            return Ok(written);
        }
        member = inflater.member(setup.format, src, &mut dst[written..]);
    }
    // The inflater has no dictionaries, and does not say why it failed.
    let decoder = decoder.get_or_insert_with(|| Box::new(Decoder::new(setup)));
    decoder.restart(setup);
    Ok(written + decode_all(&mut **decoder, setup.format, src, &mut dst[written..])?)
}
