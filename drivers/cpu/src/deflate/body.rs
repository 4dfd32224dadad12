//! Streaming inflate of raw deflate blocks, which reports when it stops right after a sync marker.

use wd_core::{
    Error, Outcome, Result,
    comp::{Compression, Format},
};
use zlib_rs::{Inflate, InflateFlush, Status};

use super::decoder::classify;

/// Stopping at every block is slow, so it is done only this near the end of the input.
const MARKER_SCAN_BYTES: usize = 8;

pub(crate) struct BodyDecoder {
    format: Format,
    inflate: Inflate,
    /// The totals in and out at the last place known to be the end of a block.
    boundary: (u64, u64),
    /// Held back until the output before it has been delivered.
    failure: Option<Error>,
}

impl BodyDecoder {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, inflate: Inflate::new(false, 15), boundary: (0, 0), failure: None }
    }

    pub(crate) fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let mut step = Outcome::step(0, 0, false);
        if let Err(failure) = self.decode(src, dst, &mut step) {
            if step.produced == 0 {
                return Err(failure);
            }
            self.failure = Some(failure);
        }
        if step.detail.ended {
            self.inflate.reset(false);
            self.boundary = self.totals();
        }
        step.detail.checksum = checksum(self.format, &dst[..step.produced]);
        Ok(step)
    }

    fn decode(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
        step: &mut Outcome<Compression>,
    ) -> Result<()> {
        if src.len() > MARKER_SCAN_BYTES {
            self.inflate(&src[..src.len() - MARKER_SCAN_BYTES], dst, InflateFlush::NoFlush, step)?;
            if step.detail.ended || step.produced == dst.len() {
                return Ok(());
            }
        }
        loop {
            let before = step.consumed;
            self.inflate(src, dst, InflateFlush::Block, step)?;
            if step.detail.ended || step.produced == dst.len() {
                return Ok(());
            }
            if step.consumed == src.len() {
                // The bit buffer of zlib-rs may still hold whole blocks.
                return self.inflate(src, dst, InflateFlush::NoFlush, step);
            }
            // With both input and output space left, zlib-rs stops only at the end of a block. An
            // empty block in fixed codes ends in zeros, and one in dynamic codes takes more than 47
            // bits. So a block that passes this test is an empty stored block, and no bits are left
            // over.
            let (read, written) = self.totals();
            let is_marker = written == self.boundary.1
                && (4..=5).contains(&(read - self.boundary.0))
                && src[before..step.consumed].ends_with(&[0xff]);
            self.boundary = (read, written);
            if is_marker && step.consumed + 1 == src.len() {
                // It may have been the final block.
                self.inflate(&src[..step.consumed], dst, InflateFlush::NoFlush, step)?;
                step.detail.at_marker = !step.detail.ended;
                return Ok(());
            }
        }
    }

    /// One call of zlib-rs on what `step` has left of the buffers.
    fn inflate(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
        flush: InflateFlush,
        step: &mut Outcome<Compression>,
    ) -> Result<()> {
        let (read, written) = self.totals();
        let status =
            self.inflate.decompress(&src[step.consumed..], &mut dst[step.produced..], flush);
        step.consumed += (self.inflate.total_in() - read) as usize;
        step.produced += (self.inflate.total_out() - written) as usize;
        let status = status.map_err(|error| classify(error, self.inflate.error_message()))?;
        step.detail.ended = status == Status::StreamEnd;
        Ok(())
    }

    fn totals(&self) -> (u64, u64) {
        (self.inflate.total_in(), self.inflate.total_out())
    }
}

/// The checksum that `format` keeps of `plain`, or 0.
pub(crate) fn checksum(format: Format, plain: &[u8]) -> u32 {
    match format {
        Format::Gzip => libdeflater::crc32(plain),
        Format::Zlib => libdeflater::adler32(plain),
        _ => 0,
    }
}
