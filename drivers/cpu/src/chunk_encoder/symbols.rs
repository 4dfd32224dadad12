//! Deflate's alphabets (RFC 1951, 3.2.5), and the tokens that are written in them.

pub(super) const END_OF_BLOCK: usize = 256;
pub(super) const LITLEN_SYMBOLS: usize = 286;
pub(super) const DISTANCE_SYMBOLS: usize = 30;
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

/// A literal or a match, laid out so that writing it takes no branch.
///
/// | Bits | Literal | Match |
/// |---|---|---|
/// | 0 to 8, the head | the byte | 256 and the length less 3 |
/// | 9 to 13 | a symbol that stands for nothing | the distance's symbol |
/// | from 16 | 0 | the distance's extra bits |
#[derive(Clone, Copy, Default)]
pub(super) struct Token(u32);

impl Token {
    /// How many values [`Self::head`] has.
    pub(super) const HEADS: usize = 512;
    /// How many values [`Self::distance_symbol`] has.
    pub(super) const TAILS: usize = 32;

    #[inline(always)]
    pub(super) fn literal(byte: u8) -> Self {
        Self(u32::from(byte) | 31 << 9)
    }

    /// `back` is the distance less 1.
    #[inline(always)]
    pub(super) fn repeat(len: usize, back: u32) -> Self {
        let extra = (back | 2).ilog2() - 1;
        let symbol = 2 * extra + (back >> extra);
        Self((256 + len - SHORTEST) as u32 | symbol << 9 | (back & ((1 << extra) - 1)) << 16)
    }

    #[inline(always)]
    pub(super) fn head(self) -> usize {
        self.0 as usize % Self::HEADS
    }

    #[inline(always)]
    pub(super) fn distance_symbol(self) -> usize {
        (self.0 >> 9) as usize % Self::TAILS
    }

    #[inline(always)]
    pub(super) fn distance_extra(self) -> u32 {
        self.0 >> 16
    }
}
