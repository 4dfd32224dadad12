//! wd's deflate encoder, for whole buffers, chunks and streams.
//!
//! Input passes in batches through the [`window`], is linked into [`chains`], parsed in [`lanes`] to
//! a [`plan`], and gathered into [`blocks`]. All of it is integer work that is the same on every
//! [`kernel`], so the output depends only on the level, the input and where it was flushed.

mod block;
mod blocks;
mod chains;
mod costs;
mod counts;
#[cfg(any(test, fuzzing))]
mod every_kernel;
mod kernel;
mod lanes;
mod levels;
mod phrase;
mod plan;
mod sample;
mod search;
mod stretches;
mod symbols;
#[cfg(test)]
mod tests;
mod window;

use std::{num::NonZeroU8, ops::RangeInclusive};

use blocks::Blocks;
use bytemuck::Zeroable;
use chains::Tables;
use costs::Costs;
use counts::Counts;
#[cfg(fuzzing)]
pub use every_kernel::on_every_kernel;
use kernel::{Baseline, Kernel};
use lanes::Lanes;
use plan::Planner;
use search::Search;
use stretches::Stretches;
use wd_core::comp::deflate::{Held, Writer, store};
use window::{BATCH, OVERHANG, REACH, Window};

/// What follows the input of a [`Deflater::push`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// More input. Output may be held back.
    Open,
    /// A sync marker, which ends on a whole byte.
    Sync,
    /// The end of the stream.
    Final,
}

/// About 1.2 MiB, of which short input touches little. Nothing is allocated after [`Deflater::new`].
///
/// No field asks for more than malloc's alignment, or the allocator would have to write all the zeros.
#[derive(Zeroable)]
pub(crate) struct Deflater {
    window: Window,
    tables: Tables,
    planner: Planner,
    costs: Costs,
    /// Whether the costs come from tokens, and not from a guess.
    has_costs: bool,
    stretches: Stretches,
    blocks: Blocks,
    /// How much of the stream the tokens so far stand for.
    parsed: usize,
    held: Held,
    final_bits: Option<NonZeroU8>,
}

impl Deflater {
    pub(crate) const LEVELS: RangeInclusive<i32> = 1..=9;

    /// `None` if memory is short.
    #[cold]
    pub(crate) fn new() -> Option<Box<Self>> {
        bytemuck::try_zeroed_box().ok()
    }

    /// Starts a stream of `len` bytes, if that is known, whose matches may reach into `history`. Higher
    /// levels than its own are taken as its highest.
    pub(crate) fn start(&mut self, level: i32, history: &[u8], len: Option<usize>) {
        let mut history = &history[history.len().saturating_sub(REACH)..];
        self.window.reset();
        (self.planner, self.parsed) =
            (Planner::new(level.clamp(1, *Self::LEVELS.end()) as usize), history.len());
        let level = self.planner.level();
        self.tables.reset(level.hash_bits, len.map_or(usize::MAX, |len| history.len() + len));
        self.blocks.reset(history.len(), level.piece);
        (self.has_costs, self.held, self.final_bits) = (false, Held::default(), None);
        while !history.is_empty() {
            history = &history[self.window.load(history)..];
        }
    }

    /// The most that a [`push`](Self::push) of `len` bytes writes, with all that was held back.
    pub(crate) fn bound(len: usize) -> usize {
        // A block is no longer than in the fixed codes, where a symbol takes at most 4 bytes, and at
        // most 9 bits for each byte that it stands for.
        let unparsed = BATCH + OVERHANG + len;
        4 * blocks::MOST_HELD + unparsed + unparsed / 4
    }

    /// Once the stream has ended, how many bits of its last byte are used.
    pub(crate) fn final_bits(&self) -> Option<NonZeroU8> {
        self.final_bits
    }

    /// Takes all of `src`, and returns the bytes written. `None` if they do not fit, after which
    /// the stream cannot go on.
    pub(crate) fn push(&mut self, src: &[u8], ending: Ending, dst: &mut [u8]) -> Option<usize> {
        #[cfg(target_arch = "x86_64")]
        if let Some(kernel) = kernel::avx2::Avx2::detect() {
            return self.push_on(kernel, src, ending, dst);
        }
        self.push_on(Baseline {}, src, ending, dst)
    }

    fn push_on(
        &mut self,
        kernel: impl Kernel,
        mut src: &[u8],
        ending: Ending,
        dst: &mut [u8],
    ) -> Option<usize> {
        let mut out = Writer::new(dst, self.held);
        while !src.is_empty() && !out.has_overflowed() {
            // A batch waits until more input follows it, so that the cuts between pushes do not matter.
            // Its last bytes wait longer, since that input may lengthen a match.
            if self.window.loaded.is_multiple_of(BATCH) {
                self.parse_to(kernel, self.window.loaded.saturating_sub(OVERHANG));
                self.blocks.grow(kernel, &self.window, false, &mut out);
            }
            src = &src[self.window.load(src)..];
        }
        if out.has_overflowed() {
            return None;
        }
        if ending != Ending::Open {
            self.parse_to(kernel, self.window.loaded);
            self.blocks.grow(kernel, &self.window, true, &mut out);
        }
        if ending == Ending::Final || (ending == Ending::Sync && !self.blocks.is_empty()) {
            self.blocks.write(kernel, &self.window, ending == Ending::Final, &mut out);
        }
        match ending {
            Ending::Open => {}
            Ending::Sync => store([&[], &[]], false, &mut out),
            Ending::Final => {
                self.final_bits = NonZeroU8::new(out.bits_in_last_byte());
                out.align();
            }
        }
        self.held = out.held();
        out.written()
    }

    /// Adds the tokens up to `stop`. The last may run past it.
    fn parse_to<K: Kernel>(&mut self, kernel: K, stop: usize) {
        let batch = self.parsed..stop;
        if batch.is_empty() {
            return;
        }
        let search = Search { kernel, window: &self.window };
        let plan = self.planner.plan(search, &mut self.tables, batch.clone());
        kernel.run(
            #[inline(always)]
            || match self.blocks.costs() {
                Some(costs) => (self.costs, self.has_costs) = (costs, true),
                None if self.has_costs => {}
                None => {
                    self.costs = Costs::guess(Counts::of_bytes(sample::bytes(
                        &self.window,
                        batch.clone(),
                        256,
                    )))
                }
            },
        );
        self.stretches.divide(batch.clone());
        let feedback = Lanes::parse(search, &self.tables, &plan, &self.costs, &mut self.stretches);
        let count;
        (count, self.parsed) = kernel.run(
            #[inline(always)]
            || {
                let (count, end) = self.stretches.join(search, self.blocks.room());
                self.blocks.commit(count);
                (count, end)
            },
        );
        self.planner.learn(&plan, batch, count, &feedback);
    }
}
