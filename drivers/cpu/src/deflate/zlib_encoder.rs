//! Deflate on zlib-rs, for windows under 32 KiB and for level 0.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
};
use zlib_rs::{Deflate, DeflateFlush, Status};

use super::has_small_window;

/// zlib's convention: adding this to the window bits selects the gzip wrapper.
const GZIP_WRAPPER: u8 = 16;

const FAILED: Error =
    Error::new(ErrorKind::InvalidSetting, "the deflate stream is in no state for this");

pub(crate) struct ZlibEncoder {
    deflate: Deflate,
    /// The level, window bits and wrapper that it was created with.
    params: (i32, u8, Format),
}

impl ZlibEncoder {
    /// Whether these are settings that wd's own encoder lacks.
    pub(super) fn takes(setup: &Setup) -> bool {
        setup.level == 0 || has_small_window(setup)
    }

    /// Writes `wrapper`'s header and trailer.
    fn new(params @ (level, window_bits, wrapper): (i32, u8, Format)) -> Self {
        // Level 1 of zlib-rs has only fixed codes, and is a quarter larger than others'.
        let level = if level == 1 { 2 } else { level.clamp(0, 9) };
        let deflate = match wrapper {
            Format::Gzip => Deflate::new(level, true, window_bits + GZIP_WRAPPER),
            _ => Deflate::new(level, wrapper == Format::Zlib, window_bits),
        };
        Self { deflate, params }
    }

    fn params(setup: &Setup, wrapper: Format) -> (i32, u8, Format) {
        (setup.level, setup.window_bits.unwrap_or(15).clamp(9, 15), wrapper)
    }

    /// An encoder for the steps of a stream.
    pub(crate) fn for_stream(setup: &Setup) -> Result<Self> {
        let mut encoder = Self::new(Self::params(setup, Format::Deflate));
        encoder.load_history(setup.dictionary.as_deref().unwrap_or_default())?;
        Ok(encoder)
    }

    /// Returns an encoder that has seen only `history`. It reuses `cached` if it can.
    pub(super) fn reuse<'a>(
        cached: &'a mut Option<Self>,
        setup: &Setup,
        wrapper: Format,
        history: &[u8],
    ) -> Result<&'a mut Self> {
        let params = Self::params(setup, wrapper);
        // After a dictionary, the output of zlib-rs depends on what its window held before the reset.
        cached.take_if(|encoder| {
            encoder.params != params || (setup.level > 0 && !history.is_empty())
        });
        let encoder = cached.get_or_insert_with(|| Self::new(params));
        encoder.deflate.reset();
        encoder.load_history(history)?;
        Ok(encoder)
    }

    fn load_history(&mut self, history: &[u8]) -> Result<()> {
        if !history.is_empty() {
            self.deflate.set_dictionary(history).map_err(|_| FAILED)?;
        }
        Ok(())
    }

    /// Runs `task`, a flush, on all of `src`.
    pub(super) fn run_whole(&mut self, task: Task, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let (mut read, mut written) = (0, 0);
        loop {
            let step = self.step(&src[read..], &mut dst[written..], task)?;
            (read, written) = (read + step.consumed, written + step.produced);
            if step.detail.ended {
                return Ok(written);
            }
            if written == dst.len() {
                return Err(Error::output_full());
            }
        }
    }

    pub(crate) fn step(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
        task: Task,
    ) -> Result<Outcome<Compression>> {
        // zlib-rs counts in 32 bits, and must not flush before the input's true end.
        let (whole_len, src) = (src.len(), &src[..src.len().min(u32::MAX as usize)]);
        let flush = match task {
            _ if src.len() < whole_len => DeflateFlush::NoFlush,
            Task::SyncFlush => DeflateFlush::SyncFlush,
            Task::FullFlush => DeflateFlush::FullFlush,
            Task::Finish => DeflateFlush::Finish,
            _ => DeflateFlush::NoFlush,
        };
        if dst.is_empty() {
            return Ok(Outcome::step(0, 0, false));
        }
        let (read, written) = (self.deflate.total_in(), self.deflate.total_out());
        let status = self.deflate.compress(src, dst, flush).map_err(|_| FAILED)?;
        let consumed = (self.deflate.total_in() - read) as usize;
        let produced = (self.deflate.total_out() - written) as usize;
        let ended = match flush {
            DeflateFlush::NoFlush => false,
            DeflateFlush::Finish => status == Status::StreamEnd,
            _ => consumed == src.len() && produced < dst.len().min(u32::MAX as usize),
        };
        Ok(Outcome::step(consumed, produced, ended))
    }
}
