//! Timing one job now and then, for latency statistics and for the context's rate.

use std::time::Instant;

use wd_core::Operation;

use super::jobs::JobTable;
use crate::Context;

/// A job is timed after this much input, with each doorbell counting as [`DOORBELL`] bytes more.
const PERIOD: i64 = 4 << 20;
const DOORBELL: i64 = 32 << 10;

#[derive(Default)]
pub(super) struct Sampler {
    /// Counts down to the next sample.
    credit: i64,
    sample: Option<Sample>,
}

struct Sample {
    tag: u64,
    bytes: usize,
    /// The queue's input at the start, this job's included.
    queued: u64,
    started: Instant,
    /// When it was last known not to be done, or to have only just been.
    last_seen: Instant,
}

impl Sampler {
    /// Notes a doorbell for `bytes`, and returns whether its last job should be timed.
    #[inline(always)]
    pub(super) fn is_due(&mut self, context: &Context, bytes: u64) -> bool {
        self.credit -= bytes as i64 + DOORBELL;
        (self.credit < 0 || context.rate.wants_sample()) && self.sample.is_none()
    }

    #[cold]
    pub(super) fn start(&mut self, tag: u64, bytes: usize, queued: u64) {
        let now = Instant::now();
        self.sample = Some(Sample { tag, bytes, queued, started: now, last_seen: now });
        self.credit = PERIOD;
    }

    #[inline(always)]
    pub(super) fn is_running(&self) -> bool {
        self.sample.is_some()
    }

    /// Call after a reap. Returns whether the timed job has come back.
    #[cold]
    pub(super) fn check<O: Operation>(
        &mut self,
        context: &Context,
        outstanding: &JobTable<O>,
    ) -> bool {
        let now = Instant::now();
        let Some(sample) = self.sample.take_if(|sample| !outstanding.is_outstanding(sample.tag))
        else {
            self.note_polled();
            return false;
        };
        let elapsed = now - sample.started;
        // A queue that has run dry may have stood still for most of that time.
        let is_exact = outstanding.len() > 0 || (now - sample.last_seen) * 4 <= elapsed;
        context.rate.record(sample.bytes, sample.queued, elapsed, is_exact);
        context.counters.latency.record(elapsed);
        true
    }

    /// Someone has been watching the queue until now.
    pub(super) fn note_polled(&mut self) {
        if let Some(sample) = &mut self.sample {
            sample.last_seen = Instant::now();
        }
    }

    /// Forgets the sample, and times the next job.
    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }
}
