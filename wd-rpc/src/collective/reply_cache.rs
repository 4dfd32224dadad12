//! A cache of the calls that a member has run, so that a repeated request does not run the handler
//! again.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    mem,
    sync::mpsc::{self, Receiver, Sender},
    time::Instant,
};

use wd_core::{Error, ErrorKind, Result};

use crate::{Rank, frame::Body};

const MAX_CALLS: usize = 1 << 18;
const MAX_BYTES: usize = 256 << 20;

/// A call's id and the member's rank, since one node may serve several ranks of a call.
pub(super) type Key = (u128, Rank);

#[derive(Default)]
pub(super) struct ReplyCache {
    calls: HashMap<Key, EntryState>,
    expiries: BTreeSet<(Instant, Key)>,
    /// Expired entries stay until their space is needed, because a delayed request may still
    /// arrive.
    expired: VecDeque<Key>,
    bytes: usize,
}

enum EntryState {
    Running(Vec<Sender<Result<Body>>>),
    Done(Result<Body>),
    Expired,
}

fn size(outcome: &Result<Body>) -> usize {
    outcome.as_ref().map_or_else(|error| error.cause().len(), Body::len)
}

impl ReplyCache {
    /// Returns `None` to the first caller, which must run the handler and then call
    /// [`record`](Self::record). Later callers get a receiver for the outcome.
    pub(super) fn claim(
        &mut self,
        key: Key,
        now: Instant,
        expiry: Instant,
    ) -> Result<Option<Receiver<Result<Body>>>> {
        self.expire(now);
        let Some(stage) = self.calls.get_mut(&key) else {
            if self.calls.len() >= MAX_CALLS {
                self.expired.pop_front().map(|oldest| self.calls.remove(&oldest));
            }
            if self.calls.len() >= MAX_CALLS || self.bytes >= MAX_BYTES {
                let cause = "it remembers too many collective calls whose timeouts have not passed";
                return Err(Error::new(ErrorKind::Limit, cause));
            }
            self.calls.insert(key, EntryState::Running(Vec::new()));
            self.expiries.insert((expiry, key));
            return Ok(None);
        };
        let (sender, receiver) = mpsc::channel();
        match stage {
            EntryState::Running(waiters) => waiters.push(sender),
            EntryState::Done(outcome) => drop(sender.send(outcome.clone())),
            EntryState::Expired => return Err(Error::new(ErrorKind::TimedOut, "the call is over")),
        }
        Ok(Some(receiver))
    }

    pub(super) fn record(&mut self, key: Key, outcome: &Result<Body>) {
        if let Some(stage @ EntryState::Running(_)) = self.calls.get_mut(&key)
            && let EntryState::Running(waiters) =
                mem::replace(stage, EntryState::Done(outcome.clone()))
        {
            self.bytes += size(outcome);
            waiters.iter().for_each(|waiter| drop(waiter.send(outcome.clone())));
        }
    }

    fn expire(&mut self, now: Instant) {
        while let Some(&(_, key)) = self.expiries.first().filter(|&&(expiry, _)| expiry < now) {
            self.expiries.pop_first();
            self.expired.push_back(key);
            if let Some(EntryState::Done(outcome)) = self.calls.insert(key, EntryState::Expired) {
                self.bytes -= size(&outcome);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_repeat_joins_or_repeats_and_is_never_run() {
        let (mut cache, now) = (ReplyCache::default(), Instant::now());
        assert!(cache.claim((1, 0), now, now).unwrap().is_none());
        let early = cache.claim((1, 0), now, now).unwrap().unwrap();
        cache.record((1, 0), &Ok(Body::from_slice(b"out")));
        let late = cache.claim((1, 0), now, now).unwrap().unwrap();
        for repeat in [early, late] {
            assert_eq!(&repeat.try_recv().unwrap().unwrap()[..], b"out");
        }
        let later = now + Duration::from_secs(1);
        assert_eq!(cache.claim((1, 0), later, later).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(cache.bytes, 0);
    }

    #[test]
    fn a_full_memory_refuses_until_a_call_expires() {
        let (mut cache, now) = (ReplyCache::default(), Instant::now());
        (0..MAX_CALLS as u128).for_each(|id| drop(cache.claim((id, 0), now, now).unwrap()));
        assert_eq!(cache.claim((0, 1), now, now).unwrap_err().kind(), ErrorKind::Limit);
        let later = now + Duration::from_secs(1);
        assert!(cache.claim((0, 1), later, later).unwrap().is_none());
        assert_eq!(cache.calls.len(), MAX_CALLS);
    }
}
