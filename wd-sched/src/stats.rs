//! Counting what each context has done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use wd_core::driver::DeviceInfo;

use crate::{Context, Mode, this_thread};

/// Work done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Requests that the device answered, with success or not.
    pub requests: u64,
    /// Those answered with an error.
    pub errors: u64,
    /// Bytes read by the successful ones.
    pub bytes_in: u64,
    /// Bytes written by them.
    pub bytes_out: u64,
}

impl Totals {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
    }
}

/// One context at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ContextStats {
    /// See [`Context::id`].
    pub id: usize,
    /// The device behind it.
    pub device: DeviceInfo,
    /// Whether it serves sync calls or channels.
    pub mode: Mode,
    /// The type of work that it is opened for.
    pub operation: &'static str,
    /// Requests in its queue.
    pub in_flight: usize,
    /// What it has done.
    pub totals: Totals,
}

/// An engine at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Every context, by id.
    pub contexts: Vec<ContextStats>,
}

impl Stats {
    /// The totals of each driver, in the order in which their contexts were opened.
    pub fn by_driver(&self) -> Vec<(&'static str, Totals)> {
        let mut drivers: Vec<(&'static str, Totals)> = Vec::new();
        for context in &self.contexts {
            match drivers.iter_mut().find(|(name, _)| *name == context.device.driver) {
                Some((_, totals)) => totals.add(&context.totals),
                None => drivers.push((context.device.driver, context.totals)),
            }
        }
        drivers
    }
}

impl ContextStats {
    pub(crate) fn of(context: &Context) -> Self {
        Self {
            id: context.id(),
            device: context.device().clone(),
            mode: context.mode(),
            operation: context.operation(),
            in_flight: context.in_flight(),
            totals: context.counters.read(),
        }
    }
}

#[derive(Debug, Default)]
struct Shard {
    requests: AtomicU64,
    errors: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

/// [`Totals`] that many threads add to, spread out so that they seldom share a cache line.
#[derive(Debug)]
pub(crate) struct Counters(Box<[CachePadded<Shard>]>);

impl Counters {
    pub(crate) const SHARDS: usize = 64;

    /// `shards` must be a power of two.
    pub(crate) fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    fn shard(&self) -> &Shard {
        &self.0[this_thread::seed() & (self.0.len() - 1)]
    }

    #[inline]
    pub(crate) fn add_successes(&self, requests: u64, bytes_in: u64, bytes_out: u64) {
        let shard = self.shard();
        shard.requests.fetch_add(requests, Relaxed);
        shard.bytes_in.fetch_add(bytes_in, Relaxed);
        shard.bytes_out.fetch_add(bytes_out, Relaxed);
    }

    pub(crate) fn add_error(&self) {
        self.shard().requests.fetch_add(1, Relaxed);
        self.shard().errors.fetch_add(1, Relaxed);
    }

    fn read(&self) -> Totals {
        let sum = |field: fn(&Shard) -> &AtomicU64| {
            self.0.iter().map(|shard| field(shard).load(Relaxed)).sum()
        };
        Totals {
            requests: sum(|shard| &shard.requests),
            errors: sum(|shard| &shard.errors),
            bytes_in: sum(|shard| &shard.bytes_in),
            bytes_out: sum(|shard| &shard.bytes_out),
        }
    }
}
