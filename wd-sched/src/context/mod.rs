//! A context as policies and statistics see it.

mod gate;
mod pace;

use std::sync::{
    Arc,
    atomic::{AtomicI64, AtomicUsize, Ordering},
};

use crossbeam_utils::CachePadded;
use gate::Gate;
pub(crate) use gate::{Admission, Wait};
pub(crate) use pace::Pace;
use wd_core::driver::DeviceInfo;

use crate::stats::Counters;

/// How a context's requests are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The caller waits for each.
    Sync,
    /// They go through channels.
    Async,
}

/// What tells one context from another.
pub(crate) struct Label {
    pub(crate) id: usize,
    pub(crate) device: DeviceInfo,
    /// `None` for both.
    pub(crate) mode: Option<Mode>,
    pub(crate) lane: &'static str,
}

/// One way into a device, for one type of work, and for one mode or both.
#[derive(Debug)]
pub struct Context {
    id: usize,
    device: DeviceInfo,
    mode: Option<Mode>,
    lane: &'static str,
    load: CachePadded<Load>,
    pub(crate) gate: Gate,
    pub(crate) pace: Arc<Pace>,
    pub(crate) counters: Counters,
}

#[derive(Debug, Default)]
struct Load {
    requests: AtomicUsize,
    /// Negative for a moment if a batch is reaped before its bytes are added.
    bytes: AtomicI64,
}

impl Context {
    /// A context whose calls run on the caller's thread.
    pub(crate) fn inline(label: Label) -> Self {
        Self {
            counters: Counters::new(Counters::SHARDS),
            ..Self::queued(label, usize::MAX, usize::MAX / 2)
        }
    }

    /// A context that holds `depth` requests, and works on `width` of them at once.
    pub(crate) fn queued(label: Label, depth: usize, width: usize) -> Self {
        let Label { id, device, mode, lane } = label;
        let (gate, counters, (load, pace)) =
            (Gate::new(depth, width), Counters::new(1), Default::default());
        Self { id, device, mode, lane, load, gate, pace, counters }
    }

    /// Its number within the engine.
    #[inline]
    pub fn id(&self) -> usize {
        self.id
    }

    /// The device behind it.
    #[inline]
    pub fn device(&self) -> &DeviceInfo {
        &self.device
    }

    /// The one mode that it serves, or `None` if it serves both.
    pub(crate) fn mode(&self) -> Option<Mode> {
        self.mode
    }

    /// The type of work that it is opened for, such as `compress`.
    pub(crate) fn operation(&self) -> &'static str {
        self.lane
    }

    /// How many requests it holds at most. It is 1024 until its first queue is opened.
    #[inline]
    pub fn depth(&self) -> usize {
        self.gate.depth()
    }

    /// The requests in its queue. Calls that run on the caller's thread are never queued.
    #[inline]
    pub fn in_flight(&self) -> usize {
        self.load.requests.load(Ordering::Relaxed)
    }

    /// The input bytes of those requests.
    #[inline]
    pub fn queued_bytes(&self) -> u64 {
        self.load.bytes.load(Ordering::Relaxed).max(0) as u64
    }

    /// Whether it is in service.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.gate.limit(Admission::Overdue) > 0 || self.gate.is_on_standby()
    }

    /// Whether it is in service and not full.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.in_flight() < self.gate.limit(Admission::Overdue) || self.gate.is_on_standby()
    }

    #[inline(always)]
    pub(crate) fn is_queued(&self) -> bool {
        self.depth() != usize::MAX
    }

    /// Takes up to `wanted` places in the queue, and returns how many it got.
    #[inline(always)]
    pub(crate) fn reserve(&self, wanted: usize, admission: Admission) -> usize {
        if admission == Admission::High {
            self.gate.note_urgent_work();
        }
        let (limit, requests) = (self.gate.limit(admission), &self.load.requests);
        let mut held = self.in_flight();
        while held < limit {
            let granted = wanted.min(limit - held);
            match requests.compare_exchange_weak(
                held,
                held + granted,
                Ordering::Acquire,
                Ordering::Relaxed,
            ) {
                Ok(_) => return granted,
                Err(now) => held = now,
            }
        }
        if held < self.depth() {
            self.gate.relax();
        }
        0
    }

    /// Takes one place for a request of `bytes`, if it needs one and there is one.
    #[inline(always)]
    pub(crate) fn admit(&self, bytes: usize, admission: Admission) -> bool {
        !self.is_queued() || self.reserve_one(bytes, admission)
    }

    #[inline(always)]
    pub(crate) fn reserve_one(&self, bytes: usize, admission: Admission) -> bool {
        let granted = self.reserve(1, admission) == 1;
        if granted {
            self.load.bytes.fetch_add(bytes as i64, Ordering::Relaxed);
        }
        granted
    }

    /// Gives places back, with a negative `requests`, and accounts for bytes.
    #[inline(always)]
    pub(crate) fn adjust_load(&self, requests: isize, bytes: i64) {
        self.load.requests.fetch_add(requests as usize, Ordering::Release);
        self.load.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}
