//! Decompressing into a vector, whose size is not known ahead.

use wd_core::comp::Task;

use super::{
    Decoder,
    end_tracker::MISSING_BGZF_END,
    parallel::{ParallelStream, decodes_in_parallel},
    too_much_output,
};
use crate::{
    Codec, Error, ErrorKind, Format, Result, bgzf,
    block::{trimmed, zeroed},
};

/// The first guess at a decoded size is never more than this many times the input, whatever the
/// input claims. Beyond it, memory grows only with what has really been decoded.
const TRUSTED_RATIO: usize = 16;
const USUAL_RATIO: usize = 4;
const SMALLEST_GUESS: usize = 4096;
/// With less input, starting the threads takes too much of their gain.
const MIN_PARALLEL_LEN: usize = 2 << 20;
const NO_MEMORY: Error = Error::new(ErrorKind::Limit, "the decoded data does not fit in memory");

impl Codec {
    /// Decompresses every member or frame of `src` into a new vector, of at most
    /// [`max_output`](crate::CodecBuilder::max_output) bytes. From 2 MiB of input, gzip, zlib and deflate
    /// are decoded on all the engine's threads.
    pub fn decompress(&self, src: &[u8]) -> Result<Vec<u8>> {
        let limit = usize::try_from(self.streams.max_output).unwrap_or(usize::MAX);
        let times = |ratio| src.len().saturating_mul(ratio).max(SMALLEST_GUESS).min(limit);
        // Ignore a stated length far below the input's size: it describes only one of many members.
        let claim = claimed_len(self.format(), src).filter(|&len| len + 64 >= src.len() as u64 / 2);
        if self.is_worth_decoding_ahead(src.len()) {
            let expected = claim
                .map_or(times(USUAL_RATIO), |len| len.min(times(TRUSTED_RATIO) as u64) as usize);
            return self.decompress_ahead(src, expected);
        }
        // If a guess does not fit in memory, the real size still may.
        let guess = |len| zeroed(len).unwrap_or_default();
        // A raw LZ4 block cannot be streamed, and some devices take only whole buffers.
        let can_stream = || self.session.input_lengths(Task::Decode).is_some();
        let mut dst = match claim {
            Some(len) if len > times(TRUSTED_RATIO) as u64 && can_stream() => {
                return self.decompress_growing(src, guess(times(TRUSTED_RATIO)), limit);
            }
            Some(len) => guess(len.min(times(TRUSTED_RATIO) as u64) as usize),
            None => guess(times(USUAL_RATIO)),
        };
        loop {
            match self.session.call(Task::Decompress, src, &mut dst) {
                Ok(done) if self.lacks_bgzf_end(src, done.produced) => {
                    return Err(MISSING_BGZF_END);
                }
                Ok(done) => return Ok(trimmed(dst, done.produced)),
                Err(error) if self.is_allowed_trailing_data(&error) => {
                    return self.decompress_growing(src, dst, limit);
                }
                Err(error) if error.kind() != ErrorKind::OutputFull => return Err(error),
                Err(_) if dst.len() == limit => return Err(too_much_output(limit as u64)),
                Err(_) if !can_stream() => grow(&mut dst, limit)?,
                Err(_) => return self.decompress_growing(src, dst, limit),
            }
        }
    }

    /// A device that takes only whole buffers must not be left out.
    fn is_worth_decoding_ahead(&self, len: usize) -> bool {
        len >= MIN_PARALLEL_LEN
            && self.format().is_deflate()
            && decodes_in_parallel(self)
            && self.session.devices_also_take(Task::Decompress, len, Task::DecodePiece)
    }

    fn decompress_ahead(&self, src: &[u8], expected: usize) -> Result<Vec<u8>> {
        let (mut stream, mut dst) = (ParallelStream::new(self, src), Vec::new());
        // If the guess does not fit in memory, the real size still may.
        let _ = dst.try_reserve_exact(expected);
        while stream.advance()?.is_none() {
            dst.try_reserve(stream.output().len()).map_err(|_| NO_MEMORY)?;
            dst.extend_from_slice(stream.output());
        }
        dst.shrink_to_fit();
        Ok(dst)
    }

    /// `src` has decoded to `len` bytes.
    fn lacks_bgzf_end(&self, src: &[u8], len: usize) -> bool {
        // One plain member, the usual case, needs no search.
        let is_plain = || {
            claimed_len(Format::Gzip, src) == Some(len as u64)
                && bgzf::data_block_len(src).is_none()
        };
        self.format() == Format::Gzip
            && !self.streams.allows_missing_bgzf_end
            && !is_plain()
            && bgzf::ends_with_data_block(src)
    }

    fn decompress_growing(&self, src: &[u8], mut dst: Vec<u8>, limit: usize) -> Result<Vec<u8>> {
        let len = self.decode_buffer(|mut decoder| {
            let (mut read, mut written) = (0, 0);
            decoder.stream.rely_on_seeking();
            loop {
                if written == dst.len() {
                    grow(&mut dst, limit)?;
                }
                let step = decoder.step(&src[read..], &mut dst[written..], true)?;
                read = read + step.consumed - decoder.take_rewind().unwrap_or(0) as usize;
                written += step.produced;
                if let Some(end) = step.end {
                    return decoder.check_end(end).map(|_| written);
                }
            }
        })?;
        Ok(trimmed(dst, len))
    }

    /// Runs `decode` on a new decoder. The caller sees no output before the call returns, so if a
    /// device loses the stream, decoding can start over on the CPU.
    pub(super) fn decode_buffer<T>(
        &self,
        mut decode: impl FnMut(Decoder) -> Result<T>,
    ) -> Result<T> {
        decode(Decoder::new(self)).or_else(|error| {
            if error.kind() != ErrorKind::StreamLost {
                return Err(error);
            }
            let mut decoder = Decoder::new(self);
            decoder.stream.avoid_hardware(self, &error);
            decode(decoder)
        })
    }
}

/// The decoded length that the last gzip member or the first frame states, up to 2^62.
fn claimed_len(format: Format, src: &[u8]) -> Option<u64> {
    let number = |at: usize, len: usize| {
        let bytes = src.get(at..at + len)?.iter().rev();
        Some(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)).min(1 << 62))
    };
    match (format, src) {
        (Format::Gzip, _) => number(src.len().checked_sub(4)?, 4),
        (Format::Lz4, &[0x04, 0x22, 0x4d, 0x18, flags, ..]) if flags & 8 != 0 => number(6, 8),
        (Format::Zstd, &[0x28, 0xb5, 0x2f, 0xfd, flags, ..]) => {
            let has_window_byte = flags & 0x20 == 0;
            let at = 5 + usize::from(has_window_byte) + [0, 1, 2, 4][usize::from(flags & 3)];
            match flags >> 6 {
                0 if has_window_byte => None,
                1 => Some(number(at, 2)? + 256),
                code => number(at, 1 << code),
            }
        }
        _ => None,
    }
}

fn grow(buffer: &mut Vec<u8>, limit: usize) -> Result<()> {
    let extra = buffer.len().max(SMALLEST_GUESS).min(limit - buffer.len());
    buffer.try_reserve_exact(extra).map_err(|_| NO_MEMORY)?;
    buffer.resize(buffer.len() + extra, 0);
    Ok(())
}
