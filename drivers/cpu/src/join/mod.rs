//! Turns a finished raw deflate stream into one that another can follow.
//!
//! That takes two bit positions which the encoder does not report: the header
//! of the last block and the end of that block. Only parsing from the start
//! finds them exactly, so this module parses, but just far enough to learn how
//! many bits each symbol takes.

mod bits;
mod code;
mod header;
mod tables;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;

use bits::Reader;
use header::CodeLengths;
use tables::Tables;

/// LEN and NLEN of an empty stored block.
const SYNC_MARKER: [u8; 4] = [0x00, 0x00, 0xff, 0xff];
/// BFINAL and BTYPE.
const BLOCK_HEADER_BITS: usize = 3;
/// Stands in for the size of the previous block at the start of a stream.
const TYPICAL_BLOCK_BITS: usize = 16 * 1024 * 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinError {
    /// The buffer is too short for the sync marker.
    NoRoom,
    /// The bytes do not parse as exactly one deflate stream.
    Malformed,
}

/// Reusable decoding tables. Nothing is allocated after [`Joiner::new`].
pub(crate) struct Joiner {
    fixed: Tables,
    dynamic: Tables,
}

impl Joiner {
    // Inlined, its tables would swell the caller's stack frame.
    #[inline(never)]
    pub(crate) fn new() -> Box<Self> {
        let mut joiner = Box::new(Self { fixed: Tables::new(), dynamic: Tables::new() });
        joiner.fixed.build(&CodeLengths::fixed()).expect("the fixed codes are valid");
        joiner
    }

    /// Makes the complete raw deflate stream in `buffer[..len]` non-final and
    /// ends it with the sync marker `00 00 ff ff`. Returns the new length.
    ///
    /// An error leaves the buffer unchanged. Only the framing is checked: a
    /// match that reaches back too far, for one, goes unnoticed.
    pub(crate) fn reopen(&mut self, buffer: &mut [u8], len: usize) -> Result<usize, JoinError> {
        let stream = buffer.get(..len).ok_or(JoinError::Malformed)?;
        let last = self.find_last_block(stream)?;
        let marker = (last.end + BLOCK_HEADER_BITS).div_ceil(8);
        let new_len = marker + SYNC_MARKER.len();
        if new_len > buffer.len() {
            return Err(JoinError::NoRoom);
        }

        buffer[last.start / 8] &= !(1 << (last.start % 8));
        // The padding becomes the stored block's header, so it must be zero.
        buffer[last.end / 8] &= (1 << (last.end % 8)) - 1;
        buffer[len..marker].fill(0);
        buffer[marker..new_len].copy_from_slice(&SYNC_MARKER);
        Ok(new_len)
    }

    /// The bits that the final block occupies, header included.
    fn find_last_block(&mut self, stream: &[u8]) -> Result<Range<usize>, JoinError> {
        // Leaves room for bit positions to run past the end without overflow.
        if stream.len() > usize::MAX / 16 {
            return Err(JoinError::Malformed);
        }
        let mut start = 0;
        let mut expected_bits = TYPICAL_BLOCK_BITS;
        loop {
            let mut reader = Reader::new(stream, start);
            let is_final = reader.take(1) == 1;
            let tables = match reader.take(2) {
                0 => None,
                1 => Some(&self.fixed),
                2 => {
                    self.dynamic.build(&CodeLengths::read(&mut reader)?)?;
                    Some(&self.dynamic)
                }
                _ => return Err(JoinError::Malformed),
            };
            let end = match tables {
                None => header::stored_block_end(&mut reader)?,
                Some(tables) => {
                    let body = reader.position();
                    let expected_end = match is_final {
                        true => stream.len() * 8,
                        false => body + expected_bits,
                    };
                    let end = walk::block_end(tables, stream, body, expected_end)?;
                    expected_bits = end - body;
                    end
                }
            };
            match (is_final, end.div_ceil(8)) {
                (true, used) if used == stream.len() => return Ok(start..end),
                (false, used) if used <= stream.len() => start = end,
                _ => return Err(JoinError::Malformed),
            }
        }
    }
}
