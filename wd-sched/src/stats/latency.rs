//! A histogram of sampled latencies.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Buckets per doubling.
const STEPS: u64 = 4;
/// The first bucket ends at 2^this nanoseconds.
const FIRST: u32 = 8;
const BUCKETS: usize = 120;

/// The times that sampled requests took, from entering a context to being reaped.
#[derive(Clone, Debug, Default)]
pub struct Latency {
    /// The upper end and count of each bucket that has any, in rising order.
    buckets: Vec<(Duration, u64)>,
    total: Duration,
}

impl Latency {
    /// How many requests were sampled.
    pub fn samples(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }

    /// The sum of their times.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// The time that `percent` of them stayed within, rounded up by at most a quarter. `None` if
    /// there is no sample.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let samples = self.samples();
        let mut left = ((samples as f64 * percent / 100.0).ceil() as u64).min(samples);
        let reached = self.buckets.iter().find(|(_, count)| {
            left = left.saturating_sub(*count);
            left == 0
        });
        reached.map(|(end, _)| *end)
    }
}

#[derive(Debug)]
pub(crate) struct Histogram {
    counts: [AtomicU64; BUCKETS],
    total_nanos: AtomicU64,
}

impl Histogram {
    pub(super) fn new() -> Self {
        Self { counts: [const { AtomicU64::new(0) }; BUCKETS], total_nanos: AtomicU64::new(0) }
    }

    pub(crate) fn record(&self, elapsed: Duration) {
        self.total_nanos.fetch_add(elapsed.as_nanos() as u64, Relaxed);
        let nanos = (elapsed.as_nanos() as u64).max(1 << FIRST);
        let step = (nanos >> (nanos.ilog2() - STEPS.ilog2())) - STEPS;
        let bucket = u64::from(nanos.ilog2() - FIRST) * STEPS + step;
        self.counts[(bucket as usize).min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    pub(super) fn read(&self) -> Latency {
        let end = |bucket: u64| {
            (STEPS + bucket % STEPS + 1) << (bucket / STEPS + u64::from(FIRST - STEPS.ilog2()))
        };
        let all = (0..)
            .zip(&self.counts)
            .map(|(bucket, count)| (Duration::from_nanos(end(bucket)), count.load(Relaxed)));
        let total = Duration::from_nanos(self.total_nanos.load(Relaxed));
        Latency { buckets: all.filter(|(_, count)| *count > 0).collect(), total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_at_most_a_quarter_too_high() {
        let histogram = Histogram::new();
        assert_eq!(histogram.read().percentile(50.0), None);
        (1..=1000).for_each(|micros| histogram.record(Duration::from_micros(micros)));
        for (percent, micros) in
            [(0.0, 1.0), (10.0, 100.0), (50.0, 500.0), (99.0, 990.0), (100.0, 1000.0)]
        {
            let ratio = histogram.read().percentile(percent).unwrap().as_secs_f64() * 1e6 / micros;
            assert!((1.0..=1.25).contains(&ratio), "p{percent}: {ratio}");
        }
    }
}
