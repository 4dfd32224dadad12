//! Decodes a [piece](wd_core::comp::piece) from the middle of a stream, before its history is known.

use std::num::NonZeroU8;

use wd_core::{
    Outcome,
    comp::{
        Compression, Format,
        piece::{self, Parts, WINDOW},
    },
};

use super::{
    bits::BitReader,
    blocks::{Inflater, Stop},
    fast::Symbol,
};
use crate::deflate::checksum;

/// Runs a [`Task::DecodePiece`](wd_core::comp::Task::DecodePiece). `None` if no block can be decoded.
pub(crate) fn decode(
    inflater: &mut Inflater,
    format: Format,
    src: &[u8],
    dst: &mut [u8],
) -> Option<Outcome<Compression>> {
    let start = piece::first_bit(src)?;
    let mut blocks = WholeBlocks { inflater, bits: BitReader::at_bit(src, start), end: start };
    blocks.inflater.reset(true);
    let (head, body) = dst.split_at_mut_checked(piece::HEAD_LEN)?;

    let symbols = body.as_chunks_mut().0;
    for (symbol, marker) in symbols.get_mut(..WINDOW)?.iter_mut().zip(piece::MARKERS) {
        *symbol = marker.to_le_bytes();
    }
    let (mut count, mut checked, mut is_clear) = (WINDOW, WINDOW, false);
    while !is_clear && blocks.next(symbols, &mut count) {
        // Checking after each of many tiny blocks would take longer than decoding them.
        if count >= checked + WINDOW {
            (checked, is_clear) = (count, has_no_marker(&symbols[count - WINDOW..count]));
        }
    }

    // Once a whole window has no marker, none can follow, and plain bytes will do.
    let (symbols, rest) = body.split_at_mut(2 * count);
    let mut tail = 0..0;
    if is_clear && let Some(window) = rest.get_mut(..WINDOW) {
        let last = symbols[2 * (count - WINDOW)..].as_chunks::<2>().0;
        narrow(last, window);
        tail = WINDOW..WINDOW;
        while blocks.next(rest, &mut tail.end) {}
    }
    piece::put_head(head, count - WINDOW);
    let produced = piece::HEAD_LEN + 2 * count + tail.end;
    let mut outcome =
        Outcome::chunk(blocks.end.div_ceil(8), produced, checksum(format, &rest[tail]));
    outcome.detail.boundary = NonZeroU8::new(((blocks.end - 1) % 8 + 1) as u8);
    (blocks.end > start).then_some(outcome)
}

struct WholeBlocks<'a> {
    inflater: &'a mut Inflater,
    bits: BitReader<'a>,
    /// The bit after the last block that has been decoded.
    end: usize,
}

impl WholeBlocks<'_> {
    /// Decodes one more block, unless it is final, damaged, cut short or too long. Whoever follows the
    /// true stream deals with all of those.
    fn next<S: Symbol>(&mut self, output: &mut [S], at: &mut usize) -> bool {
        self.bits.refill();
        let (is_final, mut end) = (self.bits.buffer & 1 == 1, *at);
        let is_whole =
            !is_final && self.inflater.block(&mut self.bits, output, &mut end) == Stop::BlockEnd;
        if is_whole {
            (self.end, *at) = (self.bits.position(), end);
        }
        is_whole
    }
}

fn has_no_marker(symbols: &[[u8; 2]]) -> bool {
    symbols.chunks(256).all(are_bytes)
}

#[inline(always)]
fn are_bytes(symbols: &[[u8; 2]]) -> bool {
    symbols.iter().fold(0, |all, &symbol| all | u16::from_le_bytes(symbol)) < 256
}

/// Runs a [`Task::Resolve`](wd_core::comp::Task::Resolve). `None` if `src` is no piece, or `dst` is short.
pub(crate) fn resolve(format: Format, src: &[u8], dst: &mut [u8]) -> Option<Outcome<Compression>> {
    const GROUP: usize = 64;
    let Parts { table, symbols, .. } = Parts::of(src)?;
    let plain = dst.get_mut(..symbols.len())?;
    let ((groups, last), (outputs, last_output)) =
        (symbols.as_chunks::<GROUP>(), plain.as_chunks_mut::<GROUP>());
    for (output, group) in outputs.iter_mut().zip(groups) {
        if are_bytes(group) {
            narrow(group, output);
        } else {
            look_up(table, group, output);
        }
    }
    for (byte, &symbol) in last_output.iter_mut().zip(last) {
        *byte = table[usize::from(u16::from_le_bytes(symbol))];
    }
    Some(Outcome::chunk(src.len(), plain.len(), checksum(format, plain)))
}

#[inline(always)]
fn narrow(symbols: &[[u8; 2]], bytes: &mut [u8]) {
    bytes
        .iter_mut()
        .zip(symbols)
        .for_each(|(byte, &symbol)| *byte = u16::from_le_bytes(symbol) as u8);
}

/// Takes four symbols at a time, since loads and stores bound it. Inlined, it would be mixed up with the
/// caller's vector code.
#[inline(never)]
fn look_up<const N: usize>(table: &[u8; 1 << 16], symbols: &[[u8; 2]; N], bytes: &mut [u8; N]) {
    for (bytes, &four) in
        bytes.as_chunks_mut().0.iter_mut().zip(symbols.as_flattened().as_chunks().0)
    {
        let byte = |nth: u32| {
            u32::from(table[usize::from((u64::from_le_bytes(four) >> (16 * nth)) as u16)])
                << (8 * nth)
        };
        *bytes = (byte(0) | byte(1) | byte(2) | byte(3)).to_le_bytes();
    }
}
