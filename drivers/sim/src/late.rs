//! Writes that a device makes long after it seemed to have stopped.

use wd_core::wait::lock::Mutex;

use crate::{dma::Span, violations::ViolationReporter};

const JUNK: u8 = 0xdb;

pub(crate) struct LateWrite {
    pub due: u64,
    pub destination: Vec<Span>,
    pub reporter: ViolationReporter,
}

/// The lock is held while writing, so that nothing is under way once `cancel` returns.
#[derive(Default)]
pub(crate) struct LateWrites(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    waiting: Vec<LateWrite>,
    written: u64,
}

impl LateWrites {
    pub fn add(&self, write: LateWrite) {
        self.0.lock().waiting.push(write);
    }

    pub fn cancel(&self) {
        self.0.lock().waiting.clear();
    }

    pub fn written(&self) -> u64 {
        self.0.lock().written
    }

    /// Makes the writes that are due at `now`, and says when the next one is.
    pub fn write_due(&self, now: u64) -> Option<u64> {
        let Backlog { waiting, written } = &mut *self.0.lock();
        for write in waiting.extract_if(.., |write| write.due <= now) {
            if write.destination.iter().all(Span::is_mapped) {
                write.destination.iter().for_each(|span| span.fill(JUNK));
                *written += 1;
            } else {
                write.reporter.report(format_args!("a held destination was unmapped"));
            }
        }
        waiting.iter().map(|write| write.due).min()
    }
}
