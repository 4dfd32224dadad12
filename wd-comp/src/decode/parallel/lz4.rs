//! LZ4 frames of independent blocks. Each block states its length, so none has to be guessed.

use wd_core::{
    Outcome,
    comp::{Compression, Task},
};
use wd_sched::Stream;
use xxhash_rust::xxh32::{Xxh32, xxh32};

use super::sum::{WRONG_CHECKSUM, WRONG_LENGTH};
use crate::{Codec, Format, Result};

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// Version 1 with independent blocks, and with no dictionary or reserved flag.
const FIXED_FLAGS: (u8, u8) = (0b1110_0011, 0b0110_0000);
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
const IS_STORED: u32 = 1 << 31;
pub(super) const LONGEST_HEADER: usize = 15;
pub(super) const END_MARK: [u8; 4] = [0; 4];

/// The two bytes that follow a frame's magic number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Descriptor([u8; 2]);

pub(super) enum Header {
    /// More bytes are needed to tell.
    Cut,
    /// Another kind of frame, or a damaged one.
    Other,
    Independent {
        descriptor: Descriptor,
        len: usize,
        content_size: Option<u64>,
    },
}

impl Header {
    pub(super) fn at(bytes: &[u8]) -> Self {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(4)]) {
            return Self::Other;
        }
        let &[_, _, _, _, flags, sizes, ..] = bytes else { return Self::Cut };
        if flags & FIXED_FLAGS.0 != FIXED_FLAGS.1 || ![0x40, 0x50, 0x60, 0x70].contains(&sizes) {
            return Self::Other;
        }
        let end = if flags & CONTENT_SIZE == 0 { 6 } else { 14 };
        match bytes.get(end) {
            None => Self::Cut,
            Some(&stored) if stored != header_checksum(&bytes[4..end]) => Self::Other,
            Some(_) => {
                // liblz4 takes a size of 0 for none.
                let content_size =
                    bytes[6..end].try_into().ok().map(u64::from_le_bytes).filter(|&len| len > 0);
                Self::Independent {
                    descriptor: Descriptor([flags, sizes]),
                    len: end + 1,
                    content_size,
                }
            }
        }
    }
}

/// How far into the unread input the next [`Item`] starts, and in which frame, if any.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) frame: Option<Descriptor>,
    pub(super) offset: usize,
}

pub(super) enum Item {
    /// With the most that it decodes to.
    Block {
        len: usize,
        most: usize,
    },
    /// A header, an ending or a skippable frame, and the frame that the input is in after it.
    Framing {
        len: usize,
        frame: Option<Descriptor>,
    },
    Cut,
    Unknown,
}

/// What `bytes` start with, within `frame` or between two.
pub(super) fn next_item(frame: Option<Descriptor>, bytes: &[u8]) -> Item {
    let Some((&word, rest)) = bytes.split_first_chunk() else { return Item::Cut };
    match frame {
        Some(frame) => match frame.block(word) {
            Some((len, most)) => Item::Block { len, most },
            None => Item::Framing { len: frame.ending_len(), frame: None },
        },
        None if Format::is_skippable_frame(&word) => rest.first_chunk().map_or(Item::Cut, |&len| {
            Item::Framing { len: 8 + u32::from_le_bytes(len) as usize, frame: None }
        }),
        None => match Header::at(bytes) {
            Header::Cut => Item::Cut,
            Header::Other => Item::Unknown,
            Header::Independent { descriptor, len, .. } => {
                Item::Framing { len, frame: Some(descriptor) }
            }
        },
    }
}

fn header_checksum(fields: &[u8]) -> u8 {
    (xxh32(fields, 0) >> 8) as u8
}

impl Descriptor {
    /// A header for just some of the frame's blocks, which says nothing of the whole content.
    pub(super) fn partial_header(self) -> Vec<u8> {
        let fields = [self.0[0] & !(CONTENT_SIZE | CONTENT_CHECKSUM), self.0[1]];
        [&MAGIC[..], &fields, &[header_checksum(&fields)]].concat()
    }

    pub(super) fn largest_block(self) -> usize {
        1 << (8 + 2 * (self.0[1] >> 4))
    }

    /// The bytes that a block with this first word takes, and the most that it decodes to. `None` for the
    /// end mark.
    pub(super) fn block(self, word: [u8; 4]) -> Option<(usize, usize)> {
        let word = u32::from_le_bytes(word);
        let len = (word & !IS_STORED) as usize;
        let plain = if word & IS_STORED == 0 { 255 * len } else { len };
        let checksum = if self.0[0] & BLOCK_CHECKSUMS == 0 { 0 } else { 4 };
        (word != 0).then_some((4 + len + checksum, plain.min(self.largest_block())))
    }

    /// The end mark, and any checksum after it.
    pub(super) fn ending_len(self) -> usize {
        if self.0[0] & CONTENT_CHECKSUM == 0 { 4 } else { 8 }
    }
}

/// A frame of which some blocks are decoded here, and some ahead by workers.
pub(super) struct Frame {
    pub(super) descriptor: Descriptor,
    content_size: Option<u64>,
    /// The input that the current block still has.
    pub(super) left: usize,
    /// Whether the decoder may hold more of the last block's output.
    is_draining: bool,
    hash: Xxh32,
    len: u64,
}

impl Frame {
    pub(super) fn begin(
        codec: &Codec,
        stream: &mut Stream,
        descriptor: Descriptor,
        content_size: Option<u64>,
    ) -> Result<Self> {
        codec.session.step(stream, Task::Decode, &descriptor.partial_header(), &mut [0])?;
        Ok(Self {
            descriptor,
            content_size,
            left: 0,
            is_draining: false,
            hash: Xxh32::new(0),
            len: 0,
        })
    }

    pub(super) fn is_between_blocks(&self) -> bool {
        self.left == 0 && !self.is_draining
    }

    pub(super) fn add_output(&mut self, plain: &[u8]) {
        if self.descriptor.0[0] & CONTENT_CHECKSUM != 0 {
            self.hash.update(plain);
        }
        self.len += plain.len() as u64;
    }

    /// Decodes on, to the end of a block at most. It makes no progress only if it needs more input.
    pub(super) fn step(
        &mut self,
        codec: &Codec,
        stream: &mut Stream,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        loop {
            if self.is_between_blocks() {
                let Some(&word) = src.first_chunk() else { return Ok(Outcome::step(0, 0, false)) };
                let Some((len, _)) = self.descriptor.block(word) else {
                    return self.end(codec, stream, src);
                };
                self.left = len;
            }
            let was_draining = self.left == 0;
            let step =
                codec.session.step(stream, Task::Decode, &src[..src.len().min(self.left)], dst)?;
            self.add_output(&dst[..step.produced]);
            self.left -= step.consumed;
            self.is_draining = step.produced == dst.len();
            if !was_draining || step.produced > 0 {
                return Ok(step);
            }
        }
    }

    fn end(&self, codec: &Codec, stream: &mut Stream, src: &[u8]) -> Result<Outcome<Compression>> {
        if self.content_size.is_some_and(|stated| stated != self.len) {
            return Err(WRONG_LENGTH);
        }
        match src.get(4..self.descriptor.ending_len()) {
            None => Ok(Outcome::step(0, 0, false)),
            Some(stored @ [_, ..]) if stored != self.hash.digest().to_le_bytes() => {
                Err(WRONG_CHECKSUM)
            }
            Some(_) => {
                codec.session.step(stream, Task::Decode, &END_MARK, &mut [0])?;
                Ok(Outcome::step(self.descriptor.ending_len(), 0, true))
            }
        }
    }
}
