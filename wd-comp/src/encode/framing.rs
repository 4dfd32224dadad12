//! The header, running checksum and trailer that make one stream of many chunks.

use xxhash_rust::xxh32::Xxh32;
use zlib_rs::{adler32::adler32_combine, crc32::crc32_combine};

use crate::Format;

/// An empty, final deflate block in fixed codes.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
const LZ4_END_MARK: [u8; 4] = [0; 4];

pub(crate) enum Framing {
    Deflate,
    Zlib { adler: u32 },
    Gzip { crc: u32, len: u64 },
    Lz4(Xxh32),
}

impl Framing {
    /// `None` if the format cannot be put together from chunks.
    pub(crate) fn new(format: Format) -> Option<Self> {
        match format {
            Format::Deflate => Some(Self::Deflate),
            Format::Zlib => Some(Self::Zlib { adler: 1 }),
            Format::Gzip => Some(Self::Gzip { crc: 0, len: 0 }),
            Format::Lz4 => Some(Self::Lz4(Xxh32::new(0))),
            _ => None,
        }
    }

    pub(crate) fn header(&self) -> &'static [u8] {
        match self {
            Self::Deflate => &[],
            Self::Zlib { .. } => &[0x78, 0x9c],
            // No name and no time, written on Unix.
            Self::Gzip { .. } => &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3],
            // Independent blocks of up to 1 MiB, and a content checksum.
            Self::Lz4(_) => &[0x04, 0x22, 0x4d, 0x18, 0x64, 0x60, 0x85],
        }
    }

    /// Takes in the next chunk's input and the checksum that its driver gave.
    pub(crate) fn append(&mut self, plain: &[u8], checksum: u32) {
        let added = plain.len() as u64;
        match self {
            Self::Deflate => {}
            Self::Zlib { adler } => *adler = adler32_combine(*adler, checksum, added),
            Self::Gzip { crc, len } => {
                *crc = crc32_combine(*crc, checksum, added);
                *len += added;
            }
            // XXH32 values cannot be combined.
            Self::Lz4(hash) => hash.update(plain),
        }
    }

    pub(crate) fn trailer(&self) -> Vec<u8> {
        match self {
            Self::Deflate => LAST_BLOCK.to_vec(),
            Self::Zlib { adler } => [&LAST_BLOCK[..], &adler.to_be_bytes()].concat(),
            Self::Gzip { crc, len } => {
                [&LAST_BLOCK[..], &crc.to_le_bytes(), &(*len as u32).to_le_bytes()].concat()
            }
            Self::Lz4(hash) => [LZ4_END_MARK, hash.digest().to_le_bytes()].concat(),
        }
    }
}
