//! Matches the peer's offers with our receives, by key.

use std::{
    collections::{BTreeSet, HashMap},
    ops::{Range, RangeFrom},
};

use wd_core::Result;

use crate::wire::{Announcement, Offer, violation};

/// The most sends that may be unfinished, and so the most offers that may wait.
pub(super) const MAX_SENDS: usize = 4096;

/// Ids rise, so each set has a key's entries in the order of their arrival.
#[derive(Default)]
pub(super) struct Matching {
    /// The receives that wait, as pairs of key and our id.
    receives: BTreeSet<(u64, u64)>,
    /// The offers that wait, as pairs of key and the sender's id.
    offers: BTreeSet<(u64, u64)>,
    waiting: HashMap<u64, Unmatched>,
    /// The keys whose offers are refused unless a receive is posted already.
    pub(super) must_be_posted: Option<RangeFrom<u64>>,
    /// The keys that were used on an earlier connection.
    pub(super) stale: Range<u64>,
}

pub(super) struct Unmatched {
    key: u64,
    pub(super) offer: Offer,
    pub(super) first_chunk: Option<Announcement>,
}

impl Matching {
    /// The oldest offer with `key`. If there is none, the receive waits.
    pub(super) fn add_receive(&mut self, key: u64, id: u64) -> Option<Unmatched> {
        let found = pop_oldest(&mut self.offers, key).and_then(|offer| self.waiting.remove(&offer));
        if found.is_none() {
            self.receives.insert((key, id));
        }
        found
    }

    pub(super) fn remove_receive(&mut self, key: u64, id: u64) {
        self.receives.remove(&(key, id));
    }

    /// Whether an offer with `key` would have to wait, and may not.
    pub(super) fn is_unexpected(&self, key: u64) -> bool {
        self.must_be_posted.as_ref().is_some_and(|keys| keys.contains(&key))
            && self.receives.range((key, 0)..=(key, u64::MAX)).next().is_none()
    }

    /// The oldest receive with `key`. If there is none, the offer waits.
    pub(super) fn add_offer(&mut self, key: u64, offer: Offer) -> Result<Option<u64>> {
        let found = pop_oldest(&mut self.receives, key);
        if found.is_none() {
            self.offers.insert((key, offer.id));
            self.waiting.insert(offer.id, Unmatched { key, offer, first_chunk: None });
        }
        if self.waiting.len() > MAX_SENDS { Err(violation("too many offers")) } else { Ok(found) }
    }

    /// Keeps a waiting offer's first chunk. A chunk of no such offer is stale.
    pub(super) fn add_chunk(&mut self, chunk: Announcement) -> Result<()> {
        match self.waiting.get_mut(&chunk.id).and_then(|waiting| waiting.first_chunk.replace(chunk))
        {
            Some(_) => Err(violation("a chunk without credit")),
            None => Ok(()),
        }
    }

    /// Returns whether the offer was waiting.
    pub(super) fn remove_offer(&mut self, id: u64) -> bool {
        self.waiting.remove(&id).is_some_and(|waiting| self.offers.remove(&(waiting.key, id)))
    }
}

fn pop_oldest(set: &mut BTreeSet<(u64, u64)>, key: u64) -> Option<u64> {
    let &(_, id) = set.range((key, 0)..=(key, u64::MAX)).next()?;
    set.remove(&(key, id));
    Some(id)
}
