//! Strings that come from a plugin.
#![allow(unsafe_code)]

use std::{ffi::c_char, slice};

const LONGEST_NAME: usize = 63;
const LONGEST_LINE: usize = 1024;

/// # Safety
/// `text` must be null, or a C string that lasts for `'a`.
unsafe fn prefix<'a>(text: *const c_char, most: usize) -> Option<&'a [u8]> {
    // SAFETY: our caller's promise; `strnlen` stops at the string's end.
    (!text.is_null())
        .then(|| unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, most)) })
}

/// Free text, made fit for one line of a log.
///
/// # Safety
/// `text` must be null or a C string.
pub(crate) unsafe fn line(text: *const c_char) -> Option<String> {
    // SAFETY: our caller's promise.
    let text = String::from_utf8_lossy(unsafe { prefix(text, LONGEST_LINE) }?);
    Some(text.trim().replace(char::is_control, " "))
}

/// A name, or what is wrong with it. `what` says whose it is.
///
/// # Safety
/// `text` must be null, or a C string that lasts for ever.
pub(crate) unsafe fn name(what: &str, text: *const c_char) -> Result<&'static str, String> {
    // SAFETY: our caller's promise.
    let bytes = unsafe { prefix(text, LONGEST_NAME + 1) }.ok_or(format!("{what} is null"))?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let is_fit = (1..=LONGEST_NAME).contains(&bytes.len()) && bytes.iter().all(is_plain);
    str::from_utf8(bytes).ok().filter(|_| is_fit).ok_or_else(|| {
        let name = String::from_utf8_lossy(bytes);
        format!("{what} {name:?} is not 1 to {LONGEST_NAME} letters, digits and _ - .")
    })
}
