//! What one kind of work has done.

use std::collections::BTreeMap;

use wd_comp::Error;

use crate::check::SoakResult;

#[derive(Clone, Debug, Default)]
pub struct WorkStats {
    /// Operations whose every byte was right.
    pub checked: u64,
    pub bytes: u64,
    /// Operations that failed in an expected way, by outcome.
    pub expected_errors: BTreeMap<String, u64>,
}

impl WorkStats {
    pub fn pass(&mut self, bytes: usize) {
        self.checked += 1;
        self.bytes += bytes as u64;
    }

    pub fn note(&mut self, outcome: &str, count: u64) {
        *self.expected_errors.entry(outcome.into()).or_default() += count;
    }

    /// Counts an error that the work asked for or that a fault explains, and fails on any other.
    pub fn expect_error(&mut self, error: &Error, is_expected: bool) -> SoakResult {
        if !is_expected {
            return Err(format!("no fault explains {:?}: {error}", error.kind()).into());
        }
        self.note(&format!("{:?}", error.kind()), 1);
        Ok(())
    }

    pub fn add(&mut self, other: &Self) {
        self.checked += other.checked;
        self.bytes += other.bytes;
        other.expected_errors.iter().for_each(|(outcome, &count)| self.note(outcome, count));
    }
}
