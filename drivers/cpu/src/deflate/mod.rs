//! Deflate, zlib and gzip: whole buffers on libdeflate, streams on zlib-rs.

mod decoder;
mod inflater;

pub(crate) use decoder::Decoder;
use inflater::Inflater;
use libdeflater::{CompressionLvl, Compressor};
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup},
};

use crate::{
    decode::decode_all,
    join::{JoinError, Joiner},
};

const LEVELS: usize = 13;

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Blocks {
    compressors: [Option<Compressor>; LEVELS],
    inflater: Option<Inflater>,
    joiner: Option<Box<Joiner>>,
}

impl Blocks {
    #[inline]
    fn compressor(&mut self, level: i32) -> Result<&mut Compressor> {
        let (Ok(valid), Some(slot)) =
            (CompressionLvl::new(level), self.compressors.get_mut(level as usize))
        else {
            return Err(Error::new(ErrorKind::InvalidSetting, "deflate levels run from 0 to 12"));
        };
        Ok(slot.get_or_insert_with(|| Compressor::new(valid)))
    }

    #[inline]
    pub(crate) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let compressor = self.compressor(setup.level)?;
        match setup.format {
            Format::Gzip => compressor.gzip_compress(src, dst),
            Format::Zlib => compressor.zlib_compress(src, dst),
            _ => compressor.deflate_compress(src, dst),
        }
        .map_err(|_| Error::output_full())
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
        let compressor = self.compressor(setup.level)?;
        let closed = compressor.deflate_compress(src, dst).map_err(|_| Error::output_full())?;
        match self.joiner.get_or_insert_with(Joiner::new).reopen(dst, closed) {
            Ok(produced) => Ok(Outcome::chunk(src.len(), produced, checksum)),
            Err(JoinError::NoRoom) => Err(Error::output_full()),
            Err(JoinError::Malformed) => {
                Err(Error::new(ErrorKind::Unavailable, "libdeflate wrote an invalid stream"))
            }
        }
    }

    #[inline]
    pub(crate) fn decompress(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        let inflater = match &mut self.inflater {
            Some(inflater) => inflater,
            empty => empty.insert(Inflater::new()?),
        };
        let (mut rest, mut written) = (src, 0);
        loop {
            let Some((read, produced)) = inflater.member(setup.format, rest, &mut dst[written..])
            else {
                return Ok(written + diagnose(setup, rest, &mut dst[written..])?);
            };
            rest = &rest[read..];
            written += produced;
            if rest.is_empty() || !setup.format.has_next_member(rest)? {
                return Ok(written);
            }
        }
    }
}

/// libdeflate does not say why it failed; the streaming decoder does.
#[cold]
fn diagnose(setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    decode_all(&mut Decoder::new(setup), setup.format, src, dst)
}
