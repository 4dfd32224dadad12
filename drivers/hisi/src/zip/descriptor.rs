//! The layout of a ZIP descriptor. The queue's type, not the descriptor, selects compression or
//! decompression.

use wd_core::{
    Error, ErrorKind, Result,
    comp::{Format, Setup},
    uacce::Description,
};

use crate::qm::{self, Completed, Descriptor};

/// The maximum input length and output length of one descriptor.
pub(super) const MAX_LEN: usize = 8 << 20;

const FINISH: u64 = 1 << 25;
const STATEFUL: u64 = 1 << 26;
const NEW_STREAM: u64 = 1 << 27;
const SCATTERED: u64 = 1 << 8;
const LAST_BLOCK: u32 = 1 << 8;

/// What differs between devices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ZipVariant {
    /// API v3 and later use descriptor type 3, with the tag in another place.
    is_type_3: bool,
    deflate: bool,
    zlib: bool,
    gzip: bool,
}

/// One descriptor's worth of work.
#[derive(Clone, Copy)]
pub(super) struct ZipCommand {
    /// Decides the checksum and the trailer. Headers are the driver's job.
    pub(super) format: Format,
    pub(super) window: Window,
    pub(super) src: Span,
    pub(super) dst: Span,
    pub(super) mode: CommandMode,
}

/// How far back a compressor may look. The values are the device's codes.
#[derive(Clone, Copy)]
pub(super) enum Window {
    Kib4 = 0,
    Kib8 = 1,
    Kib16 = 2,
    Kib32 = 4,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) address: usize,
    pub(super) len: usize,
}

#[derive(Clone, Copy)]
pub(super) enum CommandMode {
    /// A whole stream.
    Whole,
    /// A whole stream whose spans point to scatter-gather lists. The device skips this many bytes
    /// of each.
    Scattered { src_skip: usize, dst_skip: usize },
    /// The next piece of a stream, with no end. `state` is `None` for the first.
    Piece { context: usize, state: Option<StreamWords> },
}

/// The words that go from each result of a stream into its next descriptor.
#[derive(Clone, Copy, Default)]
pub(super) struct StreamWords {
    pub(super) word_15: u32,
    pub(super) words_28_29: u64,
    /// The plain length so far, and above it the running checksum.
    pub(super) words_30_31: u64,
}

/// The device's result for one command. Its lengths have been checked.
#[derive(Clone, Copy)]
pub(super) struct ZipCompletion {
    pub(super) consumed: usize,
    pub(super) produced: usize,
    status: u32,
    pub(super) state: StreamWords,
}

/// The values that a descriptor's completion is checked against.
#[derive(Clone, Copy, Default)]
pub(super) struct SentDescriptor {
    tag: u32,
    src_len: u32,
    dst_len: u32,
}

impl Span {
    #[inline(always)]
    pub(super) fn of(bytes: *const [u8]) -> Self {
        Self { address: bytes.cast::<u8>().expose_provenance(), len: bytes.len() }
    }

    /// At most `max_len` bytes, from `offset`, which lies within the span.
    #[inline(always)]
    pub(super) fn part(self, offset: usize, max_len: usize) -> Self {
        Self { address: self.address + offset, len: max_len.min(self.len - offset) }
    }
}

impl Window {
    /// `setup` must be one that the device accepts.
    #[inline(always)]
    pub(super) fn of(setup: &Setup) -> Self {
        match setup.window_bits {
            None | Some(15..) => Self::Kib32,
            Some(14) => Self::Kib16,
            Some(13) => Self::Kib8,
            Some(_) => Self::Kib4,
        }
    }

    pub(super) fn len(self) -> usize {
        4096 << (self as u32).min(3)
    }

    #[inline(always)]
    pub(super) fn zlib_header(self) -> [u8; 2] {
        match self {
            Self::Kib4 => [0x48, 0x89],
            Self::Kib8 => [0x58, 0x85],
            Self::Kib16 => [0x68, 0x81],
            Self::Kib32 => [0x78, 0x9c],
        }
    }
}

impl ZipVariant {
    pub(crate) fn new(api_version: u32, device: &Description) -> Self {
        let is_type_3 = api_version >= 3;
        let deflate = is_type_3 && device.offers("deflate");
        Self { is_type_3, deflate, zlib: device.offers("zlib"), gzip: device.offers("gzip") }
    }

    #[inline]
    pub(crate) fn offers(self, format: Format) -> bool {
        match format {
            Format::Deflate => self.deflate,
            Format::Zlib => self.zlib,
            Format::Gzip => self.gzip,
            _ => false,
        }
    }

    /// The base-2 logarithm of the smallest window that the device supports.
    pub(crate) fn min_window_bits(self) -> u8 {
        if self.is_type_3 { 12 } else { 15 }
    }

