//! Turns a finished raw deflate stream into one that another can follow.
//!
//! libdeflate does not say where its last block begins or at which bit it ends, so this decodes the
//! stream to find out. That takes about a hundredth of the time of the levels that need it.

use wd_core::{Error, ErrorKind, Result};

use super::compress::NO_MEMORY;
use crate::inflate::Inflater;

/// LEN and NLEN of an empty stored block.
const SYNC_MARKER: [u8; 4] = [0x00, 0x00, 0xff, 0xff];
const BLOCK_HEADER_BITS: usize = 3;
const INVALID: Error = Error::new(ErrorKind::Unavailable, "libdeflate wrote an invalid stream");

#[derive(Default)]
pub(super) struct Reopener {
    inflater: Option<Inflater>,
    plain: Vec<u8>,
}

impl Reopener {
    /// Makes the stream in `buffer[..len]`, which holds `plain_len` bytes, not final, and ends it with a
    /// sync marker. Returns its new length.
    pub(super) fn reopen(
        &mut self,
        buffer: &mut [u8],
        len: usize,
        plain_len: usize,
    ) -> Result<usize> {
        self.plain
            .try_reserve(plain_len.saturating_sub(self.plain.len()))
            .map_err(|_| NO_MEMORY)?;
        self.plain.resize(plain_len, 0);
        let inflater = self.inflater.get_or_insert_default();
        let (last, _) = inflater.all_blocks(&buffer[..len], 0, &mut self.plain).ok_or(INVALID)?;
        let marker = (last.end + BLOCK_HEADER_BITS).div_ceil(8);
        let reopened =
            buffer.get_mut(..marker + SYNC_MARKER.len()).ok_or_else(Error::output_full)?;
        reopened[last.start / 8] &= !(1 << (last.start % 8));
        // The padding becomes the stored block's header, so it must be zero.
        reopened[last.end / 8] &= (1 << (last.end % 8)) - 1;
        reopened[len..marker].fill(0);
        reopened[marker..].copy_from_slice(&SYNC_MARKER);
        Ok(reopened.len())
    }
}
