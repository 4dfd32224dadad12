//! The calls that a member has run, so that it runs none twice.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    mem,
    sync::mpsc::{self, Receiver, Sender},
    time::Instant,
};

use wd_core::{Error, ErrorKind, Result};

use crate::{Rank, frame::Body};

const MOST_CALLS: usize = 1 << 18;
const MOST_BYTES: usize = 256 << 20;

/// A call's id, and the rank in it: one node may have several.
pub(super) type Key = (u128, Rank);

#[derive(Default)]
pub(super) struct Memory {
    calls: HashMap<Key, Stage>,
    expiries: BTreeSet<(Instant, Key)>,
    /// Kept until the room is needed, since a request may have been held up on its way.
    expired: VecDeque<Key>,
    bytes: usize,
}

enum Stage {
    Running(Vec<Sender<Result<Body>>>),
    Over(Result<Body>),
    Expired,
}

fn size(outcome: &Result<Body>) -> usize {
    outcome.as_ref().map_or_else(|error| error.cause().len(), Body::len)
}

impl Memory {
    /// `None` tells the first to ask that it must run the handler, and then [`record`](Self::record).
    /// The others are told where the outcome will come.
    pub(super) fn claim(
        &mut self,
        key: Key,
        now: Instant,
        expiry: Instant,
    ) -> Result<Option<Receiver<Result<Body>>>> {
        self.expire(now);
        let Some(stage) = self.calls.get_mut(&key) else {
            if self.calls.len() >= MOST_CALLS {
                self.expired.pop_front().map(|oldest| self.calls.remove(&oldest));
            }
            if self.calls.len() >= MOST_CALLS || self.bytes >= MOST_BYTES {
                let cause = "it remembers too many collective calls whose timeouts have not passed";
                return Err(Error::new(ErrorKind::Limit, cause));
            }
            self.calls.insert(key, Stage::Running(Vec::new()));
            self.expiries.insert((expiry, key));
            return Ok(None);
        };
        let (sender, receiver) = mpsc::channel();
        match stage {
            Stage::Running(waiters) => waiters.push(sender),
            Stage::Over(outcome) => drop(sender.send(outcome.clone())),
            Stage::Expired => return Err(Error::new(ErrorKind::TimedOut, "the call is over")),
        }
        Ok(Some(receiver))
    }

    pub(super) fn record(&mut self, key: Key, outcome: &Result<Body>) {
        if let Some(stage @ Stage::Running(_)) = self.calls.get_mut(&key)
            && let Stage::Running(waiters) = mem::replace(stage, Stage::Over(outcome.clone()))
        {
            self.bytes += size(outcome);
            waiters.iter().for_each(|waiter| drop(waiter.send(outcome.clone())));
        }
    }

    fn expire(&mut self, now: Instant) {
        while let Some(&(_, key)) = self.expiries.first().filter(|&&(expiry, _)| expiry < now) {
            self.expiries.pop_first();
            self.expired.push_back(key);
            if let Some(Stage::Over(outcome)) = self.calls.insert(key, Stage::Expired) {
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
        let (mut memory, now) = (Memory::default(), Instant::now());
        assert!(memory.claim((1, 0), now, now).unwrap().is_none());
        let early = memory.claim((1, 0), now, now).unwrap().unwrap();
        memory.record((1, 0), &Ok(Body::from_slice(b"out")));
        let late = memory.claim((1, 0), now, now).unwrap().unwrap();
        for repeat in [early, late] {
            assert_eq!(&repeat.try_recv().unwrap().unwrap()[..], b"out");
        }
        let later = now + Duration::from_secs(1);
        assert_eq!(memory.claim((1, 0), later, later).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(memory.bytes, 0);
    }

    #[test]
    fn a_full_memory_refuses_until_a_call_expires() {
        let (mut memory, now) = (Memory::default(), Instant::now());
        (0..MOST_CALLS as u128).for_each(|id| drop(memory.claim((id, 0), now, now).unwrap()));
        assert_eq!(memory.claim((0, 1), now, now).unwrap_err().kind(), ErrorKind::Limit);
        let later = now + Duration::from_secs(1);
        assert!(memory.claim((0, 1), later, later).unwrap().is_none());
        assert_eq!(memory.calls.len(), MOST_CALLS);
    }
}
