//! A context as policies and statistics see it.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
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

/// One way into a device, opened for one mode and one type of work.
#[derive(Debug)]
pub struct Context {
    id: usize,
    device: DeviceInfo,
    mode: Mode,
    lane: &'static str,
    depth: usize,
    /// The depth while it is in service, else 0.
    admits: AtomicUsize,
    load: CachePadded<Load>,
    pub(crate) counters: Counters,
}

#[derive(Debug, Default)]
struct Load {
    requests: AtomicUsize,
    /// Negative for a moment if a batch is reaped before its bytes are added.
    bytes: AtomicI64,
}

impl Context {
    /// The depth of a context whose calls run on the caller's thread.
    pub(crate) const UNQUEUED: usize = usize::MAX;

    pub(crate) fn new(
        id: usize,
        device: DeviceInfo,
        mode: Mode,
        lane: &'static str,
        depth: usize,
    ) -> Self {
        let counters = Counters::new(if depth == Self::UNQUEUED { Counters::SHARDS } else { 1 });
        let (admits, load) = (AtomicUsize::new(depth), CachePadded::default());
        Self { id, device, mode, lane, depth, admits, load, counters }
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

    /// Whether it serves sync calls or channels.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The type of work that it is opened for, such as `compress`.
    pub fn operation(&self) -> &'static str {
        self.lane
    }

    /// How many requests it holds at most.
    #[inline]
    pub fn depth(&self) -> usize {
        self.depth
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
        self.admits.load(Ordering::Relaxed) > 0
    }

    /// Whether it is in service and not full.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.in_flight() < self.admits.load(Ordering::Relaxed)
    }

    pub(crate) fn set_up(&self, up: bool) {
        self.admits.store(if up { self.depth } else { 0 }, Ordering::Relaxed);
    }

    /// Takes up to `wanted` places in the queue, and returns how many there were.
    #[inline]
    pub(crate) fn reserve(&self, wanted: usize) -> usize {
        let admits = self.admits.load(Ordering::Relaxed);
        let mut held = self.in_flight();
        loop {
            let granted = wanted.min(admits.saturating_sub(held));
            if granted == 0 {
                return 0;
            }
            let requests = &self.load.requests;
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
    }

    /// Takes one place for a request of `bytes`, if there is one.
    #[inline]
    pub(crate) fn reserve_one(&self, bytes: usize) -> bool {
        let granted = self.reserve(1) == 1;
        if granted {
            self.load.bytes.fetch_add(bytes as i64, Ordering::Relaxed);
        }
        granted
    }

    /// Gives places back, with a negative `requests`, and accounts for bytes.
    #[inline]
    pub(crate) fn adjust_load(&self, requests: isize, bytes: i64) {
        self.load.requests.fetch_add(requests as usize, Ordering::Release);
        self.load.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}
