//! Holds tokens, and decides where blocks end.

use bytemuck::Zeroable;
use wd_core::comp::deflate::Writer;

use super::{
    block,
    costs::Costs,
    counts::{BIT, Counts},
    kernel::Kernel,
    phrase::Phrase,
    symbols::Token,
    window::{BATCH, OVERHANG, Window},
};

/// A block of noise this long is still in the window when it is written, so it can be stored.
const MOST_SYMBOLS: u32 = 1 << 15;
/// Fewer tokens wait for more, since they cannot show whether new codes would pay.
const SHORTEST_PIECE: usize = 256;

/// The most symbols that are held back between two batches. A token has up to two.
pub(super) const MOST_HELD: usize = MOST_SYMBOLS as usize + 2 * SHORTEST_PIECE;

#[derive(Zeroable)]
pub(super) struct Blocks {
    /// The open block's tokens, and then those that wait.
    tokens: [Token; MOST_HELD + BATCH + 3 * OVERHANG],
    count: usize,
    open: Open,
    /// A block may end after each piece of about this many tokens.
    piece: usize,
}

#[derive(Zeroable)]
struct Open {
    counts: Counts,
    /// An estimate of its size.
    bits: u32,
    tokens: usize,
    /// The input that it stands for.
    start: usize,
    len: usize,
}

impl Blocks {
    /// The first block starts at position `start`.
    pub(super) fn reset(&mut self, start: usize, piece: usize) {
        (self.count, self.open, self.piece) = (0, Open { start, ..Open::zeroed() }, piece);
    }

    /// Room for the phrases of a batch.
    pub(super) fn room(&mut self) -> &mut [Phrase] {
        bytemuck::cast_slice_mut(&mut self.tokens[self.count..])
    }

    /// Takes the first `count` phrases of the room.
    #[inline(always)]
    pub(super) fn commit(&mut self, count: usize) {
        for token in &mut self.tokens[self.count..][..count] {
            *token = Token::of(bytemuck::cast(*token));
        }
        self.count += count;
    }

    /// The costs in the open block, if it is long enough to go by.
    #[inline(always)]
    pub(super) fn costs(&self) -> Option<Costs> {
        let Open { ref counts, bits, tokens, len, .. } = self.open;
        if tokens < SHORTEST_PIECE {
            return None;
        }
        let bits_per_byte = (bits as usize + counts.extra_bits()) * BIT as usize / len;
        Some(Costs::after(counts, bits_per_byte as u32))
    }

    /// Adds piece after piece to the open block, and writes it when one would do better with codes of
    /// its own. With `takes_all`, no token is left waiting.
    pub(super) fn grow(
        &mut self,
        kernel: impl Kernel,
        window: &Window,
        takes_all: bool,
        out: &mut Writer<'_>,
    ) {
        while self.count - self.open.tokens >= if takes_all { 1 } else { SHORTEST_PIECE } {
            let waiting = self.count - self.open.tokens;
            let tokens = waiting / (waiting / self.piece).max(1);
            let (piece, joined) = kernel.run(
                #[inline(always)]
                || {
                    let (counts, len) = Counts::of(&self.tokens[self.open.tokens..][..tokens]);
                    let start = self.open.start + self.open.len;
                    let piece = Open { bits: counts.estimate(), counts, tokens, start, len };
                    let joined = (self.open.tokens > 0).then(
                        #[inline(always)]
                        || self.open.plus(&piece),
                    );
                    (piece, joined)
                },
            );
            match joined {
                None => self.open = piece,
                Some(joined)
                    if joined.bits <= self.open.bits + piece.bits
                        && joined.counts.symbols() <= MOST_SYMBOLS =>
                {
                    self.open = joined
                }
                Some(_) => {
                    self.write(kernel, window, false, out);
                    self.open = piece;
                }
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Writes the open block.
    pub(super) fn write(
        &mut self,
        kernel: impl Kernel,
        window: &Window,
        is_final: bool,
        out: &mut Writer<'_>,
    ) {
        let Open { ref counts, tokens, start, len, .. } = self.open;
        let plain = window.recent(start, len);
        kernel.run(
            #[inline(always)]
            || block::write(plain, &self.tokens[..tokens], counts, is_final, out),
        );
        self.tokens.copy_within(tokens..self.count, 0);
        self.count -= tokens;
        self.open = Open { start: start + len, ..Open::zeroed() };
    }
}

impl Open {
    #[inline(always)]
    fn plus(&self, next: &Self) -> Self {
        let counts = self.counts.plus(&next.counts);
        let (tokens, len) = (self.tokens + next.tokens, self.len + next.len);
        Self { bits: counts.estimate(), counts, tokens, start: self.start, len }
    }
}
