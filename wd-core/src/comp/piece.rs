//! The buffers of a piece: deflate blocks from the middle of a stream, which are decoded before the
//! window in front of them is known.
//!
//! Its input is a [`prefix`] and then the blocks. Its output has these parts:
//!
//! | Part | Content |
//! |---|---|
//! | Head | The number of symbols |
//! | Table | Room for the byte that each symbol stands for, which [`set_window`] fills in |
//! | Symbols | 16 bits each: a byte, or one of the [`MARKERS`] for a byte of the unknown window |
//! | Tail | Nothing, or a copy of the last symbols as bytes, and then the rest of the output as bytes |

use std::{num::NonZeroU8, ops::Range};

/// How far a match may reach back.
pub const WINDOW: usize = 32 << 10;
/// The symbols that stand for the window's bytes, the oldest first.
pub const MARKERS: Range<u16> = 256..256 + WINDOW as u16;
/// The length of the head, which keeps what follows aligned.
pub const HEAD_LEN: usize = 64;
const TABLE_LEN: usize = 1 << 16;

/// Says that the first block starts after `used_bits` of `byte`, the last one before the piece.
pub fn prefix(byte: u8, used_bits: NonZeroU8) -> [u8; 2] {
    [used_bits.get(), byte]
}

/// The bit of `input` at which the first block starts, if `input` starts with a [`prefix`].
pub fn first_bit(input: &[u8]) -> Option<usize> {
    matches!(input, [1..=8, _, ..]).then(|| 8 + usize::from(input[0]))
}

/// Writes the head, of [`HEAD_LEN`] bytes.
pub fn put_head(head: &mut [u8], symbols: usize) {
    head.fill(0);
    head[..8].copy_from_slice(&symbols.to_le_bytes());
}

/// Fills in the table of an output that has [`Parts`].
pub fn set_window(output: &mut [u8], window: &[u8; WINDOW]) {
    let (bytes, markers) = output[HEAD_LEN..].split_at_mut(256);
    bytes.iter_mut().zip(0..=255).for_each(|(entry, byte)| *entry = byte);
    markers[..WINDOW].copy_from_slice(window);
}

/// A piece's output.
#[derive(Debug)]
pub struct Parts<'a> {
    /// By symbol.
    pub table: &'a [u8; TABLE_LEN],
    /// Each is little-endian.
    pub symbols: &'a [[u8; 2]],
    /// The output that follows the symbols, without the copy before it.
    pub tail: &'a [u8],
}

impl<'a> Parts<'a> {
    /// `None` if `output` is too short for what its head says.
    pub fn of(output: &'a [u8]) -> Option<Self> {
        let count = usize::from_le_bytes(*output.first_chunk()?);
        let (table, rest) = output.get(HEAD_LEN..)?.split_first_chunk()?;
        let (symbols, tail) = rest.split_at_checked(count.checked_mul(2)?)?;
        Some(Self {
            table,
            symbols: symbols.as_chunks().0,
            tail: tail.get(WINDOW..).unwrap_or_default(),
        })
    }

    /// Its last [`WINDOW`] bytes, or all if there are fewer. The table must have been filled in.
    pub fn last_window(&self) -> Vec<u8> {
        let tail = &self.tail[self.tail.len().saturating_sub(WINDOW)..];
        let symbols = &self.symbols[self.symbols.len().saturating_sub(WINDOW - tail.len())..];
        let bytes =
            symbols.iter().map(|&symbol| self.table[usize::from(u16::from_le_bytes(symbol))]);
        bytes.chain(tail.iter().copied()).collect()
    }
}
