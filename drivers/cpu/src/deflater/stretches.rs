//! Divides a batch among the lanes, holds their phrases, and joins them into one sequence.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{
    kernel::Kernel,
    phrase::Phrase,
    search::Search,
    symbols::SHORTEST,
    window::{BATCH, OVERHANG, Window},
};

pub(super) const LANES: usize = 32;
/// Each stretch costs a search and a seam, so none is made shorter than this.
const SHORTEST_STRETCH: usize = 128;
/// The slots of one stretch: one for each byte, and a few for its last step.
const SLOTS: usize = 1024;
const _: () = assert!((BATCH + OVERHANG).div_ceil(LANES) + 4 <= SLOTS - 16 * LANES / 2);

#[derive(Zeroable)]
pub(super) struct Stretches {
    phrases: [Phrase; LANES * SLOTS + 1],
    /// For each stretch, the slot after its last phrase, and how far that phrase runs into the next.
    ends: [(u32, u32); LANES],
    from: usize,
    stop: usize,
    len: usize,
}

/// Stretches start at different offsets, so that lanes do not all write to one set of the cache.
fn first_slot(stretch: usize) -> usize {
    stretch * SLOTS + stretch % 16 * 16
}

impl Stretches {
    pub(super) fn divide(&mut self, Range { start: from, end: stop }: Range<usize>) {
        (self.from, self.stop) = (from, stop);
        self.len = (stop - from).div_ceil(LANES).max(SHORTEST_STRETCH);
    }

    pub(super) fn count(&self) -> usize {
        (self.stop - self.from).div_ceil(self.len)
    }

    /// A stretch's positions and its first slot.
    pub(super) fn bounds(&self, stretch: usize) -> (Range<usize>, u32) {
        let start = self.from + stretch * self.len;
        (start..self.stop.min(start + self.len), first_slot(stretch) as u32)
    }

    #[inline(always)]
    pub(super) fn put<const N: usize>(&mut self, slot: u32, phrases: [Phrase; N]) {
        for (offset, phrase) in phrases.into_iter().enumerate() {
            self.phrases[slot as usize % (LANES * SLOTS) + offset] = phrase;
        }
    }

    #[inline(always)]
    pub(super) fn fill_with_literals(&mut self, stretch: usize, window: &Window) {
        let (range, first) = self.bounds(stretch);
        let mut slot = first as usize;
        for part in window.recent(range.start, range.len()).expect("a batch is in the window") {
            let ((pairs, odd), room) = (part.as_chunks(), &mut self.phrases[slot..]);
            for (phrase, &pair) in room.iter_mut().zip(pairs) {
                *phrase = Phrase::literals(2, u16::from_le_bytes(pair).into());
            }
            if let &[byte] = odd {
                room[pairs.len()] = Phrase::literals(1, byte.into());
            }
            slot += part.len().div_ceil(2);
        }
        self.close(slot as u32, 0);
    }

    /// Ends a stretch before `slot`.
    #[inline(always)]
    pub(super) fn close(&mut self, slot: u32, overrun: u32) {
        self.ends[slot as usize / SLOTS % LANES] = (slot, overrun);
    }

    /// Returns how many phrases it wrote, and the position at which they end.
    #[inline(always)]
    pub(super) fn join<K: Kernel>(
        &self,
        search: Search<'_, K>,
        out: &mut [Phrase],
    ) -> (usize, usize) {
        let (mut covered, mut count) = (self.from, 0);
        let literals =
            |len: usize, at: usize| Phrase::literals(len as u32, search.window.word(at as u16));
        for (stretch, &(end_slot, overrun)) in self.ends[..self.count()].iter().enumerate() {
            let (range, slot) = self.bounds(stretch);
            let (mut at, mut phrases) =
                (range.start, &self.phrases[slot as usize..end_slot as usize]);
            // Phrases that are covered already are dropped. A match that is covered in part starts
            // anew, and may then reach further, until both sequences meet.
            while at != covered
                && let [phrase, rest @ ..] = phrases
            {
                (at, phrases) = (at + phrase.len() as usize, rest);
                while covered < at {
                    let remainder =
                        phrase.is_match().then(|| search.extended(covered as u16, phrase.step()));
                    out[count] =
                        remainder.filter(|found| found.len() >= 4).unwrap_or(literals(1, covered));
                    (covered, count) = (covered + out[count].len() as usize, count + 1);
                }
            }
            if at == covered {
                covered = range.end + overrun as usize;
            }
            out[count..count + phrases.len()].copy_from_slice(phrases);
            count += phrases.len();
        }
        // The last phrases may have taken in the zeros that follow the input.
        while covered > search.window.loaded {
            let last = out[count - 1];
            covered -= last.len() as usize;
            let left = search.window.loaded.saturating_sub(covered);
            match left {
                0 => count -= 1,
                1..SHORTEST => out[count - 1] = literals(left, covered),
                _ => out[count - 1] = last.with_len(left as u32),
            }
            covered += left;
        }
        (count, covered)
    }
}
