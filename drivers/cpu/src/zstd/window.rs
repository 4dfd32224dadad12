//! The window that a frame declares. libzstd checks it only when it needs a buffer of that size,
//! which depends on how the input is cut into pieces.

use wd_core::{Error, ErrorKind, Result, comp::ZstdHeader};

/// No header needs more bytes than this to tell its window.
pub(super) const LONGEST_HEADER: usize = 18;

const SINGLE_SEGMENT: u8 = 1 << 5;
const HAS_CHECKSUM: u8 = 1 << 2;
const MAX_WINDOW_BITS: u32 = 31;

/// The content's length, which is also the window, if the frame gives it in two bytes and names no
/// dictionary. libzstd does that for 256 bytes to 64 KiB.
#[inline(always)]
pub(super) fn small_content_len(frame: &[u8]) -> Option<usize> {
    let &[0x28, _, _, _, flags, low, high, ..] = frame else { return None };
    (flags & !HAS_CHECKSUM == 1 << 6 | SINGLE_SEGMENT)
        .then(|| usize::from(u16::from_le_bytes([low, high])) + 256)
}

/// Refuses the frame that starts with `prefix`, if that shows too large a window.
pub(crate) fn check(prefix: &[u8], max_bits: u8) -> Result<()> {
    let window = ZstdHeader::parse(prefix).map(|header| header.window);
    let Some(window) = window.filter(|&window| window > 1 << max_bits) else {
        return Ok(());
    };
    let remedy = match (window - 1).ilog2() + 1 {
        bits @ ..=MAX_WINDOW_BITS => format!("set max_window_bits to {bits} to read it"),
        _ => format!("no value above {MAX_WINDOW_BITS} is supported"),
    };
    let message = format!(
        "the frame needs a window of {window} bytes, and max_window_bits is {max_bits}; {remedy}"
    );
    Err(Error::with_message(ErrorKind::Limit, message))
}

/// Whether a frame of `src` declares too large a window. It stops at anything malformed.
#[inline(always)]
pub(super) fn any_exceeds(src: &[u8], max_bits: u8) -> bool {
    ZstdHeader::of_frames(src).any(|header| header.window > 1 << max_bits)
}
