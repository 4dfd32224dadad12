//! The legacy frame of `lz4 -l` and Linux kernel images: sized blocks, with no end mark.

use std::ops::Range;

use wd_core::{Error, ErrorKind, Result, comp::Format};

use super::ffi;
use crate::decode::PartialField;

pub(super) const MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];

const BLOCK: usize = 8 << 20;
const LONGEST_PACKED_BLOCK: usize = BLOCK + BLOCK / 255 + 16;
const HIGHEST_RATIO: usize = 255;

/// Decodes the blocks that follow the magic number.
#[derive(Default)]
pub(super) struct LegacyDecoder {
    size_word: PartialField<4>,
    packed: Vec<u8>,
    plain: Vec<u8>,
    undelivered: Range<usize>,
    /// The frame's decoded length so far, modulo 2^32.
    decoded: u32,
}

/// Why a step stopped.
pub(super) enum Stop {
    /// It needs input or room.
    InBlock,
    /// It needs input, unless that has ended.
    BetweenBlocks,
    /// Like `BetweenBlocks`, after a word that equals the decoded length.
    AfterLength,
    /// It has read the magic number of another frame.
    NextFrame([u8; 4]),
}

impl LegacyDecoder {
    /// Advances `src`, and returns the bytes written.
    pub(super) fn step(&mut self, src: &mut &[u8], dst: &mut [u8]) -> Result<(usize, Stop)> {
        let mut written = 0;
        loop {
            let len = self.undelivered.len().min(dst.len() - written);
            dst[written..][..len].copy_from_slice(&self.plain[self.undelivered.start..][..len]);
            self.undelivered.start += len;
            written += len;
            if !self.undelivered.is_empty() {
                return Ok((written, Stop::InBlock));
            }
            let before = (*src, self.size_word);
            match self.read_block(src) {
                Ok(None) => {}
                Ok(Some(stop)) => return Ok((written, stop)),
                // An error now would lose this step's output. Rewind, so that the next step reports
                // it.
                Err(error) if error.kind() == ErrorKind::TrailingData && written > 0 => {
                    (*src, self.size_word) = before;
                    return Ok((written, Stop::InBlock));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn read_block(&mut self, src: &mut &[u8]) -> Result<Option<Stop>> {
        let Some(word) = self.size_word.fill(src) else {
            let is_between = self.size_word.bytes().is_empty();
            return Ok(Some(if is_between { Stop::BetweenBlocks } else { Stop::InBlock }));
        };
        // The kernel's build appends the decoded length. Only the end of the input tells it from
        // the size of a block.
        if word == self.decoded.to_le_bytes() && self.packed.is_empty() && src.is_empty() {
            return Ok(Some(Stop::AfterLength));
        }
        if Format::detect(&word) == Some(Format::Lz4) || Format::is_skippable_frame(&word) {
            return Ok(Some(Stop::NextFrame(word)));
        }
        let size = u32::from_le_bytes(word) as usize;
        if !(1..=LONGEST_PACKED_BLOCK).contains(&size) {
            return Err(Error::trailing_data());
        }
        let (taken, rest) = src.split_at(src.len().min(size - self.packed.len()));
        self.packed.extend_from_slice(taken);
        *src = rest;
        if self.packed.len() < size {
            return Ok(Some(Stop::InBlock));
        }
        self.plain.resize(self.plain.len().max(BLOCK.min(size * HIGHEST_RATIO)), 0);
        let len = ffi::decompress(&self.packed, &mut self.plain)
            .ok_or(Error::new(ErrorKind::Corrupt, "invalid block in a legacy LZ4 frame"))?;
        self.packed.clear();
        (self.size_word, self.undelivered) = (PartialField::default(), 0..len);
        self.decoded = self.decoded.wrapping_add(len as u32);
        Ok(None)
    }
}
