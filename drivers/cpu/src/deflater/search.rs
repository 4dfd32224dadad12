//! Compares one position with earlier ones.

use super::{
    chains::Chains,
    costs::Costs,
    kernel::{Kernel, WIDTH},
    phrase::Phrase,
    symbols::LONGEST,
    window::Window,
};

/// From this length on, a match is not traded for literals and a later one. What follows it is likely to
/// need a match in any case, which can as well take in the bytes that the trade would gain.
const NEVER_PUT_OFF: u32 = 48;

#[derive(Clone, Copy)]
pub(super) struct Search<'a, K> {
    pub(super) kernel: K,
    pub(super) window: &'a Window,
}

/// What [`Search::deeper`] found.
pub(super) struct Deeper {
    /// How many literals come before the match: at most 2.
    pub(super) late: u32,
    pub(super) best: Phrase,
    /// The bytes that the second half of the tries added.
    pub(super) late_gain: u32,
}

/// How many literals must precede a match, given which bytes at its place are equal.
#[inline(always)]
pub(super) fn lateness(equal: u32) -> u32 {
    2 - (equal & 3).saturating_sub(1)
}

impl<K: Kernel> Search<'_, K> {
    #[inline(always)]
    fn equal(self, at: u16, earlier: u16, offset: usize) -> u32 {
        let here = self.kernel.load(self.window.stretch(at, offset));
        self.kernel.equal(here, self.window.stretch(earlier, offset))
    }

    /// The match with one earlier position, cut off at [`WIDTH`].
    #[inline(always)]
    pub(super) fn with(self, at: u16, earlier: u16) -> Phrase {
        Phrase::repeat(self.equal(at, earlier, 0).trailing_ones(), earlier.wrapping_sub(at))
    }

    /// A match at its full length.
    #[inline(always)]
    pub(super) fn extended(self, at: u16, step: u16) -> Phrase {
        let (earlier, mut len) = (at.wrapping_add(step), 0);
        for offset in (0..LONGEST).step_by(WIDTH) {
            len = offset + self.equal(at, earlier, offset).trailing_ones() as usize;
            if len < offset + WIDTH {
                break;
            }
        }
        Phrase::repeat(len.min(LONGEST) as u32, step)
    }

    /// Trades `best` for matches that end later and start at most 2 bytes later, trying up to `tries`
    /// places. Any such match holds the last bytes of `best` and the next one, whose chain is far
    /// shorter than that of its first bytes.
    #[inline(always)]
    pub(super) fn deeper(
        self,
        chains: &Chains,
        costs: &Costs,
        position: u32,
        best: Phrase,
        tries: u32,
    ) -> Deeper {
        let (at, prefix) = (position as u16, chains.prefix());
        let (mut found, mut tried) = (Deeper { late: 0, best, late_gain: 0 }, 0);
        'improved: while found.best.len() < LONGEST as u32 {
            let end = (found.late + found.best.len()) as usize;
            let anchor = at.wrapping_add((end.max(prefix) + 1 - prefix) as u16);
            // One comparison of the last bytes rules out most places.
            let offset = (end + 1).saturating_sub(WIDTH);
            let needed = u32::MAX >> (WIDTH + offset - end - 1) & !(3 >> offset.min(2));
            let (mut earlier, mut distance) = (anchor, 0);
            while tried < tries {
                earlier = chains.earlier(earlier);
                let step = earlier.wrapping_sub(anchor);
                if step as i16 >= 0 || step.wrapping_neg() <= distance {
                    break;
                }
                (distance, tried) = (step.wrapping_neg(), tried + 1);
                let place = at.wrapping_add(step);
                if self.equal(at, place, offset) & needed != needed || position < distance.into() {
                    continue;
                }
                let late = lateness(self.equal(at, place, 0));
                if late > found.late && found.best.len() >= NEVER_PUT_OFF {
                    continue;
                }
                let later = self.extended(at.wrapping_add(late as u16), step);
                let prices = costs.prices(self.window.word(at));
                let worth = |late, found| costs.matches.worth(prices, late, found);
                if late + later.len() > end as u32
                    && worth(late, later) > worth(found.late, found.best)
                {
                    found.late_gain +=
                        u32::from(2 * tried > tries) * (late + later.len() - end as u32);
                    (found.late, found.best) = (late, later);
                    continue 'improved;
                }
            }
            break;
        }
        found
    }
}
