//! Reading the headers of zstd frames without decoding them.

use super::Format;

const SINGLE_SEGMENT: u8 = 1 << 5;
const RESERVED: u8 = 1 << 3;
const HAS_CHECKSUM: u8 = 1 << 2;
const RLE_BLOCK: u32 = 1;

/// What a zstd frame declares.
#[derive(Clone, Copy, Debug)]
pub struct ZstdHeader {
    /// The window that a decoder needs, in bytes.
    pub window: u64,
    /// Whether the frame ends with a checksum of its content.
    pub has_checksum: bool,
    len: usize,
}

impl ZstdHeader {
    /// `None` unless `frame` starts with enough of a zstd frame to tell its window.
    #[inline(always)]
    pub fn parse(frame: &[u8]) -> Option<Self> {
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
            return Some(Self { window, len: 6 + id_len + size_len, has_checksum });
        }
        // The window is the content's size.
        let size = frame.get(5 + id_len..)?;
        let window = match size_code {
            0 => u64::from(*size.first()?),
            1 => u64::from(u16::from_le_bytes(*size.first_chunk()?)) + 256,
            2 => u32::from_le_bytes(*size.first_chunk()?).into(),
            _ => u64::from_le_bytes(*size.first_chunk()?),
        };
        Some(Self { window, len: 5 + id_len + (1 << size_code), has_checksum })
    }

    /// The headers of the frames in `src`. It passes over skippable frames, and stops at anything
    /// malformed.
    #[inline(always)]
    pub fn of_frames(mut src: &[u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            while !src.is_empty() {
                if let Some(header) = Self::parse(src) {
                    src = header.after_frame(src).unwrap_or_default();
                    return Some(header);
                }
                src = after_skippable_frame(src)?;
            }
            None
        })
    }

    #[inline(always)]
    fn after_frame(self, frame: &[u8]) -> Option<&[u8]> {
        let mut at = self.len;
        loop {
            let &[low, middle, high] = frame.get(at..)?.first_chunk()?;
            let block = u32::from_le_bytes([low, middle, high, 0]);
            at += 3 + if (block >> 1) & 3 == RLE_BLOCK { 1 } else { block as usize >> 3 };
            if block & 1 != 0 {
                return frame.get(at + 4 * usize::from(self.has_checksum)..);
            }
        }
    }
}

#[cold]
fn after_skippable_frame(frame: &[u8]) -> Option<&[u8]> {
    let (size, rest) = frame.get(4..)?.split_first_chunk()?;
    rest.get(u32::from_le_bytes(*size) as usize..).filter(|_| Format::is_skippable_frame(frame))
}
