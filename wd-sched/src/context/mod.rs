//! A context as policies and statistics see it.

mod admission;
mod presence;
mod rate;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
};

use admission::Service;
pub(crate) use admission::{Admission, StarvationTimer};
use crossbeam_utils::CachePadded;
pub(crate) use rate::Rate;
use wd_core::driver::DeviceInfo;
use wd_core::wait::lock::Mutex;

use crate::stats::Counters;

/// How a context's requests are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The caller waits for each.
    Sync,
    /// They go through channels.
    Async,
}

/// One way into a device, for one type of work, and for one mode or both.
#[derive(Debug)]
pub struct Context {
    id: usize,
    device: DeviceInfo,
    mode: Option<Mode>,
    lane: &'static str,
    load: CachePadded<Load>,
    /// How many requests it takes, by admission. All are 0 while it has no open queue.
    limits: [AtomicUsize; 4],
    depth: AtomicUsize,
    /// How many requests the device works on at once.
    width: usize,
    is_on_standby: AtomicBool,
    service: Mutex<Service>,
    /// `None` if its device is always there.
    occupant: Option<Box<Mutex<presence::Occupant>>>,
    pub(crate) rate: Arc<Rate>,
    pub(crate) counters: Counters,
}

#[derive(Debug, Default)]
struct Load {
    requests: AtomicUsize,
    bytes: AtomicU64,
}

impl Context {
    /// A context that holds `depth` requests, and works on `width` of them at once. With no `depth`,
    /// its calls run on their callers' threads. With no `mode`, it serves both.
    pub(crate) fn new(
        id: usize,
        device: DeviceInfo,
        (mode, lane): (Option<Mode>, &'static str),
        (depth, width): (Option<usize>, usize),
    ) -> Self {
        let context = Self {
            id,
            device,
            mode,
            lane,
            load: CachePadded::default(),
            limits: Default::default(),
            depth: depth.unwrap_or(usize::MAX).into(),
            width,
            is_on_standby: false.into(),
            service: Mutex::default(),
            occupant: None,
            rate: Arc::default(),
            // A queue's lock orders its updates, while inline callers would contend for one counter.
            counters: Counters::new(if depth.is_some() { 1 } else { Counters::SHARDS }),
        };
        context.set_up();
        context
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
        self.depth.load(Ordering::Relaxed)
    }

    /// The requests in its queue. Calls that run on the caller's thread are never queued.
    #[inline]
    pub fn in_flight(&self) -> usize {
        self.load.requests.load(Ordering::Relaxed)
    }

    /// The [sizes](wd_core::Operation::size) of those requests, added up.
    #[inline]
    pub fn queued_bytes(&self) -> u64 {
        self.load.bytes.load(Ordering::Relaxed)
    }

    /// Whether it is in service.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.limit(Admission::Overdue) > 0 || self.is_on_standby()
    }

    /// Whether it is in service and not full.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.in_flight() < self.limit(Admission::Overdue) || self.is_on_standby()
    }

    /// Whether its calls run on their callers' threads.
    #[inline]
    pub(crate) fn is_inline(&self) -> bool {
        self.depth() == usize::MAX
    }
}
