//! The window that a frame declares. libzstd checks it only when it needs a buffer of that size,
//! which depends on how the input is cut into pieces.

use wd_core::{Error, ErrorKind, Result, comp::Format};

/// No header needs more bytes than this to tell its window.
pub(super) const LONGEST_HEADER: usize = 18;

const SINGLE_SEGMENT: u8 = 1 << 5;
const RESERVED: u8 = 1 << 3;
const HAS_CHECKSUM: u8 = 1 << 2;
const RLE_BLOCK: u32 = 1;
const MOST_BITS: u32 = 31;

struct Header {
    window: u64,
    len: usize,
    has_checksum: bool,
}

/// `None` unless `frame` starts with the whole header of a zstd frame.
#[inline(always)]
fn header(frame: &[u8]) -> Option<Header> {
    let &[0x28, 0xb5, 0x2f, 0xfd, flags, descriptor, ..] = frame else { return None };
    if flags & RESERVED != 0 {
        return None;
    }
    let (size_code, id_len) = (flags >> 6, (1 << (flags & 3)) >> 1);
    let has_checksum = flags & HAS_CHECKSUM != 0;
    if flags & SINGLE_SEGMENT == 0 {
        let base = 1024_u64 << (descriptor >> 3);
        let (window, size_len) =
            (base + base / 8 * u64::from(descriptor & 7), (1 << size_code) & !1);
        return Some(Header { window, len: 6 + id_len + size_len, has_checksum });
    }
    // The window is the content's size.
    let size = frame.get(5 + id_len..)?;
    let window = match size_code {
        0 => u64::from(*size.first()?),
        1 => u64::from(u16::from_le_bytes(*size.first_chunk()?)) + 256,
        2 => u32::from_le_bytes(*size.first_chunk()?).into(),
        _ => u64::from_le_bytes(*size.first_chunk()?),
    };
    Some(Header { window, len: 5 + id_len + (1 << size_code), has_checksum })
}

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
    let Some(Header { window, .. }) = header(prefix).filter(|it| it.window > 1 << max_bits) else {
        return Ok(());
    };
    let remedy = match (window - 1).ilog2() + 1 {
        bits @ ..=MOST_BITS => format!("set max_window_bits to {bits} to read it"),
        _ => format!("no value above {MOST_BITS} is supported"),
    };
    let message = format!(
        "the frame needs a window of {window} bytes, and max_window_bits is {max_bits}; {remedy}"
    );
    Err(Error::with_message(ErrorKind::Limit, message))
}

/// Whether a frame of `src` declares too large a window. It stops at anything malformed.
#[inline(always)]
pub(super) fn any_exceeds(mut src: &[u8], max_bits: u8) -> bool {
    while !src.is_empty() {
        let rest = match header(src) {
            Some(header) if header.window > 1 << max_bits => return true,
            Some(header) => after_frame(src, &header),
            None => after_skippable_frame(src),
        };
        src = rest.unwrap_or_default();
    }
    false
}

#[inline(always)]
fn after_frame<'a>(frame: &'a [u8], header: &Header) -> Option<&'a [u8]> {
    let mut at = header.len;
    loop {
        let &[low, middle, high] = frame.get(at..)?.first_chunk()?;
        let block = u32::from_le_bytes([low, middle, high, 0]);
        at += 3 + if (block >> 1) & 3 == RLE_BLOCK { 1 } else { block as usize >> 3 };
        if block & 1 != 0 {
            return frame.get(at + 4 * usize::from(header.has_checksum)..);
        }
    }
}

#[cold]
fn after_skippable_frame(frame: &[u8]) -> Option<&[u8]> {
    let (size, rest) = frame.get(4..)?.split_first_chunk()?;
    rest.get(u32::from_le_bytes(*size) as usize..).filter(|_| Format::is_skippable_frame(frame))
}
