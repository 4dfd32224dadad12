//! zlib's C interface on wd: a `libz.so.1` that an unchanged program can load in place of the system's.
//! It has no Rust API. `docs/porting/zlib.md` is its manual.
//!
//! | Calls | Run on |
//! |---|---|
//! | `compress*`, `uncompress*`, `deflate*`, `gz*` | wd's scheduler, with zlib-rs behind it for settings that wd lacks |
//! | `inflate*`, checksums | zlib-rs |
//!
//! Every export trusts its caller as a C function does: a pointer is null, or is what `zlib.h` says.
//! The scheduler turns a driver's panic into an error. Any other panic aborts.
#![allow(unsafe_code, non_snake_case)]

mod allocator;
mod deflate;
mod forward;
mod gz;
mod one_shot;
mod runtime;
mod settings;

use std::{ffi::c_int, slice};

/// What succeeds, or gives one of zlib's negative codes.
type Result<T = ()> = std::result::Result<T, c_int>;

/// `None` for a null pointer with a length.
///
/// # Safety
/// `start` is null, or `len` bytes are readable there for `'a`.
unsafe fn input<'a>(start: *const u8, len: usize) -> Option<&'a [u8]> {
    match (len, start.is_null()) {
        (0, _) => Some(&[]),
        (_, true) => None,
        // SAFETY: the caller's promise. No object is longer than the limit, whatever a caller claims.
        _ => Some(unsafe { slice::from_raw_parts(start, len.min(isize::MAX as usize)) }),
    }
}

/// Like [`input`].
///
/// # Safety
/// `start` is null, or `len` bytes are writable there for `'a`, and nothing else uses them.
unsafe fn output<'a>(start: *mut u8, len: usize) -> Option<&'a mut [u8]> {
    match (len, start.is_null()) {
        (0, _) => Some(&mut []),
        (_, true) => None,
        // SAFETY: as in `input`.
        _ => Some(unsafe { slice::from_raw_parts_mut(start, len.min(isize::MAX as usize)) }),
    }
}
