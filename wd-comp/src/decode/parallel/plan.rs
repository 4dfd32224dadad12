//! Chooses the size of the pieces and how many are in flight, within the memory limit.

use wd_core::comp::piece::WINDOW;

use super::{KIB, input::READ_SIZE};
use crate::{Codec, Format, codec::MIN_MEMORY};

const MEMORY_PER_THREAD: usize = 24 << 20;
/// glibc reserves 64 MiB of address space for the verifier's thread, and as much for a worker.
const MIN_SPARE_MEMORY: usize = 256 << 20;
/// The room for a piece of deflate blocks, where each byte of output may take two.
const BLOCKS_CAPACITY: usize = 6 << 20;
/// The most input in such a piece, unless it takes more to find the next block.
const BLOCKS_TARGET: usize = 384 * KIB;
const MEMBERS_CAPACITY: usize = 2048 * KIB;
const MAX_CAPACITY: usize = 65 * 1024 * KIB;
/// The output of a piece of members: large enough to amortise a request, and small enough to stay in the
/// cache.
pub(super) const TARGET_OUTPUT_LEN: usize = 256 * KIB;
/// A piece's buffer has this much room beyond its input, for what the request needs around it.
pub(super) const INPUT_MARGIN: usize = 16;
/// After this many wrong guesses in a row, only one piece in [`PROBE_INTERVAL`] is decoded ahead.
const MAX_MISSES: u32 = 8;
const PROBE_INTERVAL: usize = 16;
/// Up to this many threads, the verifier takes its own turn at deflate's pieces. It knows the window, so it
/// is faster than a worker, but with more threads they would all wait for it.
const MAX_THREADS_FOR_TURNS: usize = 3;
/// The number of buffers for the output of serial decoding.
pub(super) const STEP_BUFFERS: usize = 6;

/// What the verifier measured on one piece. It is used to size the next pieces.
pub(super) struct PieceStats {
    pub(super) consumed: usize,
    pub(super) produced: u64,
    /// Whether the speculative output was used. `None` if the piece was not submitted.
    pub(super) speculation_hit: Option<bool>,
    /// The output of the last whole member, or of the current one if that is more already.
    pub(super) member_len: Option<u64>,
}

/// What pieces consist of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Members,
    Blocks,
    Lz4Blocks,
}

pub(super) struct SplitPlan {
    format: Format,
    threads: usize,
    /// The bytes of memory for the pieces and the splitter's buffer.
    budget: usize,
    pub(super) step_capacity: usize,
    pub(super) unit: Unit,
    /// The room for a piece of members or of LZ4's blocks.
    members_capacity: usize,
    /// A piece ends at the first boundary at or after this input offset.
    pub(super) target: usize,
    /// The highest recent ratio of output to input, in sixteenths.
    expansion: u64,
    misses: u32,
    turn: usize,
}

impl SplitPlan {
    /// `None` if the process has too little memory left for threads.
    pub(super) fn new(codec: &Codec) -> Option<Self> {
        if wd_core::spare_memory().is_some_and(|spare| spare < MIN_SPARE_MEMORY) {
            return None;
        }
        let (format, threads) = (codec.format(), codec.engine().threads());
        let limit = codec.streams.memory(threads.saturating_mul(MEMORY_PER_THREAD)).max(MIN_MEMORY);
        let step_capacity = (limit / 48).min(384 * KIB);
        let budget = limit - STEP_BUFFERS * step_capacity - 3 * READ_SIZE - 16 * WINDOW;
        let unit = match format {
            Format::Zstd => Unit::Members,
            Format::Lz4 => Unit::Lz4Blocks,
            _ => Unit::Blocks,
        };
        let members_capacity = (budget / 8).min(MEMBERS_CAPACITY);
        Some(Self {
            format,
            threads,
            budget,
            step_capacity,
            unit,
            members_capacity,
            target: 16 * KIB,
            expansion: 16,
            misses: 0,
            turn: 0,
        })
    }

