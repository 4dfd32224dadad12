//! A context as policies and statistics see it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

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

/// The load word counts requests in these low bits and bytes above them.
const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// One way into a device, opened for one mode and one type of work.
#[derive(Debug)]
pub struct Context {
    id: usize,
    device: DeviceInfo,
    mode: Mode,
    lane: &'static str,
    depth: usize,
    up: AtomicBool,
    load: CachePadded<AtomicU64>,
    pub(crate) counters: Counters,
}

impl Context {
    pub(crate) fn new(
        id: usize,
        device: DeviceInfo,
        mode: Mode,
        lane: &'static str,
        depth: usize,
    ) -> Self {
        let counters = Counters::new(if depth == usize::MAX { Counters::SHARDS } else { 1 });
        let (up, load) = (AtomicBool::new(true), CachePadded::default());
        Self { id, device, mode, lane, depth, up, load, counters }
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
        (self.load.load(Ordering::Relaxed) & COUNT_MASK) as usize
    }

    /// The input bytes of those requests.
    #[inline]
    pub fn queued_bytes(&self) -> u64 {
        self.load.load(Ordering::Relaxed) >> COUNT_BITS
    }

    /// Whether it is in service.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.up.load(Ordering::Relaxed)
    }

    pub(crate) fn set_up(&self, up: bool) {
        self.up.store(up, Ordering::Relaxed);
    }

    /// Takes a place in the queue, if there is one.
    #[inline]
    pub(crate) fn reserve(&self, bytes: usize) -> bool {
        let before = self.load.fetch_add((bytes as u64) << COUNT_BITS | 1, Ordering::Acquire);
        let admitted = ((before & COUNT_MASK) as usize) < self.depth;
        if !admitted {
            self.release(1, bytes as u64);
        }
        admitted
    }

    #[inline]
    pub(crate) fn release(&self, requests: u64, bytes: u64) {
        self.load.fetch_sub(bytes << COUNT_BITS | requests, Ordering::Release);
    }
}
