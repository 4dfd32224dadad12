//! How large the pieces are and how many are under way, within the memory limit.

use wd_core::comp::Seal;

use super::{Edge, KIB};
use crate::{Codec, Format, codec::LEAST_MEMORY};

const MEMORY_PER_THREAD: usize = 20 << 20;
/// glibc reserves 64 MiB of address space for the verifier's thread, and as much for a worker.
const LEAST_SPARE_MEMORY: usize = 256 << 20;
const USUAL_ROOM: usize = 2048 * KIB;
/// Holds one of wd's chunks, also if it did not compress.
const LEAST_ROOM: usize = 576 * KIB;
const GREATEST_ROOM: usize = 65 * 1024 * KIB;
/// The output that a piece aims at: enough to hide the cost of a request, and still in the cache.
const AIM: usize = 256 * KIB;
/// After this many wrong guesses in a row, only one piece in [`TRIAL_INTERVAL`] is tried.
const PATIENCE: u32 = 8;
const TRIAL_INTERVAL: u32 = 16;
/// The buffers that take the output of serial decoding.
pub(super) const STEP_BUFFERS: usize = 4;

/// What the verified stream has shown, up to the end of one more piece.
pub(super) struct Lesson {
    pub(super) consumed: usize,
    pub(super) produced: u64,
    /// `None` if the piece was not decoded ahead.
    pub(super) guessed_right: Option<bool>,
    /// The output of the last whole member, or of the current one if that is more already.
    pub(super) member_len: Option<u64>,
}

pub(super) struct Plan {
    format: Format,
    /// For the pieces and the splitter.
    budget: usize,
    pub(super) deepest: usize,
    pub(super) step_room: usize,
    /// The room for one piece's output.
    pub(super) room: usize,
    /// What to cut at.
    pub(super) edge: Edge,
    /// A piece ends at the first edge from here on.
    pub(super) target: usize,
    /// Until the first piece has shown what kind of file this is, no other is cut.
    pub(super) is_informed: bool,
    misses: u32,
    passed_over: u32,
}

impl Plan {
    /// `None` if the process has too little memory left for threads.
    pub(super) fn new(codec: &Codec) -> Option<Self> {
        if wd_core::spare_memory().is_some_and(|spare| spare < LEAST_SPARE_MEMORY) {
            return None;
        }
        let (format, threads) = (codec.format(), codec.engine().threads());
        let limit =
            codec.streams.memory(threads.saturating_mul(MEMORY_PER_THREAD)).max(LEAST_MEMORY);
        // Not a power of two: a marker goes unnoticed if a buffer fills just before it.
        let step_room = (limit / 32).min(512 * KIB) - 61;
        let mut plan = Self {
            format,
            budget: limit - STEP_BUFFERS * step_room - super::splitter::READ_SIZE,
            deepest: 2 * threads + 2,
            step_room,
            room: 0,
            edge: if format == Format::Zstd { Edge::Member } else { Edge::Marker },
            target: 16 * KIB,
            is_informed: false,
            misses: 0,
            passed_over: 0,
        };
        plan.room = (plan.greatest_room() / 2).clamp(LEAST_ROOM, USUAL_ROOM);
        Some(plan)
    }

    /// The most input in one piece.
    pub(super) fn longest(&self) -> usize {
        (self.room / 2).max(LEAST_ROOM)
    }

    /// How many pieces may be under way, beside the one in the splitter.
    pub(super) fn depth(&self) -> usize {
        let piece = self.room + self.longest() + Seal::LEN;
        ((self.budget - self.longest()) / piece)
            .clamp(1, if self.is_informed { self.deepest } else { 1 })
    }

    /// The room that still allows two pieces, with their input and the splitter's.
    fn greatest_room(&self) -> usize {
        (self.budget / 4).min(GREATEST_ROOM)
    }

    /// Whether to decode the next likely piece ahead.
    pub(super) fn dares(&mut self) -> bool {
        self.passed_over = (self.passed_over + 1) % TRIAL_INTERVAL;
        self.misses < PATIENCE || self.passed_over == 0
    }

    pub(super) fn learn(&mut self, lesson: &Lesson) {
        self.is_informed = true;
        match lesson.guessed_right {
            Some(true) => self.misses = 0,
            Some(false) => self.misses = self.misses.saturating_add(1),
            None => {}
        }
        let target = lesson.consumed as u64 * AIM as u64 / lesson.produced.max(1);
        self.target = target.clamp(1, AIM as u64) as usize;
        let Some(member_len) = lesson.member_len else { return };
        let fits = member_len <= self.greatest_room() as u64;
        if fits && member_len as usize + AIM > self.room {
            self.room = (member_len as usize / 4 * 5 + AIM).min(self.greatest_room());
        }
        let edge = if fits { Edge::Member } else { Edge::Marker };
        if self.format == Format::Gzip && edge != self.edge {
            (self.edge, self.misses) = (edge, 0);
        }
    }
}
