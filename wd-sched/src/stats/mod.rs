//! What each context has done.

mod counters;
mod json;
mod latency;
mod prometheus;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Index;

pub(crate) use counters::{Counters, Shard};
pub use latency::Latency;
use wd_core::{
    Error,
    driver::{DeviceClass, DeviceInfo},
};

use crate::{Context, Mode};

/// The latencies that the exports give: in percent, and as a quantile.
const PERCENTILES: [(f64, &str); 3] = [(50.0, "0.5"), (90.0, "0.9"), (99.0, "0.99")];

/// Why a request left the context that was chosen for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fallback {
    /// The context was full.
    Full,
    /// It was out of service.
    Down,
    /// It broke while it had the request: a reset, a hang, a removal or an impossible report.
    Lost,
    /// The device gave an error, so the CPU had a look.
    Declined,
    /// Verification rejected its output.
    WrongOutput,
}

impl Fallback {
    /// Every cause.
    pub const ALL: &[Self] =
        &[Self::Full, Self::Down, Self::Lost, Self::Declined, Self::WrongOutput];

    /// The cause as one word in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Down => "down",
            Self::Lost => "lost",
            Self::Declined => "declined",
            Self::WrongOutput => "wrong_output",
        }
    }
}

/// Counts of requests, indexed by [`Fallback`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fallbacks([u64; Fallback::ALL.len()]);

impl Fallbacks {
    /// The count over all causes.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Index<Fallback> for Fallbacks {
    type Output = u64;

    fn index(&self, cause: Fallback) -> &u64 {
        &self.0[cause as usize]
    }
}

/// Work done, and trouble met.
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
    /// Requests that were meant for it and went elsewhere.
    pub fallbacks: Fallbacks,
    /// How often its queue broke and was closed.
    pub resets: u64,
    /// Memory that is never freed, because the device may still use it.
    pub quarantined_bytes: u64,
}

impl Totals {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
        self.fallbacks.0.iter_mut().zip(other.fallbacks.0).for_each(|(sum, count)| *sum += count);
        self.resets += other.resets;
        self.quarantined_bytes += other.quarantined_bytes;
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
    /// Whether it serves sync calls as well as channels. Its `mode` is then `Async`.
    pub is_shared: bool,
    /// The type of work that it is opened for.
    pub operation: &'static str,
    /// Whether it is in service.
    pub is_up: bool,
    /// How many requests its queue holds at most; `None` if calls run on the caller's thread.
    pub depth: Option<usize>,
    /// Requests in its queue.
    pub in_flight: usize,
    /// What it has done.
    pub totals: Totals,
    /// How long sampled requests took.
    pub latency: Latency,
}

/// An engine at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// Every context, in the order of their ids.
    pub contexts: Vec<ContextStats>,
    /// Why each device or queue that was found could not be opened.
    pub unusable: Vec<Error>,
}

impl Stats {
    /// The totals of each driver, in the order in which their contexts were opened.
    pub fn by_driver(&self) -> Vec<(&'static str, Totals)> {
        sum_by_name(self.contexts.iter().map(|it| (it.device.driver, &it.totals)))
    }

    /// The name and the totals of each [remote](DeviceClass::Remote) device.
    pub fn by_server(&self) -> Vec<(&str, Totals)> {
        let remote = self.contexts.iter().filter(|it| it.device.class == DeviceClass::Remote);
        sum_by_name(remote.map(|it| (&*it.device.name, &it.totals)))
    }
}

/// In the order in which the names first come.
fn sum_by_name<'a, 'b>(all: impl Iterator<Item = (&'a str, &'b Totals)>) -> Vec<(&'a str, Totals)> {
    let mut sums: Vec<(&str, Totals)> = Vec::new();
    for (name, totals) in all {
        match sums.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => sum.add(totals),
            None => sums.push((name, *totals)),
        }
    }
    sums
}

impl ContextStats {
    fn mode_name(&self) -> &'static str {
        match self.mode {
            _ if self.is_shared => "both",
            Mode::Sync => "sync",
            Mode::Async => "async",
        }
    }

    pub(crate) fn of(context: &Context) -> Self {
        let mut device = context.device().clone();
        device.name = context.device_name();
        Self {
            id: context.id(),
            device,
            mode: context.mode().unwrap_or(Mode::Async),
            is_shared: context.mode().is_none(),
            operation: context.operation(),
            is_up: context.is_up() && context.open_failure().is_none(),
            depth: (!context.is_inline()).then(|| context.depth()),
            in_flight: context.in_flight(),
            totals: context.counters.totals(),
            latency: context.counters.latency.read(),
        }
    }
}
