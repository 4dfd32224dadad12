//! The settings of a codec.

use std::{ops::RangeInclusive, sync::Arc};

use super::Format;
use crate::{Error, ErrorKind, Result};

/// What all requests of one codec share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The format.
    pub format: Format,
    /// The level, within [`Format::levels`].
    pub level: i32,
    /// Threads that an encoder may use for one stream, where its format cannot be cut in chunks.
    /// With 0 it works on the calling thread.
    pub stream_threads: usize,
    /// The most memory that such threads' buffers may take.
    pub stream_memory: Option<usize>,
    /// Whether a stream's output is to change only near an edit of its input.
    pub is_rsyncable: bool,
    /// Whether a zstd stream looks for long matches over its whole window.
    pub has_long_matching: bool,
    /// A preset dictionary, for both directions.
    pub dictionary: Option<Dictionary>,
    /// The base-2 logarithm of the window that an encoder may use, or `None` for its own choice.
    pub window_bits: Option<u8>,
    /// The base-2 logarithm of the largest zstd window that a decoder accepts.
    pub max_window_bits: u8,
}

/// A preset dictionary's bytes. Clones share them.
#[derive(Clone)]
pub struct Dictionary(Arc<[u8]>);

impl Dictionary {
    /// Whether both are clones of one dictionary, so that state made for one serves the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: Into<Arc<[u8]>>> From<T> for Dictionary {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl std::ops::Deref for Dictionary {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dictionary({} bytes)", self.len())
    }
}

impl Setup {
    /// The defaults for `format`.
    pub fn new(format: Format) -> Self {
        let level = format.default_level();
        Self {
            format,
            level,
            stream_threads: 0,
            stream_memory: None,
            is_rsyncable: false,
            has_long_matching: false,
            dictionary: None,
            window_bits: None,
            max_window_bits: 27,
        }
    }

    /// Whether it has neither a dictionary nor a window of its own.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.dictionary.is_none() && self.window_bits.is_none()
    }

    /// Refuses settings that the format does not have.
    pub fn validate(&self) -> Result<()> {
        let format = self.format;
        let lacks = |what| {
            Err(Error::with_message(ErrorKind::InvalidSetting, format!("{format} has no {what}")))
        };
        let check = |name: &str, value: i32, range: RangeInclusive<i32>| {
            let (low, high) = (range.start(), range.end());
            let message =
                || format!("{name} {value} is outside {format}'s range of {low} to {high}");
            range
                .contains(&value)
                .then_some(())
                .ok_or_else(|| Error::with_message(ErrorKind::InvalidSetting, message()))
        };
        check("level", self.level, format.levels())?;
        check("max_window_bits", self.max_window_bits.into(), 10..=31)?;
        match (self.window_bits, format) {
            (None, _) => {}
            (Some(bits), Format::Zstd) => check("window_bits", bits.into(), 10..=31)?,
            (Some(bits), _) if format.is_deflate() => check("window_bits", bits.into(), 9..=15)?,
            (Some(_), _) => return lacks("choice of window"),
        }
        if self.has_long_matching && format != Format::Zstd {
            return lacks("long matching; use zstd");
        }
        if self.dictionary.is_some() && format == Format::Gzip {
            return lacks("dictionaries; use zlib, deflate, zstd or lz4");
        }
        Ok(())
    }
}
