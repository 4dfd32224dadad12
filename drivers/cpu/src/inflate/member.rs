//! Decodes whole members from memory into memory. It does not say why it fails: its callers then use a
//! stream, which also has dictionaries.

use std::ops::Range;

use wd_core::comp::{Format, HeaderParser};

use super::{
    bits::BitReader,
    blocks::{Inflater, Stop},
};

const ZLIB_HAS_DICTIONARY: u8 = 0x20;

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
        let header = HeaderParser::measure(format, src).ok()?;
        if format == Format::Zlib && src[1] & ZLIB_HAS_DICTIONARY != 0 {
            return None;
        }
        let (last, written) = self.all_blocks(src, header, dst)?;
        let read = last.end.div_ceil(8);
        let (rest, plain) = (&src[read..], &dst[..written]);
        match format {
            Format::Zlib => rest
                .starts_with(&libdeflater::adler32(plain).to_be_bytes())
                .then_some((read + 4, written)),
            Format::Gzip => {
                let trailer = [libdeflater::crc32(plain), written as u32].map(u32::to_le_bytes);
                rest.starts_with(trailer.as_flattened()).then_some((read + 8, written))
            }
            _ => Some((read, written)),
        }
    }

    /// Decodes the blocks from byte `start` on. Returns the bits of the final one, and the bytes written.
    pub(crate) fn all_blocks(
        &mut self,
        src: &[u8],
        start: usize,
        dst: &mut [u8],
    ) -> Option<(Range<usize>, usize)> {
        let (mut bits, mut written) = (BitReader::at_bit(src, 8 * start), 0);
        self.reset(false);
        loop {
            let first_bit = bits.position();
            match self.block(&mut bits, dst, &mut written) {
                Stop::BlockEnd => {}
                Stop::End => return Some((first_bit..bits.position(), written)),
                _ => return None,
            }
        }
    }
}
