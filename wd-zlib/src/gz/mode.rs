//! The mode string of `gzopen`.

use std::ffi::c_int;

use libc::{O_APPEND, O_CLOEXEC, O_CREAT, O_EXCL, O_RDONLY, O_TRUNC, O_WRONLY};
use libz_rs_sys::{
    Z_DEFAULT_COMPRESSION, Z_DEFAULT_STRATEGY, Z_FILTERED, Z_FIXED, Z_HUFFMAN_ONLY, Z_RLE,
};

pub(super) struct Mode {
    /// For `open`.
    pub(super) flags: c_int,
    pub(super) level: c_int,
    pub(super) strategy: c_int,
    /// Whether to write without compressing.
    pub(super) is_transparent: bool,
}

impl Mode {
    /// As in `fopen`, unknown letters mean nothing.
    pub(super) fn parse(letters: &[u8]) -> Option<Self> {
        let (mut access, mut level, mut strategy) =
            (None, Z_DEFAULT_COMPRESSION, Z_DEFAULT_STRATEGY);
        for letter in letters {
            match letter {
                b'0'..=b'9' => level = (letter - b'0').into(),
                b'r' => access = Some(O_RDONLY),
                b'w' => access = Some(O_WRONLY | O_CREAT | O_TRUNC),
                b'a' => access = Some(O_WRONLY | O_CREAT | O_APPEND),
                b'f' => strategy = Z_FILTERED,
                b'h' => strategy = Z_HUFFMAN_ONLY,
                b'R' => strategy = Z_RLE,
                b'F' => strategy = Z_FIXED,
                _ => {}
            }
        }
        let (access, has) = (access?, |letter| letters.contains(&letter));
        if has(b'+') || (has(b'T') && access == O_RDONLY) {
            return None;
        }
        let exclusive = if has(b'x') && access != O_RDONLY { O_EXCL } else { 0 };
        let flags = access | exclusive | if has(b'e') { O_CLOEXEC } else { 0 };
        Some(Self { flags, level, strategy, is_transparent: has(b'T') })
    }

    pub(super) fn reads(&self) -> bool {
        self.flags & O_WRONLY == 0
    }

    pub(super) fn appends(&self) -> bool {
        self.flags & O_APPEND != 0
    }
}
