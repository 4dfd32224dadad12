//! Timing one job now and then, for latency statistics and for the context's rate.

use std::time::Instant;

use wd_core::Operation;

use super::tickets::Tickets;
use crate::Context;

/// A job is timed after this much input, with each doorbell counting as [`DOORBELL`] bytes more.
const PERIOD: i64 = 4 << 20;
const DOORBELL: i64 = 32 << 10;

#[derive(Default)]
pub(super) struct Prober {
    /// Counts down to the next probe.
    credit: i64,
    probe: Option<Probe>,
}

struct Probe {
    tag: u64,
    bytes: usize,
    /// The ring's input at the start, this job's included.
    queued: u64,
    started: Instant,
    /// When it was last known not to be done, or to have only just been.
    last_seen: Instant,
}

impl Prober {
    /// Notes a doorbell for `bytes`, and returns whether its last job should be timed.
    #[inline(always)]
    pub(super) fn is_due(&mut self, context: &Context, bytes: u64) -> bool {
        self.credit -= bytes as i64 + DOORBELL;
        if self.credit >= 0 && !context.pace.wants_sample() {
            return false;
        }
        self.is_free()
    }

    #[cold]
    #[inline(never)]
    fn is_free(&self) -> bool {
        self.probe.is_none()
    }

    #[cold]
    pub(super) fn start(&mut self, tag: u64, bytes: usize, queued: u64) {
        let now = Instant::now();
        self.probe = Some(Probe { tag, bytes, queued, started: now, last_seen: now });
        self.credit = PERIOD;
    }

    #[inline(always)]
    pub(super) fn is_running(&self) -> bool {
        self.probe.is_some()
    }

    /// Call after a reap. Returns whether the timed job has come back.
    #[cold]
    pub(super) fn check<O: Operation>(&mut self, context: &Context, tickets: &Tickets<O>) -> bool {
        let now = Instant::now();
        let Some(probe) = self.probe.take_if(|probe| !tickets.is_outstanding(probe.tag)) else {
            self.note_attention();
            return false;
        };
        let elapsed = now - probe.started;
        // A ring that has run dry may have stood still for most of that time.
        let is_exact = tickets.held_bytes() > 0 || (now - probe.last_seen) * 4 <= elapsed;
        context.pace.record(probe.bytes, probe.queued, elapsed, is_exact);
        context.counters.latency.record(elapsed);
        true
    }

    /// Someone has been watching the ring until now.
    pub(super) fn note_attention(&mut self) {
        if let Some(probe) = &mut self.probe {
            probe.last_seen = Instant::now();
        }
    }

    /// Forgets the probe, and times the next job.
    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }
}
