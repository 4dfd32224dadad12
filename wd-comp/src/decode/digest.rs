//! The length and checksum of a member's output.

use zlib_rs::{adler32::adler32, crc32::crc32};

use crate::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct OutputDigest {
    format: Format,
    len: u64,
    /// Adler-32 for zlib, else CRC-32.
    checksum: u32,
}

impl OutputDigest {
    pub(super) fn new(format: Format) -> Self {
        Self { format, len: 0, checksum: u32::from(format == Format::Zlib) }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn add(&mut self, output: &[u8]) {
        let update = if self.format == Format::Zlib { adler32 } else { crc32 };
        self.checksum = update(self.checksum, output);
        self.len += output.len() as u64;
    }

    /// Whether the trailer in `tail` matches this output. Always true for formats other than gzip
    /// and zlib.
    pub(super) fn matches_trailer(&self, tail: [u8; 8]) -> bool {
        match self.format {
            Format::Gzip => u64::from_le_bytes(tail) == self.len << 32 | u64::from(self.checksum),
            Format::Zlib => tail[4..] == self.checksum.to_be_bytes(),
            _ => true,
        }
    }
}
