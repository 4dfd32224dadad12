//! Finds matches. Every search tries a fixed number of places and keeps the best without a branch,
//! since wrongly predicted branches are what a walk of one long chain spends its time on.

use super::{
    avx2::{Avx2, WIDTH},
    symbols::{LONGEST, Token},
    window::Window,
};

/// A length above a negated 16-bit distance, so the longer match is greater, and then the nearer.
#[derive(Clone, Copy)]
pub(super) struct Match(u32);

impl Match {
    pub(super) const NONE: Self = Self(0);

    /// Nothing, unless the distance is one of deflate's: from 1 to 32,768.
    #[inline(always)]
    fn new(len: u32, step: u16) -> Self {
        let in_reach = (i32::from(step as i16) >> 31) as u32;
        Self((len << 16 | u32::from(step)) & in_reach)
    }

    #[inline(always)]
    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        (self.0 >> 16) as usize
    }

    /// What takes a position back to its earlier copy, when added.
    #[inline(always)]
    fn step(self) -> u16 {
        self.0 as u16
    }

    /// The distance less 1.
    #[inline(always)]
    pub(super) fn back(self) -> u32 {
        u32::from(!self.step())
    }

    #[inline(always)]
    pub(super) fn token(self) -> Token {
        Token::repeat(self.len(), self.back())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub(super) cpu: Avx2,
    pub(super) window: &'a Window,
}

impl Search<'_> {
    #[inline(always)]
    fn equal(self, at: u16, earlier: u16, offset: usize) -> u32 {
        self.cpu.equal(self.window.stretch(at, offset), self.window.stretch(earlier, offset))
    }

    /// The match with one earlier position, cut off at [`WIDTH`].
    #[inline(always)]
    pub(super) fn with(self, at: u16, earlier: u16) -> Match {
        Match::new(self.equal(at, earlier, 0).trailing_ones(), earlier.wrapping_sub(at))
    }

    /// The best of `best` and the `depth` positions on a chain behind `from`, cut off at [`WIDTH`].
    #[inline(always)]
    pub(super) fn along(self, depth: usize, at: u16, mut from: u16, mut best: Match) -> Match {
        for _ in 0..depth {
            from = self.window.earlier(from);
            best = best.or(self.with(at, from));
        }
        best
    }

    /// A match at its full length.
    #[inline(always)]
    pub(super) fn extended(self, at: u16, found: Match) -> Match {
        let (earlier, mut len) = (at.wrapping_add(found.step()), 0);
        for offset in (0..LONGEST).step_by(WIDTH) {
            len = offset + self.equal(at, earlier, offset).trailing_ones() as usize;
            if len < offset + WIDTH {
                break;
            }
        }
        Match::new(len.min(LONGEST) as u32, found.step())
    }

    /// A match that may end later than one of `len` bytes at `at`, and how many bytes later it
    /// starts: at most 2. Any such match holds that one's last bytes and the next, whose chain is
    /// far shorter than that of its first bytes.
    #[inline(always)]
    pub(super) fn past(self, depth: usize, at: u16, len: usize) -> (usize, Match) {
        let anchor = at.wrapping_add(len as u16 + 1 - self.window.prefix());
        let (mut earlier, mut best) = (anchor, Match::NONE);
        for _ in 0..depth {
            earlier = self.window.earlier(earlier);
            let step = earlier.wrapping_sub(anchor);
            let equal = self.equal(at, at.wrapping_add(step), 0);
            // Ranked by where it ends, then by how many of the first two bytes it covers.
            best = best.or(Match::new(2 * (equal | 3).trailing_ones() + equal % 4, step));
        }
        let late = [2, 2, 1, 0][self.equal(at, at.wrapping_add(best.step()), 0) as usize % 4];
        (late, self.extended(at.wrapping_add(late as u16), best))
    }
}
