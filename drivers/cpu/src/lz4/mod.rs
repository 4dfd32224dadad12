//! LZ4 blocks and frames on liblz4.

mod decoder;
mod dictionary;
mod ffi;
mod legacy;
mod measure;

pub(crate) use decoder::{Decoder, Decompressor, decompress_block};
use wd_core::{
    Error, Result,
    comp::{LZ4_CHUNK_BLOCK, Setup},
};
use xxhash_rust::xxh32::xxh32;

pub(crate) const MAX_BLOCK_INPUT: usize = 0x7e00_0000;

/// In a block's size word: the block is not compressed.
const STORED: u32 = 1 << 31;

/// Frame headers for independent blocks with a content checksum, by the largest block. Decoders
/// size their buffers from it, so small frames declare small blocks.
const HEADER_64K: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x64, 0x40, 0xa7];
const HEADER_1M: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x64, 0x60, 0x85];

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct OneShotLz4 {
    compressor: ffi::Compressor,
}

impl OneShotLz4 {
    #[inline(always)]
    pub(crate) fn compress_block(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        match self.compressor.compress(setup, src, dst) {
            Some(len) => Ok(len),
            None => Err(Error::output_full()),
        }
    }

    /// Writes `src` as the blocks of a frame.
    #[inline]
    pub(crate) fn compress_chunk(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        let mut written = 0;
        for block in src.chunks(LZ4_CHUNK_BLOCK) {
            let (size_word, room) =
                dst[written..].split_first_chunk_mut().ok_or(Error::output_full())?;
            let worthwhile = room.len().min(block.len() - 1);
            let size = match self.compressor.compress(setup, block, &mut room[..worthwhile]) {
                Some(len) => len as u32,
                None => {
                    room.get_mut(..block.len()).ok_or(Error::output_full())?.copy_from_slice(block);
                    block.len() as u32 | STORED
                }
            };
            *size_word = size.to_le_bytes();
            written += size_word.len() + (size & !STORED) as usize;
        }
        Ok(written)
    }

    /// Frames are put together here because liblz4's own call refuses any buffer smaller than the
    /// worst case, even if the result would fit.
    #[inline]
    pub(crate) fn compress_frame(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        let (header, body) = dst.split_first_chunk_mut().ok_or(Error::output_full())?;
        *header = if src.len() <= 64 << 10 { HEADER_64K } else { HEADER_1M };
        let blocks = self.compress_chunk(setup, src, body)?;
        let trailer = body[blocks..].first_chunk_mut().ok_or(Error::output_full())?;
        // Four zero bytes mark the end, then comes the checksum.
        *trailer = (u64::from(xxh32(src, 0)) << 32).to_le_bytes();
        Ok(header.len() + blocks + trailer.len())
    }
}
