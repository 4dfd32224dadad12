//! A stream's settings, and what follows from them.

use std::ffi::c_int;

use libz_rs_sys::{Z_DEFAULT_COMPRESSION, Z_FIXED, Z_HUFFMAN_ONLY, Z_STREAM_ERROR};
use wd_comp::Format;

use crate::Result;

const MAX_WINDOW_BITS: c_int = 15;
const DEFAULT_MEM_LEVEL: c_int = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Params {
    pub(crate) level: c_int,
    pub(super) strategy: c_int,
    pub(super) format: Format,
    pub(super) window_bits: c_int,
    pub(super) mem_level: c_int,
}

impl Params {
    /// Checks the arguments of `deflateInit2`.
    pub(crate) fn new(
        level: c_int,
        bits: c_int,
        mem_level: c_int,
        strategy: c_int,
    ) -> Result<Self> {
        let (format, window_bits) = match bits {
            -15..=-9 => (Format::Deflate, -bits),
            // zlib has no encoder for 8 bits either.
            8..=15 => (Format::Zlib, bits.max(9)),
            25..=31 => (Format::Gzip, bits - 16),
            _ => return Err(Z_STREAM_ERROR),
        };
        if !(1..=9).contains(&mem_level) {
            return Err(Z_STREAM_ERROR);
        }
        Self { level, strategy, format, window_bits, mem_level }.with(level, strategy)
    }

    /// Checks the arguments of `deflateParams`.
    pub(crate) fn with(self, level: c_int, strategy: c_int) -> Result<Self> {
        let level = if level == Z_DEFAULT_COMPRESSION { 6 } else { level };
        let is_valid = (0..=9).contains(&level) && (0..=Z_FIXED).contains(&strategy);
        is_valid.then_some(Self { level, strategy, ..self }).ok_or(Z_STREAM_ERROR)
    }

    /// Whether the strategy restricts what may be written. `Z_FILTERED` only hints at the data, which
    /// wd's encoder finds out for itself.
    pub(super) fn restricts_codes(self) -> bool {
        self.strategy >= Z_HUFFMAN_ONLY
    }

    /// Whether zlib ends a block to get from these settings to `other`. Callers give it room only then.
    pub(super) fn needs_flush_for(self, other: Self) -> bool {
        let method = |level| (level > 0, level > 3);
        self.strategy != other.strategy || method(self.level) != method(other.level)
    }

    pub(super) fn window(self) -> usize {
        1 << self.window_bits
    }

    pub(super) fn has_whole_window(self) -> bool {
        self.window_bits == MAX_WINDOW_BITS
    }

    /// What zlib documents that it allocates, but for a few KiB. Some programs reserve just that.
    pub(super) fn memory(self) -> usize {
        (4 << self.window_bits) + (512 << self.mem_level)
    }

    /// The most that `len` bytes take without a header and a trailer, as zlib reckons it.
    pub(super) fn bound(self, len: usize) -> usize {
        if self.has_whole_window() && self.mem_level == DEFAULT_MEM_LEVEL {
            tight_bound(len)
        } else {
            loose_bound(len)
        }
    }
}

/// For stored blocks of 16 KiB.
pub(crate) fn tight_bound(len: usize) -> usize {
    len.saturating_add((len >> 12) + (len >> 14) + (len >> 25) + 7)
}

/// For short blocks in the fixed codes.
pub(super) fn loose_bound(len: usize) -> usize {
    len.saturating_add((len >> 3) + (len >> 8) + (len >> 9) + 7)
}
