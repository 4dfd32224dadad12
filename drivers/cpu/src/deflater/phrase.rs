//! The parser's unit: one or two literals, or a match.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::symbols::SHORTEST;

/// Its length stands above the literals, or above a match's negated distance. So the longer match is
/// the greater, and then the nearer.
#[derive(Clone, Copy, PartialEq, Eq, Zeroable, Pod)]
#[repr(transparent)]
pub(super) struct Phrase(u32);

impl Phrase {
    pub(super) const NONE: Self = Self(0);

    /// The first `len` of `bytes`, which start at the lowest. There are at most two.
    #[inline(always)]
    pub(super) fn literals(len: u32, bytes: u32) -> Self {
        Self(len << 16 | bytes & 0xffff)
    }

    /// Nothing, unless `step` stands for one of deflate's distances: from 1 to 32,768.
    #[inline(always)]
    pub(super) fn repeat(len: u32, step: u16) -> Self {
        Self((len << 16 | 0xffff) & i32::from(step as i16) as u32)
    }

    #[inline(always)]
    pub(super) fn with_len(self, len: u32) -> Self {
        Self(len << 16 | self.0 & 0xffff)
    }

    /// The better of two matches.
    #[inline(always)]
    pub(super) fn or(self, other: Self) -> Self {
        select_unpredictable(self.0 > other.0, self, other)
    }

    #[inline(always)]
    pub(super) fn len(self) -> u32 {
        self.0 >> 16
    }

    #[inline(always)]
    pub(super) fn is_match(self) -> bool {
        self.len() >= SHORTEST as u32
    }

    /// The literals, the first lowest.
    #[inline(always)]
    pub(super) fn bytes(self) -> u32 {
        self.0 & 0xffff
    }

    /// What takes a position back to its earlier copy, when added.
    #[inline(always)]
    pub(super) fn step(self) -> u16 {
        self.0 as u16
    }

    /// The distance less 1.
    #[inline(always)]
    pub(super) fn back(self) -> u32 {
        !self.0 & 0xffff
    }
}
