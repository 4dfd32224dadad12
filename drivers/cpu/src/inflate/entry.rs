//! The entries of the lookup tables.

/// What the next bits mean, packed so that the decoding loop needs few instructions to use it.
///
/// In the literal/length table that is one or two literals, or a length with at most one literal
/// before it. Taking both at once spares a lookup, and a branch that is hard to predict.
///
/// | Bits | Content |
/// |---|---|
/// | 0 to 7 | The bits to consume: the codewords and any extra bits |
/// | 8 to 11 | The codewords' length; in a pointer, the width of the subtable's index |
/// | 12, 13 | Flags |
/// | 14, 15 | The number of literals; in a special entry, its kind |
/// | 16 to 31 | A literal, and another or a length's base less 3; a distance's base; a subtable's start |
#[derive(Clone, Copy)]
pub(super) struct Entry(pub u32);

const ONLY_LITERALS: u32 = 1 << 12;
/// No literal, length or distance.
const SPECIAL: u32 = 1 << 13;
const ONE_LITERAL: u32 = 1 << 14;
const POINTER: u32 = 1 << 14;
const ENDS_BLOCK: u32 = 1 << 15;
const SHORTEST_MATCH: u32 = 3;

impl Entry {
    pub const INVALID: Self = Self(SPECIAL);
    pub const END_OF_BLOCK: Self = Self(SPECIAL | ENDS_BLOCK);

    pub const fn of_literal(byte: u8) -> Self {
        Self(ONLY_LITERALS | ONE_LITERAL | (byte as u32) << 16)
    }

    pub const fn of_length(base: u32, extra_bits: u32) -> Self {
        Self((base - SHORTEST_MATCH) << 24 | extra_bits)
    }

    /// A distance, or a symbol of the precode.
    pub const fn of_number(base: u32, extra_bits: u32) -> Self {
        Self(base << 16 | extra_bits)
    }

    pub const fn of_subtable(start: usize, width: usize) -> Self {
        Self(SPECIAL | POINTER | (start << 16 | width << 8) as u32)
    }

    #[inline(always)]
    pub fn with_codeword(self, length: usize) -> Self {
        Self(self.0 + 0x101 * length as u32)
    }

    /// The value to add to a one-literal entry, to make a pair with this entry's symbol second.
    #[inline(always)]
    pub fn as_second_symbol(self) -> u32 {
        if self.is_literal() {
            (self.0 & 0xffff & !ONLY_LITERALS) | (self.0 >> 16) << 24
        } else {
            self.0.wrapping_sub(ONLY_LITERALS)
        }
    }

    /// Whether it has literals and no length.
    #[inline(always)]
    pub fn is_literal(self) -> bool {
        self.0 & ONLY_LITERALS != 0
    }

    #[inline(always)]
    pub fn is_special(self) -> bool {
        self.0 & SPECIAL != 0
    }

    #[inline(always)]
    pub fn is_pointer(self) -> bool {
        self.0 & (SPECIAL | POINTER) == SPECIAL | POINTER
    }

    /// Valid only for a special entry.
    #[inline(always)]
    pub fn ends_block(self) -> bool {
        self.0 & ENDS_BLOCK != 0
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0 & 63
    }

    /// Two bytes, and how many of them are literals.
    #[inline(always)]
    pub fn literals(self) -> ([u8; 2], usize) {
        (((self.0 >> 16) as u16).to_le_bytes(), usize::from(self.0 as u16 >> 14))
    }

    #[inline(always)]
    pub fn base(self) -> usize {
        self.0 as usize >> 16
    }

    /// `field` is the [bits](Self::bits) that it consumes.
    #[inline(always)]
    pub fn length(self, field: u64) -> usize {
        (self.0 as usize >> 24) + SHORTEST_MATCH as usize + field.wrapping_shr(self.0 >> 8) as usize
    }

    /// `field` is as for a length.
    #[inline(always)]
    pub fn distance(self, field: u64) -> usize {
        self.base() + field.wrapping_shr(self.0 >> 8) as usize
    }

    /// For a pointer, the index of the entry for the bits that follow the root's.
    #[inline(always)]
    pub fn subtable_index(self, buffer: u64) -> usize {
        self.base() + (buffer as usize & ((1 << (self.0 >> 8 & 15)) - 1))
    }
}
