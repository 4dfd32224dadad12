//! What a context counts while it works.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::{Fallback, Fallbacks, Totals, latency::Histogram};
use crate::this_thread;

/// One call in this many on the caller's thread is timed.
const TIMED_CALLS: u64 = 64;

#[derive(Debug)]
pub(crate) struct Counters {
    /// Many threads add to these, so they are spread over cache lines.
    shards: Box<[CachePadded<Shard>]>,
    fallbacks: [AtomicU64; Fallback::ALL.len()],
    pub(crate) resets: AtomicU64,
    pub(crate) quarantined_bytes: AtomicU64,
    pub(crate) latency: Histogram,
}

#[derive(Debug, Default)]
pub(crate) struct Shard {
    requests: AtomicU64,
    errors: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

impl Counters {
    pub(crate) const SHARDS: usize = 64;

    /// `shards` must be a power of two.
    pub(crate) fn new(shards: usize) -> Self {
        let shards = (0..shards).map(|_| CachePadded::default()).collect();
        let (fallbacks, resets, quarantined_bytes) = Default::default();
        Self { shards, fallbacks, resets, quarantined_bytes, latency: Histogram::new() }
    }

    /// The calling thread's share.
    #[inline(always)]
    pub(crate) fn shard(&self) -> &Shard {
        &self.shards[this_thread::seed() & (self.shards.len() - 1)]
    }

    /// For counts made under a queue's lock, where there is nothing to spread.
    #[inline(always)]
    pub(crate) fn first_shard(&self) -> &Shard {
        &self.shards[0]
    }

    pub(crate) fn add_fallback(&self, cause: Fallback) {
        self.fallbacks[cause as usize].fetch_add(1, Relaxed);
    }

    fn fallbacks(&self) -> Fallbacks {
        Fallbacks(self.fallbacks.each_ref().map(|count| count.load(Relaxed)))
    }

    pub(crate) fn totals(&self) -> Totals {
        let sum = |field: fn(&Shard) -> &AtomicU64| {
            self.shards.iter().map(|shard| field(shard).load(Relaxed)).sum()
        };
        Totals {
            requests: sum(|shard| &shard.requests),
            errors: sum(|shard| &shard.errors),
            bytes_in: sum(|shard| &shard.bytes_in),
            bytes_out: sum(|shard| &shard.bytes_out),
            fallbacks: self.fallbacks(),
            resets: self.resets.load(Relaxed),
            quarantined_bytes: self.quarantined_bytes.load(Relaxed),
        }
    }
}

impl Shard {
    #[inline(always)]
    pub(crate) fn add_successes(&self, requests: u64, bytes_in: u64, bytes_out: u64) {
        self.requests.fetch_add(requests, Relaxed);
        self.bytes_in.fetch_add(bytes_in, Relaxed);
        self.bytes_out.fetch_add(bytes_out, Relaxed);
    }

    pub(crate) fn add_error(&self) {
        self.requests.fetch_add(1, Relaxed);
        self.errors.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn is_timing_due(&self) -> bool {
        self.requests.load(Relaxed).is_multiple_of(TIMED_CALLS)
    }
}
