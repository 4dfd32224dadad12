//! What one kind of work has done.

use std::collections::BTreeMap;

use wd_comp::Error;

use crate::check::Checked;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Operations whose every byte was right.
    pub checked: u64,
    pub bytes: u64,
    /// The others, by how they ended.
    pub excused: BTreeMap<String, u64>,
}

impl Tally {
    pub fn pass(&mut self, bytes: usize) {
        self.checked += 1;
        self.bytes += bytes as u64;
    }

    pub fn note(&mut self, ending: &str, count: u64) {
        *self.excused.entry(ending.into()).or_default() += count;
    }

    /// Counts an error that the work asked for or that a fault explains, and fails on any other.
    pub fn excuse(&mut self, error: &Error, is_explained: bool) -> Checked {
        if !is_explained {
            return Err(format!("no fault explains {:?}: {error}", error.kind()).into());
        }
        self.note(&format!("{:?}", error.kind()), 1);
        Ok(())
    }

    pub fn add(&mut self, other: &Self) {
        self.checked += other.checked;
        self.bytes += other.bytes;
        other.excused.iter().for_each(|(ending, &count)| self.note(ending, count));
    }
}
