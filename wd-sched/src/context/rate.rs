//! Measured service rates.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

/// Rates are kept as nanoseconds per this many bytes.
const UNIT: u64 = 1024;
/// A request costs at least as much as this many bytes.
const LEAST_BYTES: usize = 128;
/// The guess for a context that is busy with its first requests: 250 MB/s.
const FIRST_GUESS: u64 = 4096;

/// A moving average of time per byte, for each size of request, since small ones cost more.
#[derive(Debug, Default)]
pub(crate) struct Rate {
    /// Each covers sizes four times those of the one before. 0 means not measured yet.
    rates: [AtomicU32; 8],
    wants_sample: AtomicBool,
}

impl Rate {
    #[inline(always)]
    fn rate(&self, bytes: usize) -> &AtomicU32 {
        &self.rates[(((bytes | LEAST_BYTES).ilog2() - LEAST_BYTES.ilog2()) / 2).min(7) as usize]
    }

    /// Nanoseconds until a request of `bytes` behind `queued` bytes would be done. An idle context
    /// that was never measured gives 0, so that it gets tried.
    #[inline(always)]
    pub(crate) fn forecast(&self, queued: u64, bytes: usize) -> u64 {
        let rate = match self.rate(bytes).load(Relaxed) {
            0 => {
                self.ask_for_sample();
                if queued == 0 { 0 } else { FIRST_GUESS }
            }
            rate => rate.into(),
        };
        (queued + bytes.max(LEAST_BYTES) as u64).saturating_mul(rate) / UNIT
    }

    #[inline]
    pub(crate) fn ask_for_sample(&self) {
        self.wants_sample.store(true, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn wants_sample(&self) -> bool {
        self.wants_sample.load(Relaxed)
    }

    /// A request of `bytes` took `elapsed`, in which `served` bytes were done, its own included.
    /// Unless `is_exact`, it may have finished long before anyone looked.
    pub(crate) fn record(&self, bytes: usize, served: u64, elapsed: Duration, is_exact: bool) {
        self.wants_sample.store(false, Relaxed);
        let sample = elapsed.as_nanos() as u64 * UNIT / served.max(LEAST_BYTES as u64);
        let rate = self.rate(bytes);
        let average = match u64::from(rate.load(Relaxed)) {
            0 => sample,
            old if sample < old => (old + sample) / 2,
            // Page faults and preemption make outliers only on this side.
            old if is_exact => (3 * old + sample.min(4 * old)) / 4,
            _ => return,
        };
        rate.store(average.clamp(1, u32::MAX.into()) as u32, Relaxed);
    }
}
