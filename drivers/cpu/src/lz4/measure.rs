//! Finds out why a raw block failed to decode; liblz4 does not say.

use wd_core::{Error, ErrorKind, Result};

const MIN_MATCH: usize = 4;

/// The length that `block` decodes to, after a dictionary of `history` bytes.
#[cold]
pub(super) fn decoded_len(mut block: &[u8], history: usize) -> Result<usize> {
    let mut decoded = 0;
    loop {
        let token = take(&mut block, 1)?[0];
        let literals = extended_len(&mut block, token >> 4)?;
        take(&mut block, literals)?;
        decoded += literals;
        if block.is_empty() {
            return Ok(decoded);
        }
        let offset = take(&mut block, 2)?;
        if !(1..=history + decoded)
            .contains(&usize::from(u16::from_le_bytes([offset[0], offset[1]])))
        {
            return Err(Error::new(ErrorKind::Corrupt, "a match points outside the block"));
        }
        decoded += MIN_MATCH + extended_len(&mut block, token & 15)?;
    }
}

fn extended_len(block: &mut &[u8], nibble: u8) -> Result<usize> {
    let (mut len, mut more) = (usize::from(nibble), nibble == 15);
    while more {
        let byte = take(block, 1)?[0];
        len += usize::from(byte);
        more = byte == 255;
    }
    Ok(len)
}

fn take<'a>(block: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    block.split_off(..len).ok_or(Error::truncated())
}
