//! Zstandard on libzstd.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
};
use zstd_safe::{
    CCtx, CParameter, DCtx, ErrorCode, InBuffer, OutBuffer, ResetDirective,
    zstd_sys::{ZSTD_EndDirective, ZSTD_ErrorCode},
};

use crate::decode::{self, decode_all};

const OUT_OF_MEMORY: Error = Error::new(ErrorKind::Limit, "out of memory");

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Blocks {
    /// With the level that it is set to.
    compressor: Option<(CCtx<'static>, i32)>,
    decompressor: Option<DCtx<'static>>,
}

impl Blocks {
    #[inline]
    pub(crate) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let (context, level) = match &mut self.compressor {
            Some(compressor) => compressor,
            empty => empty.insert((new_compressor(setup)?, setup.level)),
        };
        if *level != setup.level {
            // A call that ran out of room leaves its frame open, and the level locked.
            context.reset(ResetDirective::SessionOnly).map_err(classify)?;
            context.set_parameter(CParameter::CompressionLevel(setup.level)).map_err(classify)?;
            *level = setup.level;
        }
        context.compress2(dst, src).map_err(classify)
    }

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

fn new_compressor(setup: &Setup) -> Result<CCtx<'static>> {
    let mut context = CCtx::try_create().ok_or(OUT_OF_MEMORY)?;
    context.set_parameter(CParameter::CompressionLevel(setup.level)).map_err(classify)?;
    context.set_parameter(CParameter::ChecksumFlag(true)).map_err(classify)?;
    Ok(context)
}

pub(crate) struct Encoder(CCtx<'static>);

impl Encoder {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let mut context = new_compressor(setup)?;
        let threads = u32::try_from(setup.stream_threads).unwrap_or(u32::MAX);
        context.set_parameter(CParameter::NbWorkers(threads)).map_err(classify)?;
        Ok(Self(context))
    }

    pub(crate) fn step(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
        task: Task,
    ) -> Result<Outcome<Compression>> {
        let directive = match task {
            Task::Finish => ZSTD_EndDirective::ZSTD_e_end,
            _ => ZSTD_EndDirective::ZSTD_e_continue,
        };
        let (mut input, mut output) = (InBuffer::around(src), OutBuffer::around(dst));
        let held = self.0.compress_stream2(&mut output, &mut input, directive).map_err(classify)?;
        let ended = task == Task::Finish && held == 0 && input.pos() == src.len();
        Ok(Outcome::step(input.pos(), output.pos(), ended))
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
fn classify(code: ErrorCode) -> Error {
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