    /// The most pieces that are ever in flight.
    pub(super) fn max_depth(&self) -> usize {
        2 * self.threads + 4
    }

    /// The capacity of one piece's output buffer.
    pub(super) fn output_capacity(&self) -> usize {
        match self.unit {
            Unit::Blocks => (self.budget / 6).min(BLOCKS_CAPACITY),
            _ => self.members_capacity,
        }
    }

    /// The most input in one piece.
    pub(super) fn max_input_len(&self) -> usize {
        match self.unit {
            Unit::Blocks => (self.output_capacity() / 3).min(2 * BLOCKS_TARGET + 128 * KIB),
            Unit::Members => self.members_capacity / 2,
            // A block may be stored, and has a length and a checksum.
            Unit::Lz4Blocks => self.members_capacity + 8,
        }
    }

    /// How many pieces may be in flight, and how many of them may have buffers for their output.
    pub(super) fn depths(&self) -> (usize, usize) {
        let (input, capacity) = (self.max_input_len() + INPUT_MARGIN, self.output_capacity());
        let (inputs, output) = match self.unit {
            Unit::Blocks if self.takes_turns() => (2, capacity + capacity / 2),
            Unit::Blocks => (1, capacity + capacity / 2),
            _ => (1, capacity),
        };
        let outputs =
            ((self.budget - input) / (inputs * input + output)).clamp(1, self.max_depth() / inputs);
        (inputs * outputs, outputs)
    }

    fn takes_turns(&self) -> bool {
        self.unit == Unit::Blocks && self.threads <= MAX_THREADS_FOR_TURNS
    }

    /// Whether to decode the next piece ahead, which starts at a boundary.
    pub(super) fn should_speculate(&mut self) -> bool {
        self.turn += 1;
        match self.misses {
            MAX_MISSES.. => self.turn.is_multiple_of(PROBE_INTERVAL),
            _ => !(self.takes_turns() && self.turn.is_multiple_of(self.threads)),
        }
    }

    /// Makes room for `len` bytes of output in a piece, if the budget allows two such pieces.
    pub(super) fn make_room(&mut self, len: usize) -> bool {
        let most =
            (self.budget / if self.unit == Unit::Lz4Blocks { 5 } else { 4 }).min(MAX_CAPACITY);
        if len <= most {
            self.members_capacity = self.members_capacity.max(len);
        }
        len <= most
    }

    pub(super) fn update(&mut self, stats: &PieceStats) {
        match stats.speculation_hit {
            Some(true) => self.misses = 0,
            Some(false) => self.misses = self.misses.saturating_add(1),
            None => {}
        }
        if let Some(len) =
            stats.member_len.filter(|_| matches!(self.format, Format::Gzip | Format::Zstd))
        {
            let len = len.min(MAX_CAPACITY as u64) as usize;
            let fits = len + TARGET_OUTPUT_LEN <= self.members_capacity
                || self.make_room(len / 4 * 5 + TARGET_OUTPUT_LEN);
            let unit = if fits { Unit::Members } else { Unit::Blocks };
            if self.format == Format::Gzip && unit != self.unit {
                (self.unit, self.misses) = (unit, 0);
            }
        }
        // What does not fit a piece's room is decoded serially, so a high ratio is slow to be forgotten.
        let expansion = 16 * stats.produced / stats.consumed.max(1) as u64;
        self.expansion = expansion.max(self.expansion - self.expansion / 8).max(16);
        self.target = match self.unit {
            Unit::Blocks => (16 * self.output_capacity() as u64 / 3 / self.expansion)
                .min(BLOCKS_TARGET.min(self.max_input_len() / 2) as u64),
            _ => 16 * TARGET_OUTPUT_LEN.min(self.members_capacity / 4) as u64 / expansion.max(16),
        }
        .max(1) as usize;
    }
}
