//! Decoding zstd: whole buffers and streams.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Dictionary, Format, Setup},
};
use zstd_safe::{
    DCtx, DDict, DParameter, ErrorCode, InBuffer, OutBuffer,
    zstd_sys::ZSTD_ErrorCode::ZSTD_error_dictionary_wrong,
};

use super::{BAD_DICTIONARY, OUT_OF_MEMORY, classify, window};
use crate::decode::{self, PartialField, decode_all, dictionary_error};

/// Input that is cheap to decode twice, should it prove to hold several frames.
const SMALL_INPUT: usize = 16 << 10;
/// A thread may serve several codecs in turn.
const KEPT_DICTIONARIES: usize = 8;

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Decompressor {
    context: Option<DCtx<'static>>,
    /// The most recently used comes last.
    digested: Vec<(Dictionary, DDict<'static>)>,
}

impl Decompressor {
    /// Fast path: if a small first frame accounts for all the output, there is no need to scan for
    /// later frames with too large a window.
    #[inline(always)]
    pub(crate) fn run(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        if let (Some(context), None) = (&mut self.context, &setup.dictionary)
            && let Some(len) = window::small_content_len(src)
            && src.len() <= SMALL_INPUT
            && len >> setup.max_window_bits == 0
            && let Ok(produced) = context.decompress(dst, src)
            && produced == len
        {
            return Ok(len);
        }
        self.run_with_checks(setup, src, dst)
    }

    #[inline(never)]
    fn run_with_checks(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        if src.is_empty() || window::any_exceeds(src, setup.max_window_bits) {
            return decode_as_stream(setup, src, dst);
        }
        let context = match &mut self.context {
            Some(context) => context,
            empty => empty.insert(DCtx::try_create().ok_or(OUT_OF_MEMORY)?),
        };
        let result = match &setup.dictionary {
            None => context.decompress(dst, src),
            Some(dictionary) => {
                context.decompress_using_ddict(dst, src, digest(&mut self.digested, dictionary)?)
            }
        };
        result.or_else(|code| diagnose(code, setup, src, dst))
    }
}

#[inline(never)]
fn digest<'a>(
    digested: &'a mut Vec<(Dictionary, DDict<'static>)>,
    dictionary: &Dictionary,
) -> Result<&'a DDict<'static>> {
    let entry = match digested.iter().position(|(known, _)| known.is_same(dictionary)) {
        Some(index) => digested.remove(index),
        None => (dictionary.clone(), DDict::try_create(dictionary).ok_or(BAD_DICTIONARY)?),
    };
    if digested.len() == KEPT_DICTIONARIES {
        digested.remove(0);
    }
    digested.push(entry);
    Ok(&digested[digested.len() - 1].1)
}

/// The one-shot call gives one code for truncated and for trailing data; a stream tells them apart.
#[cold]
fn diagnose(code: ErrorCode, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    match classify(code) {
        error if error.kind() == ErrorKind::OutputFull => Err(error),
        error => decode_as_stream(setup, src, dst).and(Err(error)),
    }
}

#[cold]
fn decode_as_stream(setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    decode_all(&mut Decoder::new(setup)?, Format::Zstd, src, dst)
}

pub(crate) struct Decoder {
    context: DCtx<'static>,
    has_dictionary: bool,
    max_window_bits: u8,
    /// The first bytes of the current frame.
    prefix: PartialField<{ window::LONGEST_HEADER }>,
}

impl Decoder {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let mut context = DCtx::try_create().ok_or(OUT_OF_MEMORY)?;
        let (max_window_bits, has_dictionary) = (setup.max_window_bits, setup.dictionary.is_some());
        context
            .set_parameter(DParameter::WindowLogMax(max_window_bits.into()))
            .map_err(classify)?;
        if let Some(dictionary) = &setup.dictionary {
            context.load_dictionary(dictionary).map_err(|_| BAD_DICTIONARY)?;
        }
        Ok(Self { context, has_dictionary, max_window_bits, prefix: PartialField::default() })
    }

    fn explain(&self, code: ErrorCode) -> Error {
        match classify(code) {
            _ if zstd_safe::is_error_kind(code, ZSTD_error_dictionary_wrong) => {
                dictionary_error(self.has_dictionary)
            }
            // A streaming call never fails for lack of output space, so the frame is at fault.
            error if error.kind() == ErrorKind::OutputFull => {
                Error::new(ErrorKind::Corrupt, "a frame is longer than its header says")
            }
            error => error,
        }
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let mut ahead = self.prefix;
        ahead.fill(&mut &*src);
        window::check(ahead.bytes(), self.max_window_bits)?;
        let (mut input, mut output) = (InBuffer::around(src), OutBuffer::around(dst));
        let wanted = self.context.decompress_stream(&mut output, &mut input);
        let ended = wanted.map_err(|code| self.explain(code))? == 0;
        self.prefix.fill(&mut &src[..input.pos()]);
        if ended {
            self.prefix = PartialField::default();
        }
        Ok(Outcome::step(input.pos(), output.pos(), ended))
    }
}
