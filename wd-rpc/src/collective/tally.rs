//! What a parent has heard so far.

use std::{collections::BTreeMap, mem, ops::Range};

use wd_core::{Error, ErrorKind};

use super::{
    catching,
    wire::{Failure, Report},
};

const UNACCOUNTED: Error = Error::new(ErrorKind::Corrupt, "a report has left it out");

pub(super) struct Tally<O> {
    combine: fn(O, O) -> O,
    aggregate: Option<O>,
    /// These places are in the aggregate, but for those that have failed.
    counted: Vec<Range<usize>>,
    failures: BTreeMap<usize, Failure>,
}

impl<O> Tally<O> {
    pub(super) fn new(combine: fn(O, O) -> O) -> Self {
        Self { combine, aggregate: None, counted: Vec::new(), failures: BTreeMap::new() }
    }

    /// A place keeps its first failure.
    pub(super) fn fail(&mut self, places: Range<usize>, failure: &Failure) {
        for place in places {
            self.failures.entry(place).or_insert_with(|| failure.clone());
        }
    }

    pub(super) fn add(&mut self, places: Range<usize>, report: Report<O>) {
        let failures = report.failures.into_iter().filter(|&(offset, _)| offset < places.len());
        self.failures.extend(failures.map(|(offset, failure)| (places.start + offset, failure)));
        let Some(output) = report.aggregate else {
            // A sound report has failed them all already.
            return self.fail(places, &Failure::from(&UNACCOUNTED));
        };
        self.counted.push(places);
        let Some(earlier) = self.aggregate.take() else { return self.aggregate = Some(output) };
        match catching("the aggregation", || (self.combine)(earlier, output)) {
            Ok(aggregate) => self.aggregate = Some(aggregate),
            // Both sides are gone.
            Err(error) => {
                for places in mem::take(&mut self.counted) {
                    self.fail(places, &Failure::from(&error));
                }
            }
        }
    }

    pub(super) fn into_report(self) -> Report<O> {
        Report { aggregate: self.aggregate, failures: self.failures.into_iter().collect() }
    }
}
