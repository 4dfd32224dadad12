//! Deflate's alphabets (RFC 1951, 3.2.5), and the tokens that are written in them.

use bytemuck::{Pod, Zeroable};
pub(super) use wd_core::comp::deflate::{DISTANCE_SYMBOLS, END_OF_BLOCK, LITLEN_SYMBOLS};

use super::phrase::Phrase;

pub(super) const SHORTEST: usize = 3;
pub(super) const LONGEST: usize = 258;

/// The symbol of a match's length, and how many extra bits follow it.
pub(super) const fn length_symbol(len: usize) -> (usize, u32) {
    match len - SHORTEST {
        short @ 0..8 => (257 + short, 0),
        255 => (285, 0),
        long => {
            let extra = long.ilog2() - 2;
            (257 + 4 * extra as usize + (long >> extra), extra)
        }
    }
}

pub(super) const fn distance_extra_bits(symbol: usize) -> u32 {
    (symbol as u32 / 2).saturating_sub(1)
}

/// Like `ilog2`, for a power of two or a number under 2^24, but with instructions that vectors have.
#[inline(always)]
pub(super) fn whole_log2(value: u32) -> u32 {
    ((value as i32 as f32).to_bits() >> 23 & 0xff) - 127
}

/// One or two literals, or a match, laid out so that counting and writing it take no branch.
///
/// | Bits | Literals | Match |
/// |---|---|---|
/// | 0 to 8, the head | the first byte | 256 and the length less 3 |
/// | 9 to 17, the tail | the second byte, or [`Self::NO_TAIL`] | 256 and the distance's symbol |
/// | from 18 | 0 | the distance's extra bits |
#[derive(Clone, Copy, Zeroable, Pod)]
#[repr(transparent)]
pub(super) struct Token(u32);

impl Token {
    /// How many values a head or a tail may have.
    pub(super) const VALUES: usize = 512;
    const NO_TAIL: u32 = 256 + DISTANCE_SYMBOLS as u32;

    #[inline(always)]
    pub(super) fn of(phrase: Phrase) -> Self {
        let (back, bytes) = (phrase.back(), phrase.bytes());
        let extra = whole_log2(back | 2) - 1;
        let (head, symbol) = (256 - SHORTEST as u32 + phrase.len(), 2 * extra + (back >> extra));
        let repeat = head | (256 + symbol) << 9 | (back & ((1 << extra) - 1)) << 18;
        let second = if phrase.len() == 2 { bytes >> 8 } else { Self::NO_TAIL };
        Self(if phrase.is_match() { repeat } else { bytes & 0xff | second << 9 })
    }

    #[inline(always)]
    pub(super) fn head(self) -> usize {
        self.0 as usize % Self::VALUES
    }

    #[inline(always)]
    pub(super) fn tail(self) -> usize {
        (self.0 >> 9) as usize % Self::VALUES
    }

    #[inline(always)]
    pub(super) fn distance_extra(self) -> u32 {
        self.0 >> 18
    }
}
