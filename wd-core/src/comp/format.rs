//! The formats, and the facts about them that hold for every engine.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::{Error, ErrorKind};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const LZ4_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
const LZ4_LEGACY_MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];

/// A standard compressed format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Raw deflate (RFC 1951), with no checksum.
    Deflate,
    /// zlib (RFC 1950).
    Zlib,
    /// gzip (RFC 1952).
    Gzip,
    /// Zstandard frames (RFC 8878).
    Zstd,
    /// LZ4 frames, as the `lz4` command writes them. Legacy frames are read too.
    Lz4,
    /// One raw LZ4 block. It stores neither length nor checksum, and cannot be streamed.
    Lz4Block,
}

/// What follows a complete member or frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// Nothing.
    End,
    /// Another member or frame, or the start of one.
    Member,
    /// A zero byte after gzip. It is harmless if only zeros follow.
    Padding,
    /// Anything else.
    Garbage,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Deflate, Self::Zlib, Self::Gzip, Self::Zstd, Self::Lz4, Self::Lz4Block];

    /// The name that [`FromStr`] reads.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Deflate => "deflate",
            Self::Zlib => "zlib",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
            Self::Lz4Block => "lz4-block",
        }
    }

    /// Whether the format holds deflate data.
    pub const fn is_deflate(self) -> bool {
        matches!(self, Self::Deflate | Self::Zlib | Self::Gzip)
    }

    /// The levels. Negative ones trade size for speed; deflate's 0 only stores.
    pub const fn levels(self) -> RangeInclusive<i32> {
        match self {
            Self::Deflate | Self::Zlib | Self::Gzip => 0..=12,
            Self::Zstd => -131_072..=22,
            Self::Lz4 | Self::Lz4Block => -65_536..=12,
        }
    }

    /// The level that the format's own command uses by default.
    pub const fn default_level(self) -> i32 {
        match self {
            Self::Deflate | Self::Zlib | Self::Gzip => 6,
            Self::Zstd => 3,
            Self::Lz4 | Self::Lz4Block => 1,
        }
    }

    /// Room in which `len` bytes always compress, at any level and on any engine.
    pub const fn bound(self, len: usize) -> usize {
        // Accelerators may code every byte in deflate's 9-bit fixed codes.
        let growth = if self.is_deflate() { len / 8 } else { len / 128 };
        len.saturating_add(growth).saturating_add(256)
    }

    /// The format whose magic number starts `prefix`, which should hold 4 bytes. Raw deflate and
    /// raw LZ4 blocks have none, and a [skippable frame](Self::is_skippable_frame) tells nothing.
    pub fn detect(prefix: &[u8]) -> Option<Self> {
        match *prefix {
            _ if prefix.starts_with(&GZIP_MAGIC) => Some(Self::Gzip),
            _ if prefix.starts_with(&ZSTD_MAGIC) => Some(Self::Zstd),
            _ if prefix.starts_with(&LZ4_MAGIC) || prefix.starts_with(&LZ4_LEGACY_MAGIC) => {
                Some(Self::Lz4)
            }
            [method, flags, ..] if method & 0x8f == 8 => {
                u16::from_be_bytes([method, flags]).is_multiple_of(31).then_some(Self::Zlib)
            }
            _ => None,
        }
    }

    /// Whether `prefix` starts a skippable frame, which zstd and LZ4 share.
    pub fn is_skippable_frame(prefix: &[u8]) -> bool {
        matches!(prefix, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
    }

    /// Classifies `rest`, the input after a complete member or frame. Give at least 4 bytes unless
    /// the input ends sooner.
    pub fn sequel(self, rest: &[u8]) -> Sequel {
        let agrees = |rest: &[u8], magic: &[u8]| rest.iter().zip(magic).all(|(a, b)| a == b);
        match (self, rest) {
            (_, []) => Sequel::End,
            (Self::Gzip, [0, ..]) => Sequel::Padding,
            (Self::Gzip, _) if agrees(rest, &GZIP_MAGIC) => Sequel::Member,
            (Self::Zstd, _) if agrees(rest, &ZSTD_MAGIC) => Sequel::Member,
            (Self::Lz4, _) if agrees(rest, &LZ4_MAGIC) || agrees(rest, &LZ4_LEGACY_MAGIC) => {
                Sequel::Member
            }
            (Self::Zstd | Self::Lz4, [0x50..=0x5f, tail @ ..])
                if agrees(tail, &[0x2a, 0x4d, 0x18]) =>
            {
                Sequel::Member
            }
            _ => Sequel::Garbage,
        }
    }

    /// Whether another member follows, where `rest` is all the remaining input. Garbage is an error.
    pub fn has_next_member(self, rest: &[u8]) -> Result<bool, Error> {
        match self.sequel(rest) {
            Sequel::End => Ok(false),
            Sequel::Member => Ok(true),
            Sequel::Padding if rest.iter().all(|&byte| byte == 0) => Ok(false),
            Sequel::Padding | Sequel::Garbage => Err(Error::trailing_data()),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|format| format.name()).collect();
            let message = format!("unknown format {name:?}; use one of {}", known.join(", "));
            Error::with_message(ErrorKind::InvalidSetting, message)
        })
    }
}
