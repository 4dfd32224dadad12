//! What one member knows of the others.

use std::collections::HashMap;

use super::wire::Record;

/// The other members' records. It is a trait so that a simulation of n members needs no n² records.
pub(super) trait Table<A> {
    fn get(&self, member: &A) -> Option<Record>;

    /// With `None`, the member is forgotten.
    fn set(&mut self, member: &A, record: Option<Record>);

    /// How many are alive or suspect.
    fn live_count(&self) -> usize;

    fn live_at(&self, index: usize) -> A;
}

#[derive(Default)]
pub(super) struct UriTable {
    /// Each with its index in `live`, if it is there.
    records: HashMap<String, (Record, Option<usize>)>,
    live: Vec<String>,
}

impl Table<String> for UriTable {
    fn get(&self, member: &String) -> Option<Record> {
        self.records.get(member).map(|&(record, _)| record)
    }

    fn set(&mut self, member: &String, record: Option<Record>) {
        let mut index = self.records.remove(member).and_then(|(_, index)| index);
        match (index, record.is_some_and(Record::is_live)) {
            (None, true) => {
                index = Some(self.live.len());
                self.live.push(member.clone());
            }
            (Some(hole), false) => {
                self.live.swap_remove(hole);
                if let Some(moved) = self.live.get(hole).and_then(|it| self.records.get_mut(it)) {
                    moved.1 = Some(hole);
                }
                index = None;
            }
            _ => {}
        }
        self.records.extend(record.map(|record| (member.clone(), (record, index))));
    }

    fn live_count(&self) -> usize {
        self.live.len()
    }

    fn live_at(&self, index: usize) -> String {
        self.live[index].clone()
    }
}
