//! Decompressing Zstandard, on libzstd.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup},
};
use zstd_safe::{DCtx, ErrorCode, InBuffer, OutBuffer, zstd_sys::ZSTD_ErrorCode};

use crate::decode::{self, decode_all};

pub(crate) const OUT_OF_MEMORY: Error = Error::new(ErrorKind::Limit, "out of memory");

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Blocks {
    decompressor: Option<DCtx<'static>>,
}

impl Blocks {
    #[inline]
    pub(crate) fn decompress(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        if src.is_empty() {
            return Err(Error::truncated());
        }
        let context = match &mut self.decompressor {
            Some(context) => context,
            empty => empty.insert(DCtx::try_create().ok_or(OUT_OF_MEMORY)?),
        };
        match context.decompress(dst, src) {
            Ok(produced) => Ok(produced),
            Err(code) => diagnose(code, setup, src, dst),
        }
    }
}

/// The one-shot call gives one code for truncated and for trailing data; a stream tells them apart.
#[cold]
fn diagnose(code: ErrorCode, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    match classify(code) {
        error if error.kind() == ErrorKind::OutputFull => Err(error),
        error => decode_all(&mut Decoder::new(setup)?, Format::Zstd, src, dst).and(Err(error)),
    }
}

pub(crate) struct Decoder(DCtx<'static>);

impl Decoder {
    pub(crate) fn new(_setup: &Setup) -> Result<Self> {
        DCtx::try_create().map(Self).ok_or(OUT_OF_MEMORY)
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (mut input, mut output) = (InBuffer::around(src), OutBuffer::around(dst));
        let wanted = self.0.decompress_stream(&mut output, &mut input).map_err(|code| {
            // A stream never lacks room, so the frame holds more than its header says.
            match classify(code) {
                error if error.kind() != ErrorKind::OutputFull => error,
                _ => Error::new(ErrorKind::Corrupt, "a frame is longer than its header says"),
            }
        })?;
        Ok(Outcome::step(input.pos(), output.pos(), wanted == 0))
    }
}

#[cold]
pub(crate) fn classify(code: ErrorCode) -> Error {
    use ZSTD_ErrorCode::*;
    let is = |kind| zstd_safe::is_error_kind(code, kind);
    if is(ZSTD_error_dstSize_tooSmall) {
        Error::output_full()
    } else if is(ZSTD_error_checksum_wrong) {
        Error::new(ErrorKind::Checksum, "the data does not match its stored checksum")
    } else if is(ZSTD_error_dictionary_wrong) {
        Error::new(ErrorKind::DictionaryNeeded, "the frame was written with a dictionary")
    } else if is(ZSTD_error_frameParameter_windowTooLarge) {
        Error::new(ErrorKind::Limit, "the frame needs a window of more than 128 MiB")
    } else if is(ZSTD_error_memory_allocation) {
        OUT_OF_MEMORY
    } else {
        Error::new(ErrorKind::Corrupt, zstd_safe::get_error_name(code))
    }
}
