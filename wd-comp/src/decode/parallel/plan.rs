//! Chooses the size of the pieces and how many are in flight, within the memory limit.

use wd_core::comp::Seal;

use super::{Boundary, KIB};
use crate::{Codec, Format, codec::MIN_MEMORY};

const MEMORY_PER_THREAD: usize = 20 << 20;
/// glibc reserves 64 MiB of address space for the verifier's thread, and as much for a worker.
const MIN_SPARE_MEMORY: usize = 256 << 20;
const DEFAULT_OUTPUT_CAPACITY: usize = 2048 * KIB;
/// Large enough for one chunk of wd's own encoder, even an incompressible one.
const MIN_OUTPUT_CAPACITY: usize = 576 * KIB;
const MAX_OUTPUT_CAPACITY: usize = 65 * 1024 * KIB;
/// The target output of a piece: large enough to amortise a request, and small enough to stay in
/// the cache.
const TARGET_OUTPUT_LEN: usize = 256 * KIB;
/// After this many wrong guesses in a row, only one piece in [`PROBE_INTERVAL`] is decoded
/// speculatively.
const MAX_MISSES: u32 = 8;
const PROBE_INTERVAL: u32 = 16;
/// The number of buffers for the output of serial decoding.
pub(super) const STEP_BUFFERS: usize = 4;

/// What the verifier measured on one piece. It is used to size the next pieces.
pub(super) struct PieceStats {
    pub(super) consumed: usize,
    pub(super) produced: u64,
    /// Whether the speculative output was used. `None` if the piece was not submitted.
    pub(super) speculation_hit: Option<bool>,
    /// The output of the last whole member, or of the current one if that is more already.
    pub(super) member_len: Option<u64>,
}

pub(super) struct SplitPlan {
    format: Format,
    /// The bytes of memory for the pieces and the splitter's buffer.
    budget: usize,
    pub(super) max_depth: usize,
    pub(super) step_capacity: usize,
    /// The capacity of one piece's output buffer.
    pub(super) output_capacity: usize,
    /// The kind of boundary to cut at.
    pub(super) boundary: Boundary,
    /// A piece ends at the first boundary at or after this input offset.
    pub(super) target: usize,
    /// Whether a piece has been measured. Until then, only one piece is in flight.
    pub(super) has_stats: bool,
    misses: u32,
    probe_counter: u32,
}

impl SplitPlan {
    /// `None` if the process has too little memory left for threads.
    pub(super) fn new(codec: &Codec) -> Option<Self> {
        if wd_core::spare_memory().is_some_and(|spare| spare < MIN_SPARE_MEMORY) {
            return None;
        }
        let (format, threads) = (codec.format(), codec.engine().threads());
        let limit = codec.streams.memory(threads.saturating_mul(MEMORY_PER_THREAD)).max(MIN_MEMORY);
        // Avoid a power of two: the decoder misses a sync marker if its output buffer fills just
        // before it.
        let step_capacity = (limit / 32).min(512 * KIB) - 61;
        let mut plan = Self {
            format,
            budget: limit - STEP_BUFFERS * step_capacity - super::splitter::READ_SIZE,
            max_depth: 2 * threads + 2,
            step_capacity,
            output_capacity: 0,
            boundary: if format == Format::Zstd { Boundary::Member } else { Boundary::Marker },
            target: 16 * KIB,
            has_stats: false,
            misses: 0,
            probe_counter: 0,
        };
        plan.output_capacity =
            (plan.max_output_capacity() / 2).clamp(MIN_OUTPUT_CAPACITY, DEFAULT_OUTPUT_CAPACITY);
        Some(plan)
    }

    /// The most input in one piece.
    pub(super) fn max_input_len(&self) -> usize {
        (self.output_capacity / 2).max(MIN_OUTPUT_CAPACITY)
    }

    /// How many pieces may be in flight, not counting the one in the splitter.
    pub(super) fn depth(&self) -> usize {
        let piece = self.output_capacity + self.max_input_len() + Seal::LEN;
        ((self.budget - self.max_input_len()) / piece)
            .clamp(1, if self.has_stats { self.max_depth } else { 1 })
    }

    /// The largest output capacity at which two pieces, their input and the splitter's buffer still
    /// fit the budget.
    fn max_output_capacity(&self) -> usize {
        (self.budget / 4).min(MAX_OUTPUT_CAPACITY)
    }

    /// Whether to decode the next candidate piece speculatively.
    pub(super) fn should_speculate(&mut self) -> bool {
        self.probe_counter = (self.probe_counter + 1) % PROBE_INTERVAL;
        self.misses < MAX_MISSES || self.probe_counter == 0
    }

    pub(super) fn update(&mut self, stats: &PieceStats) {
        self.has_stats = true;
        match stats.speculation_hit {
            Some(true) => self.misses = 0,
            Some(false) => self.misses = self.misses.saturating_add(1),
            None => {}
        }
        let target = stats.consumed as u64 * TARGET_OUTPUT_LEN as u64 / stats.produced.max(1);
        self.target = target.clamp(1, TARGET_OUTPUT_LEN as u64) as usize;
        let Some(member_len) = stats.member_len else { return };
        let fits = member_len <= self.max_output_capacity() as u64;
        if fits && member_len as usize + TARGET_OUTPUT_LEN > self.output_capacity {
            self.output_capacity =
                (member_len as usize / 4 * 5 + TARGET_OUTPUT_LEN).min(self.max_output_capacity());
        }
        let boundary = if fits { Boundary::Member } else { Boundary::Marker };
        if self.format == Format::Gzip && boundary != self.boundary {
            (self.boundary, self.misses) = (boundary, 0);
        }
    }
}
