//! The checksum and length of a member, put together from its parts.

use zlib_rs::{adler32::adler32_combine, crc32::crc32_combine};

use crate::{Error, ErrorKind, Format, Result};

pub(super) const WRONG_CHECKSUM: Error =
    Error::new(ErrorKind::Checksum, "the data does not match its stored checksum");
pub(super) const WRONG_LENGTH: Error =
    Error::new(ErrorKind::Checksum, "the data does not match its stored length");

#[derive(Clone, Copy)]
pub(super) struct Sum {
    format: Format,
    checksum: u32,
    len: u64,
}

/// The end of a gzip or zlib member, as far as it was read.
#[derive(Clone, Copy)]
pub(super) struct Trailer {
    pub(super) checksum: [u8; 4],
    pub(super) len: Option<[u8; 4]>,
}

impl Sum {
    pub(super) fn new(format: Format) -> Self {
        Self { format, checksum: u32::from(format == Format::Zlib), len: 0 }
    }

    /// Returns the sum so far, and starts anew.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.format))
    }

    pub(super) fn add(&mut self, checksum: u32, len: u64) {
        let combine = if self.format == Format::Zlib { adler32_combine } else { crc32_combine };
        (self.checksum, self.len) = (combine(self.checksum, checksum, len), self.len + len);
    }

    pub(super) fn append(&mut self, next: Self) {
        self.add(next.checksum, next.len);
    }

    /// zlib has only a checksum, and gzip a length after it.
    pub(super) fn is_ended_by(&self, trailer: Trailer) -> bool {
        self.format == Format::Zlib || trailer.len.is_some()
    }

    pub(super) fn check(&self, trailer: Trailer) -> Result<()> {
        let expected = match self.format {
            Format::Gzip => self.checksum.to_le_bytes(),
            _ => self.checksum.to_be_bytes(),
        };
        if trailer.checksum != expected {
            Err(WRONG_CHECKSUM)
        } else if trailer.len.is_some_and(|len| len != (self.len as u32).to_le_bytes()) {
            Err(WRONG_LENGTH)
        } else {
            Ok(())
        }
    }
}
