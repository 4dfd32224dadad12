//! Decodes a member's blocks in steps, and reports when it stops between two of them.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format},
};

use crate::inflate::InflateStream;

#[derive(Default)]
pub(crate) struct BodyDecoder {
    stream: InflateStream,
    /// Held back until the output before it has been delivered.
    failure: Option<Error>,
}

impl BodyDecoder {
    /// Runs a [`Task::Inflate`](wd_core::comp::Task::Inflate).
    pub(crate) fn step(
        &mut self,
        format: Format,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let progress = self.stream.step(src, dst);
        self.failure = progress.error;
        self.failure.clone().filter(|_| progress.produced == 0).map_or(Ok(()), Err)?;
        let mut step = Outcome::step(progress.consumed, progress.produced, progress.has_ended);
        step.detail.checksum = checksum(format, &dst[..step.produced]);
        if progress.has_ended {
            self.stream.reset(&[]);
        } else if self.failure.is_none() {
            step.detail.boundary = self.stream.boundary();
        }
        Ok(step)
    }

    /// Runs a [`Task::Resume`](wd_core::comp::Task::Resume).
    pub(crate) fn resume(&mut self, src: &[u8]) -> Result<Outcome<Compression>> {
        let &[used_bits @ 1..=8, byte, ref window @ ..] = src else {
            return Err(Error::new(ErrorKind::InvalidSetting, "that is no place to resume at"));
        };
        self.stream.resume(window, byte, used_bits);
        Ok(Outcome::step(src.len(), 0, false))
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
