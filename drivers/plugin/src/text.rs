//! Strings that come from a plugin.
#![allow(unsafe_code)]

use std::{ffi::c_char, slice};

const MAX_NAME_LEN: usize = 63;
const MAX_LINE_LEN: usize = 1024;

/// # Safety
/// `text` must be null, or a C string that lasts for `'a`.
unsafe fn prefix<'a>(text: *const c_char, max_len: usize) -> Option<&'a [u8]> {
    // SAFETY: our caller's promise; `strnlen` stops at the string's end.
    (!text.is_null())
        .then(|| unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, max_len)) })
}

/// Free text, made fit for one line of a log.
///
/// # Safety
/// `text` must be null or a C string.
pub(crate) unsafe fn line(text: *const c_char) -> Option<String> {
    // SAFETY: our caller's promise.
    let text = String::from_utf8_lossy(unsafe { prefix(text, MAX_LINE_LEN) }?);
    Some(text.trim().replace(char::is_control, " "))
}

/// A name, or what is wrong with it. `what` says whose it is.
///
/// # Safety
/// `text` must be null, or a C string that lasts for ever.
pub(crate) unsafe fn name(what: &str, text: *const c_char) -> Result<&'static str, String> {
    // SAFETY: our caller's promise.
    let bytes = unsafe { prefix(text, MAX_NAME_LEN + 1) }.ok_or(format!("{what} is null"))?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let is_valid = (1..=MAX_NAME_LEN).contains(&bytes.len()) && bytes.iter().all(is_plain);
    str::from_utf8(bytes).ok().filter(|_| is_valid).ok_or_else(|| {
        let name = String::from_utf8_lossy(bytes);
        format!("{what} {name:?} is not 1 to {MAX_NAME_LEN} letters, digits and _ - .")
    })
}