    /// The format in which the device compresses for `format`. A piece of a zlib stream has no
    /// header or trailer, so it is valid raw deflate.
    pub(crate) fn device_format(self, format: Format) -> Option<Format> {
        match format {
            _ if self.offers(format) => Some(format),
            Format::Deflate if self.zlib => Some(Format::Zlib),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn encode(self, command: &ZipCommand, tag: u32) -> (Descriptor, SentDescriptor) {
        let mut word_9 = (command.window as u64) << 12
            | match command.format {
                Format::Deflate => 1,
                Format::Zlib => 2,
                _ => 3,
            };
        let (mut word_8, mut context, mut state) = (0, 0, StreamWords::default());
        let word_7 = match command.mode {
            CommandMode::Whole => FINISH | NEW_STREAM,
            CommandMode::Scattered { src_skip, dst_skip } => {
                (word_8, word_9) = (dst_skip as u64, word_9 | SCATTERED);
                FINISH | NEW_STREAM | src_skip as u64
            }
            CommandMode::Piece { context: address, state: carried } => {
                (context, state) = (address, carried.unwrap_or_default());
                STATEFUL | if carried.is_none() { NEW_STREAM } else { 0 }
            }
        };
        let tag_64 = u64::from(tag);
        let (kind, word_13, word_26) =
            if self.is_type_3 { (3 << 28, 0, tag_64) } else { (0, tag_64, 0) };
        let mut descriptor = [0; 16];
        descriptor[2] = command.src.len as u64;
        descriptor[3] = (word_7 | kind) << 32;
        descriptor[4] = word_8 | word_9 << 32;
        descriptor[6] = word_13 << 32;
        descriptor[7] = command.dst.len as u64 | u64::from(state.word_15) << 32;
        descriptor[9] = command.src.address as u64;
        descriptor[10] = command.dst.address as u64;
        descriptor[11] = context as u64;
        descriptor[13] = word_26;
        descriptor[14] = state.words_28_29;
        descriptor[15] = state.words_30_31;
        (
            descriptor,
            SentDescriptor {
                tag,
                src_len: command.src.len as u32,
                dst_len: command.dst.len as u32,
            },
        )
    }

    #[inline(always)]
    pub(super) fn decode(
        self,
        slot: &Completed<'_>,
        sent: SentDescriptor,
    ) -> Result<ZipCompletion> {
        let lengths = slot.double_word(0);
        let (consumed, produced) = (lengths as u32, (lengths >> 32) as u32);
        if consumed > sent.src_len || produced > sent.dst_len {
            return Err(qm::WRONG_LENGTH);
        }
        let state = StreamWords {
            word_15: (slot.double_word(7) >> 32) as u32,
            words_28_29: slot.double_word(14),
            words_30_31: slot.double_word(15),
        };
        let status = (slot.double_word(1) >> 32) as u32;
        if !self.has_tag(slot, sent) {
            return Err(qm::WRONG_TAG);
        }
        Ok(ZipCompletion {
            consumed: consumed as usize,
            produced: produced as usize,
            status,
            state,
        })
    }

    /// The output's length, if a stateless descriptor did all its work. It reads only what it must.
    #[inline(always)]
    pub(super) fn fast_path_output_len(
        self,
        slot: &Completed<'_>,
        sent: &SentDescriptor,
        is_inflate: bool,
    ) -> Option<usize> {
        let lengths = slot.double_word(0);
        let (consumed, produced) = (lengths as u32, (lengths >> 32) as u32);
        let status = (slot.double_word(1) >> 32) as u32;
        let has_whole_member = || {
            let state = StreamWords {
                word_15: (slot.double_word(7) >> 32) as u32,
                ..StreamWords::default()
            };
            ZipCompletion { consumed: 0, produced: 0, status, state }.has_whole_member()
        };
        let is_complete = consumed == sent.src_len
            && produced <= sent.dst_len
            && is_success(status)
            && (!is_inflate || has_whole_member())
            && self.has_tag(slot, *sent);
        is_complete.then_some(produced as usize)
    }

    /// Check the tag after reading the other fields: the ring of a removed device reads as zeros
    /// and no tag is 0, so a matching tag proves that the earlier reads were valid.
    #[inline(always)]
    fn has_tag(self, slot: &Completed<'_>, sent: SentDescriptor) -> bool {
        let tag = if self.is_type_3 { slot.double_word(13) } else { slot.double_word(6) >> 32 };
        tag == u64::from(sent.tag)
    }
}

impl StreamWords {
    /// The running checksum, as `format` writes it.
    pub(super) fn checksum(self, format: Format) -> u32 {
        let word_31 = (self.words_30_31 >> 32) as u32;
        match format {
            Format::Gzip => (!word_31).reverse_bits(),
            Format::Zlib => word_31,
            _ => 0,
        }
    }
}

/// The second code says that the output is longer than the input, the third that an inflate stream
/// has ended.
#[inline(always)]
fn is_success(status: u32) -> bool {
    matches!(status as u8, 0x00 | 0x0d | 0x13)
}

impl ZipCompletion {
    #[inline(always)]
    pub(super) fn is_success(&self) -> bool {
        is_success(self.status)
    }

    /// Whether a stateless inflate that succeeded got to the end of its member. The room may have run
    /// out, or the trailer may be missing. Neither Linux nor UADK reads the last-block bit here.
    #[inline(always)]
    pub(super) fn has_whole_member(&self) -> bool {
        !self.ran_out_of_room() && self.state.word_15 & 15 != 4
    }

    #[inline(always)]
    pub(super) fn ran_out_of_room(&self) -> bool {
        matches!(self.state.word_15 & 15, 1 | 2)
    }

    pub(super) fn ends_stream(&self) -> bool {
        self.status as u8 == 0x13 && self.status & LAST_BLOCK != 0
    }

    /// The error for a status that is no success. The codes for bad input are not public, so any
    /// unknown one counts as `otherwise`.
    #[cold]
    pub(super) fn error(&self, otherwise: ErrorKind) -> Error {
        match self.status as u8 {
            0x0e => Error::output_full(),
            0x10 => Error::new(ErrorKind::Checksum, "the data does not match its stored checksum"),
            code => Error::with_message(otherwise, format!("the device gave status {code:#04x}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_not_whole_while_the_device_waits_for_room_or_a_trailer() {
        let is_whole = |status, word_15| {
            let state = StreamWords { word_15, ..StreamWords::default() };
            ZipCompletion { consumed: 9, produced: 9, status, state }.has_whole_member()
        };
        for status in [0, LAST_BLOCK] {
            let by_pause = [0, 1, 2, 3, 4].map(|pause| is_whole(status, 0x80 | pause));
            assert_eq!(by_pause, [true, false, false, true, false]);
        }
    }
}
