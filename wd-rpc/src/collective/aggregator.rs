//! Combines the reports of a parent's children into its own.

use std::{collections::BTreeMap, mem, ops::Range};

use wd_core::{Error, ErrorKind};

use super::{
    catch_panic,
    wire::{Failure, Report},
};

const UNACCOUNTED: Error = Error::new(ErrorKind::Corrupt, "a report has left it out");

pub(super) struct Aggregator<O> {
    combine: fn(O, O) -> O,
    aggregate: Option<O>,
    /// The nodes whose outputs are in the aggregate, except those in `failures`.
    counted: Vec<Range<usize>>,
    failures: BTreeMap<usize, Failure>,
}

impl<O> Aggregator<O> {
    pub(super) fn new(combine: fn(O, O) -> O) -> Self {
        Self { combine, aggregate: None, counted: Vec::new(), failures: BTreeMap::new() }
    }

    /// Records a failure for each of `indexes` that has none yet.
    pub(super) fn fail(&mut self, indexes: Range<usize>, failure: &Failure) {
        for index in indexes {
            self.failures.entry(index).or_insert_with(|| failure.clone());
        }
    }

    pub(super) fn add(&mut self, indexes: Range<usize>, report: Report<O>) {
        let failures = report.failures.into_iter().filter(|&(offset, _)| offset < indexes.len());
        self.failures.extend(failures.map(|(offset, failure)| (indexes.start + offset, failure)));
        let Some(output) = report.aggregate else {
            // A valid report without an aggregate lists every node as failed, so this then changes
            // nothing.
            return self.fail(indexes, &Failure::from(&UNACCOUNTED));
        };
        self.counted.push(indexes);
        let Some(earlier) = self.aggregate.take() else { return self.aggregate = Some(output) };
        match catch_panic("the aggregation", || (self.combine)(earlier, output)) {
            Ok(aggregate) => self.aggregate = Some(aggregate),
            // The panic consumed both values, so every output counted so far is lost.
            Err(error) => {
                for indexes in mem::take(&mut self.counted) {
                    self.fail(indexes, &Failure::from(&error));
                }
            }
        }
    }

    pub(super) fn into_report(self) -> Report<O> {
        Report { aggregate: self.aggregate, failures: self.failures.into_iter().collect() }
    }
}
