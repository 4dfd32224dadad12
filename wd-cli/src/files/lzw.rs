//! Reads `.Z` files. The format has no checksum and no end mark.

use std::io::{BufRead, Read, Write};

use wd_comp::{Error, ErrorKind, Result, Summary};

use super::coder::{read_error, write_error};

const FIRST_BITS: u32 = 9;
const MAX_BITS: u32 = 16;
const BITS_MASK: u8 = 0x1f;
const BLOCK_MODE: u8 = 0x80;
const LITERALS: usize = 256;
/// In block mode, this code empties the table.
const CLEAR: usize = 256;
/// Codes are written in groups of this many, and a change of width discards the rest of a group.
const GROUP: usize = 8;
const OUTPUT: usize = 256 << 10;
const BAD_CODE: Error = Error::new(ErrorKind::Corrupt, "a code of the .Z data is not in its table");

struct Table {
    /// For each code, the code of all but its last byte, and that byte. The literals' entries are not used.
    entries: Vec<(u16, u8)>,
    max_len: usize,
    /// The last code, and the first byte that it stood for.
    previous: Option<(u16, u8)>,
}

impl Table {
    fn decode(&mut self, code: usize, plain: &mut Vec<u8>) -> Result<()> {
        let (start, mut link) = (plain.len(), code);
        if code >= self.entries.len() {
            // The code that is about to be defined: the last string, and its first byte again.
            let is_next = code == self.entries.len() && code < self.max_len;
            let (previous, first) = self.previous.filter(|_| is_next).ok_or(BAD_CODE)?;
            plain.push(first);
            link = previous.into();
        }
        while link >= LITERALS {
            let (prefix, byte) = self.entries[link];
            plain.push(byte);
            link = prefix.into();
        }
        plain.push(link as u8);
        plain[start..].reverse();
        if let Some((previous, _)) = self.previous.replace((code as u16, link as u8))
            && self.entries.len() < self.max_len
        {
            self.entries.push((previous, link as u8));
        }
        Ok(())
    }
}

pub fn decompress(mut input: impl BufRead, output: &mut impl Write) -> Result<Summary> {
    let mut group = Vec::new();
    let mut read = |group: &mut Vec<u8>, len: u32| {
        group.clear();
        input.by_ref().take(len.into()).read_to_end(group).map_err(read_error)
    };
    read(&mut group, 3)?;
    let &[_, _, flags] = &group[..] else { return Err(Error::truncated()) };
    let (max_bits, has_clear) = (u32::from(flags & BITS_MASK), flags & BLOCK_MODE != 0);
    if !(FIRST_BITS..=MAX_BITS).contains(&max_bits) {
        let cause = format!("the .Z data has codes of {max_bits} bits, where 9 to 16 are possible");
        return Err(Error::with_message(ErrorKind::Corrupt, cause));
    }
    let first_free = LITERALS + usize::from(has_clear);
    let mut table =
        Table { entries: vec![(0, 0); first_free], max_len: 1 << max_bits, previous: None };
    let (mut bits, mut plain, mut summary) = (FIRST_BITS, Vec::new(), Summary::default());
    (summary.bytes_in, summary.unchecksummed) = (3, true);
    let mut result = Ok(());
    while result.is_ok() && read(&mut group, bits)? > 0 {
        let (width, len) = (bits as usize, group.len());
        summary.bytes_in += len as u64;
        // A whole file ends with less than a byte of padding.
        summary.end_unmarked = 8 * len % width >= 8;
        group.resize(size_of::<u128>(), 0);
        let word = u128::from_le_bytes(*group.first_chunk().expect("it has been padded"));
        for index in 0..GROUP.min(8 * len / width) {
            let code = (word >> (index * width)) as usize & ((1 << width) - 1);
            if has_clear && code == CLEAR {
                table.entries.truncate(first_free);
                (bits, table.previous) = (FIRST_BITS, None);
            } else {
                result = table.decode(code, &mut plain);
                // `compress` widens its codes once even if 9 bits are its limit.
                bits += u32::from(
                    table.entries.len() >= 1 << bits && bits < max_bits.max(FIRST_BITS + 1),
                );
            }
            if result.is_err() || bits as usize != width || table.previous.is_none() {
                break;
            }
        }
        if plain.len() >= OUTPUT {
            summary.bytes_out += plain.len() as u64;
            output.write_all(&plain).map_err(write_error)?;
            plain.clear();
        }
    }
    summary.bytes_out += plain.len() as u64;
    output.write_all(&plain).map_err(write_error)?;
    result.map(|()| summary)
}
