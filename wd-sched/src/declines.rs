//! Keeping a session's requests away from a device that keeps declining them.
//!
//! A device may find out only from the data that it cannot do the work, and one session's data tends
//! to come from one source.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wd_core::wait::lock::Mutex;

/// A device that declines everything is still offered one request in this many, to notice a change.
const MOST_SKIPS: u32 = 4096;
/// This many offers in a row without a decline clear a device's record.
const OFFERS_TO_FORGET: u32 = 64;

/// The recent declines of one route's candidates.
#[derive(Default)]
pub(crate) struct Declines {
    is_any: AtomicBool,
    records: Mutex<Vec<Record>>,
}

struct Record {
    device: usize,
    /// How many requests went past it after its last decline, and how many of those are still to come.
    skips: u32,
    skips_left: u32,
    offers: u32,
}

impl Declines {
    #[inline(always)]
    pub(crate) fn is_any(&self) -> bool {
        self.is_any.load(Relaxed)
    }

    /// The first decline skips nothing, and each further one doubles the skips.
    pub(crate) fn note(&self, device: usize) {
        let mut records = self.records.lock();
        match records.iter_mut().find(|record| record.device == device) {
            Some(record) => {
                let skips = (2 * record.skips).clamp(1, MOST_SKIPS);
                *record = Record { device, skips, skips_left: skips, offers: 0 };
            }
            None => records.push(Record { device, skips: 0, skips_left: 0, offers: 0 }),
        }
        self.is_any.store(true, Relaxed);
    }

    /// Counts a request that is bound for `device`, and returns whether it should go past it.
    pub(crate) fn skips(&self, device: usize) -> bool {
        let mut records = self.records.lock();
        let Some(record) = records.iter_mut().find(|it| it.device == device) else { return false };
        if record.skips_left > 0 {
            record.skips_left -= 1;
            return true;
        }
        record.offers += 1;
        records.retain(|record| record.offers < OFFERS_TO_FORGET);
        self.is_any.store(!records.is_empty(), Relaxed);
        false
    }
}
