//! Tracks the members of a stream, to check at its end whether it is complete.

use wd_core::comp::ZstdHeader;

use crate::{Codec, Error, ErrorKind, Format, Result, Summary, bgzf};

/// A frame's magic number and flags.
const FRAME_HEAD: usize = 5;
const CONTENT_CHECKSUM: u8 = 1 << 2;

pub(super) const MISSING_BGZF_END: Error =
    Error::new(ErrorKind::Truncated, "the BGZF end marker is missing, so the data is probably cut");

/// Observes the input that a decoder consumes, whichever device does the decoding.
pub(super) struct EndTracker {
    format: Format,
    /// The start of the current member's header, up to the fields that are needed here.
    head: Vec<u8>,
    member_len: u64,
    missing_bgzf_end: bool,
    unchecksummed: bool,
    pub(super) end_unmarked: bool,
}

impl EndTracker {
    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            head: Vec::new(),
            member_len: 0,
            missing_bgzf_end: false,
            unchecksummed: format == Format::Deflate,
            end_unmarked: false,
        }
    }

    /// Takes the next bytes of the current member.
    pub(super) fn feed(&mut self, mut input: &[u8]) {
        self.member_len += input.len() as u64;
        while !input.is_empty() {
            let wanted = match self.format {
                Format::Gzip => bgzf::head_len(&self.head),
                _ => FRAME_HEAD,
            };
            if self.head.len() == wanted {
                return;
            }
            let (taken, rest) = input.split_at(input.len().min(wanted - self.head.len()));
            self.head.extend_from_slice(taken);
            input = rest;
        }
    }

    pub(super) fn end_member(&mut self) {
        match (self.format, &self.head[..]) {
            (Format::Gzip, head) => {
                self.missing_bgzf_end =
                    bgzf::data_block_len(head).is_some_and(|len| len as u64 == self.member_len);
            }
            (Format::Zstd | Format::Lz4, head) if Format::is_skippable_frame(head) => {}
            (Format::Zstd, [.., flags]) | (Format::Lz4, [0x04, _, _, _, flags]) => {
                self.unchecksummed |= flags & CONTENT_CHECKSUM == 0;
            }
            // A legacy frame.
            (Format::Lz4, _) => self.unchecksummed = true,
            _ => {}
        }
        self.restart_member();
    }

    /// Forgets what it has seen of the current member.
    pub(super) fn restart_member(&mut self) {
        self.head.clear();
        self.member_len = 0;
    }

    /// Takes whole members or frames at once.
    pub(super) fn feed_whole_members(&mut self, members: &[u8]) {
        if self.format == Format::Gzip {
            self.missing_bgzf_end = bgzf::ends_with_data_block(members);
        } else if !self.unchecksummed {
            self.unchecksummed = ZstdHeader::of_frames(members).any(|frame| !frame.has_checksum);
        }
    }

    /// The summary, without its byte counts, or the error for an end that `codec` does not allow.
    pub(super) fn check_end(&self, codec: &Codec, trailing_garbage: bool) -> Result<Summary> {
        let Self { missing_bgzf_end, unchecksummed, end_unmarked, .. } = *self;
        if trailing_garbage && !codec.streams.allows_trailing_data {
            return Err(Error::trailing_data());
        }
        if missing_bgzf_end && !codec.streams.allows_missing_bgzf_end {
            return Err(MISSING_BGZF_END);
        }
        let counts = Summary::default();
        Ok(Summary { trailing_garbage, missing_bgzf_end, unchecksummed, end_unmarked, ..counts })
    }
}
