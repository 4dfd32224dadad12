//! Decoding LZ4: raw blocks, and frames of every kind.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup},
};

use super::{
    ffi::{self, FrameDecoder},
    legacy::{self, Stop},
    measure,
};
use crate::decode::{self, PartialField, decode_all, dictionary_error};

/// In a frame's flags: the header names a dictionary.
const HAS_DICTIONARY_ID: u8 = 1;
/// The flags' version and reserved bit, and their only valid value.
const FIXED_FLAGS: u8 = 0xc2;
const VERSION_1: u8 = 0x40;

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Decompressor {
    plain: Option<FrameDecoder>,
    general: Option<Box<Decoder>>,
}

impl Decompressor {
    /// Tries the usual case first: no legacy frame, and no match in a dictionary.
    #[inline(always)]
    pub(crate) fn run(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        let decoder = match &mut self.plain {
            Some(decoder) => decoder,
            empty => empty.insert(FrameDecoder::new()?),
        };
        match decode_all(decoder, Format::Lz4, src, dst) {
            Ok(produced) => Ok(produced),
            Err(error) => self.recover(error, setup, src, dst),
        }
    }

    #[cold]
    #[inline(never)]
    fn recover(
        &mut self,
        error: Error,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        self.plain.iter_mut().for_each(|decoder| decoder.reset(None));
        match error.kind() {
            ErrorKind::OutputFull => Err(error),
            _ => decode_general_case(&mut self.general, setup, src, dst),
        }
    }
}

#[inline(never)]
fn decode_general_case(
    slot: &mut Option<Box<Decoder>>,
    setup: &Setup,
    src: &[u8],
    dst: &mut [u8],
) -> Result<usize> {
    let decoder = match slot {
        Some(decoder) => decoder,
        empty => empty.insert(Box::new(Decoder::new(setup)?)),
    };
    decoder.frames.reset(setup.dictionary.clone());
    let result = decode_all(&mut **decoder, Format::Lz4, src, dst);
    decoder.part = Part::Magic(PartialField::default());
    result
}

pub(crate) struct Decoder {
    frames: FrameDecoder,
    part: Part,
}

enum Part {
    Magic(PartialField<4>),
    /// With the byte after the magic number, once that is known.
    Frame(Option<u8>),
    Legacy(legacy::LegacyDecoder),
}

impl Decoder {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let mut frames = FrameDecoder::new()?;
        frames.reset(setup.dictionary.clone());
        Ok(Self { frames, part: Part::Magic(PartialField::default()) })
    }

    fn begin_frame(&mut self, magic: [u8; 4]) -> Result<Part> {
        if magic == legacy::MAGIC {
            return Ok(Part::Legacy(legacy::LegacyDecoder::default()));
        }
        self.frames.step_with_dictionary(&magic, &mut [])?;
        Ok(Part::Frame((Format::detect(&magic) != Some(Format::Lz4)).then_some(0)))
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (mut rest, mut outcome) = (src, Outcome::step(0, 0, false));
        loop {
            let room = &mut dst[outcome.produced..];
            let magic = match &mut self.part {
                Part::Magic(partial) => partial.fill(&mut rest),
                Part::Frame(flags) => {
                    *flags = flags.or(rest.first().copied());
                    let lacks_dictionary = flags.is_some_and(|it| {
                        it & (FIXED_FLAGS | HAS_DICTIONARY_ID) == VERSION_1 | HAS_DICTIONARY_ID
                    }) && !self.frames.has_dictionary();
                    let step = self.frames.step_with_dictionary(rest, room).map_err(|error| {
                        let is_explained = lacks_dictionary && error.kind() == ErrorKind::Corrupt;
                        if is_explained { dictionary_error(false) } else { error }
                    })?;
                    rest = &rest[step.consumed..];
                    outcome.produced += step.produced;
                    outcome.detail.ended = step.detail.ended;
                    None
                }
                Part::Legacy(blocks) => {
                    let (written, stop) = blocks.step(&mut rest, room)?;
                    outcome.produced += written;
                    outcome.detail.may_end =
                        matches!(stop, Stop::BetweenBlocks | Stop::AfterLength);
                    outcome.detail.has_length = matches!(stop, Stop::AfterLength);
                    if let Stop::NextFrame(magic) = stop { Some(magic) } else { None }
                }
            };
            let Some(magic) = magic else { break };
            self.part = self.begin_frame(magic)?;
        }
        if outcome.detail.ended {
            self.part = Part::Magic(PartialField::default());
        }
        outcome.consumed = src.len() - rest.len();
        Ok(outcome)
    }
}

#[inline]
pub(crate) fn decompress_block(setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    ffi::decompress(src, dst).map_or_else(|| retry_block(setup, src, dst), Ok)
}

/// Retries with the dictionary, since a block that needs it fails at its first match into it. If
/// that fails too, finds the cause.
#[inline(never)]
fn retry_block(setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
    let dictionary = setup.dictionary.as_deref();
    if let Some(len) = dictionary.and_then(|history| ffi::decompress_after(history, src, dst)) {
        return Ok(len);
    }
    Err(match measure::decoded_len(src, dictionary.map_or(0, <[u8]>::len))? {
        len if len > i32::MAX as usize => {
            Error::new(ErrorKind::Limit, "an LZ4 block holds at most 2 GiB")
        }
        len if len > dst.len() => Error::output_full(),
        _ => Error::new(ErrorKind::Corrupt, "the block breaks LZ4's rules for its last bytes"),
    })
}
