//! Decodes whole deflate streams from memory into memory, and accepts exactly what zlib accepts.
//!
//! libdeflate is about as fast, but reads reserved symbols and spare codewords as data. This decoder does
//! not say why it fails: its callers then ask zlib-rs, which also has dictionaries.

mod bits;
mod codes;
mod entry;
mod symbols;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;

use wd_core::comp::{Format, HeaderParser};

use self::{bits::BitReader, codes::Codes};

const ZLIB_HAS_DICTIONARY: u8 = 0x20;

pub(crate) struct Inflater(Box<Codes>);

impl Default for Inflater {
    #[cold]
    fn default() -> Self {
        Self(Box::new(Codes::new()))
    }
}

impl Inflater {
    /// Decodes the member at the start of `src`, and checks its trailer. Returns the bytes read and
    /// written.
    #[inline]
    pub(crate) fn member(
        &mut self,
        format: Format,
        src: &[u8],
        dst: &mut [u8],
    ) -> Option<(usize, usize)> {
        if format == Format::Deflate {
            return blocks(&mut self.0, src, 0, dst)
                .map(|(last, written)| (last.end.div_ceil(8), written));
        }
        let header = HeaderParser::measure(format, src).ok()?;
        if format == Format::Zlib && src[1] & ZLIB_HAS_DICTIONARY != 0 {
            return None;
        }
        let (last, written) = blocks(&mut self.0, src, header, dst)?;
        let read = last.end.div_ceil(8);
        let (rest, plain) = (&src[read..], &dst[..written]);
        if format == Format::Zlib {
            return rest
                .starts_with(&libdeflater::adler32(plain).to_be_bytes())
                .then_some((read + 4, written));
        }
        let trailer = [libdeflater::crc32(plain), written as u32].map(u32::to_le_bytes);
        rest.starts_with(trailer.as_flattened()).then_some((read + 8, written))
    }

    /// Decodes a raw stream, and returns the bits that its final block takes.
    pub(crate) fn last_block(&mut self, src: &[u8], dst: &mut [u8]) -> Option<Range<usize>> {
        blocks(&mut self.0, src, 0, dst).map(|(last, _)| last)
    }
}

/// Decodes the blocks from byte `start` on. Returns the bits of the final one, and the bytes written.
fn blocks(
    codes: &mut Codes,
    src: &[u8],
    start: usize,
    dst: &mut [u8],
) -> Option<(Range<usize>, usize)> {
    let (mut bits, mut written) = (BitReader::at_byte(src, start), 0);
    loop {
        bits.refill();
        let first_bit = bits.position();
        let (is_final, kind) = (bits.take(1) == 1, bits.take(2));
        if kind == 0 {
            let (header, rest) = src.get(bits.bytes_read()..)?.split_first_chunk::<4>()?;
            let [len, complement] =
                [0, 2].map(|at| u16::from_le_bytes([header[at], header[at + 1]]));
            let stored = rest.get(..len.into()).filter(|_| len == !complement)?;
            dst[written..].get_mut(..stored.len())?.copy_from_slice(stored);
            written += stored.len();
            bits = BitReader::at_byte(src, bits.bytes_read() + 4 + stored.len());
        } else {
            match kind {
                1 => codes.use_fixed()?,
                2 => codes.read_dynamic(&mut bits)?,
                _ => return None,
            }
            written = symbols::decode_block(codes, &mut bits, dst, written)?;
        }
        if is_final {
            return Some((first_bit..bits.position(), written));
        }
    }
}
