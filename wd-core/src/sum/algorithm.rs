//! The checksums that wd knows.

use std::{fmt, str::FromStr};

use super::polynomial::Polynomial;
use crate::{Error, ErrorKind, Result};

static CRC32: Polynomial = Polynomial::new(32, 0x04c1_1db7);
static CRC32C: Polynomial = Polynomial::new(32, 0x1edc_6f41);
static CRC64_NVME: Polynomial = Polynomial::new(64, 0xad93_d235_94c9_3659);

/// A checksum. Each is reflected, starts with all bits set and ends by inverting them, so the
/// checksum of no bytes is 0. Values are `u64`, with a 32-bit one in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// CRC-32/ISO-HDLC, as in gzip, zip, PNG and Ethernet.
    Crc32,
    /// CRC-32C (Castagnoli), as in iSCSI, ext4 and SSE 4.2.
    Crc32c,
    /// CRC-64/NVME, as in NVMe's protection information and Amazon S3.
    Crc64Nvme,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: &[Self] = &[Self::Crc32, Self::Crc32c, Self::Crc64Nvme];

    /// Its name, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "crc32",
            Self::Crc32c => "crc32c",
            Self::Crc64Nvme => "crc64nvme",
        }
    }

    /// The width of its values.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Crc32 | Self::Crc32c => 32,
            Self::Crc64Nvme => 64,
        }
    }

    /// The bits that its values can have.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The checksum of two pieces laid end to end, from that of each and the second's length in
    /// bytes. It reads no data, and takes one multiplication for each hexadecimal digit of
    /// `second_len` that is not 0.
    ///
    /// ```
    /// // The pieces are "1234" and "56789".
    /// let whole = wd_core::sum::Algorithm::Crc32.combine(0x9be3_e0a3, 0x131d_a070, 5);
    /// assert_eq!(whole, 0xcbf4_3926);
    /// ```
    pub fn combine(self, first: u64, second: u64, second_len: u64) -> u64 {
        let polynomial = match self {
            Self::Crc32 => &CRC32,
            Self::Crc32c => &CRC32C,
            Self::Crc64Nvme => &CRC64_NVME,
        };
        // The initial value equals the final mask, so the two cancel.
        polynomial.shift(first & self.mask(), second_len) ^ (second & self.mask())
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a [name](Algorithm::name) in any case, with or without punctuation: `CRC-64/NVMe`.
impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim_start_matches('\u{feff}').trim().replace(['-', '_', '/', ' '], "");
        let known = Self::ALL.iter().find(|algorithm| name.eq_ignore_ascii_case(algorithm.name()));
        known.copied().ok_or_else(|| {
            let message = format!("{text:?} is no checksum: expected crc32, crc32c or crc64nvme");
            Error::with_message(ErrorKind::InvalidSetting, message)
        })
    }
}
