//! A group at one moment.

use std::collections::BTreeMap;

use super::Rank;
use crate::Endpoint;

/// A [`Group`](super::Group)'s version and members, which later changes leave alone.
#[derive(Debug)]
pub struct Snapshot {
    version: u64,
    ranks: Vec<Rank>,
    endpoints: Vec<Endpoint>,
}

impl Snapshot {
    pub(super) fn new(version: u64, members: &BTreeMap<Rank, Endpoint>) -> Self {
        let (ranks, endpoints) =
            members.iter().map(|(&rank, endpoint)| (rank, endpoint.clone())).unzip();
        Self { version, ranks, endpoints }
    }

    /// The group's version.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The members' ranks, in rising order.
    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    /// A member's context 0.
    pub fn endpoint(&self, rank: Rank) -> Option<&Endpoint> {
        self.ranks.binary_search(&rank).ok().map(|index| &self.endpoints[index])
    }

    /// The members, in rising order of rank.
    pub fn members(&self) -> impl ExactSizeIterator<Item = (Rank, &Endpoint)> {
        self.ranks.iter().copied().zip(&self.endpoints)
    }
}
