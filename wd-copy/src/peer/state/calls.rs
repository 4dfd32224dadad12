//! The state changes that this process's own calls make.

use std::{
    collections::hash_map::Entry,
    ops::{Range, RangeFrom},
    sync::Arc,
};

use wd_core::{Error, ErrorKind, Result};

use super::{State, timers::Alarm};
use crate::{
    Destination, Finished, Source, faults,
    peer::{
        Progress, exposed::Exposed, incoming::Incoming, matching::MAX_SENDS, outgoing::Outgoing,
        progress::ReceivedChunk,
    },
    source::Segment,
    wire::{Address, Extent, MAX_RANGES, Message, RANGES_PER_MESSAGE},
};

impl State {
    pub(in crate::peer) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn check_open(&self) -> Result<()> {
        self.failure().cloned().map_or_else(|| faults::check(&faults::ALLOCATE), Err)
    }

    pub(in crate::peer) fn send(
        &mut self,
        progress: Arc<Progress>,
        key: u64,
        source: Source,
        total: Option<u64>,
        is_open: bool,
    ) {
        let identity = (progress.id, Some(progress.clone()));
        if let Err(error) = self.offer(identity, Address::Key(key), source, (total, is_open)) {
            self.context.notices.push((progress, Some(Finished::new(Err(error), Vec::new()))));
        }
    }

    pub(super) fn offer(
        &mut self,
        identity: (u64, Option<Arc<Progress>>),
        address: Address,
        source: Source,
        extent: (Option<u64>, bool),
    ) -> Result<()> {
        self.check_open()?;
        let is_pulled = identity.1.is_none();
        if MAX_SENDS <= if is_pulled { self.pulled } else { self.outgoing.len() - self.pulled } {
            let cause = "at most 4096 sends to one peer, and 4096 pulls from it, may be unfinished";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let (id, timeout) = (identity.0, source.timeout);
        self.outgoing
            .insert(id, Outgoing::offer(identity, address, source, extent, &mut self.context)?);
        self.pulled += usize::from(is_pulled);
        timeout.inspect(|&timeout| self.timers.set(id, Alarm::Timeout, timeout));
        self.advance(id);
        Ok(())
    }

    /// Appends to a feed, or ends it with `None`. If the transfer has finished, this does nothing,
    /// and its handle reports the result.
    pub(in crate::peer) fn feed(&mut self, id: u64, segment: Option<Segment>) -> Result<()> {
        self.outgoing
            .get_mut(&id)
            .map_or(Ok(()), |outgoing| outgoing.feed(segment, &mut self.context))?;
        self.advance(id);
        Ok(())
    }

    /// Posts a receive, or a pull if there are `ranges`.
    pub(in crate::peer) fn receive(
        &mut self,
        progress: Arc<Progress>,
        key: u64,
        ranges: Option<Vec<Extent>>,
        destination: Destination,
    ) {
        let (id, priority) = (progress.id, destination.priority.map(Into::into));
        destination.timeout.inspect(|&timeout| self.timers.set(id, Alarm::Timeout, timeout));
        self.incoming
            .insert(id, Incoming::new(progress, key, destination, self.context.wake_ups.waker(id)));
        if let Err(error) = self.check_open().and_then(|()| faults::check(&faults::RECEIVE)) {
            return self.fail(id, error);
        }
        if self.incoming[&id].failure().is_some() {
            self.advance(id);
        } else if let Some(ranges) = ranges {
            if ranges.len() > MAX_RANGES {
                return self
                    .fail(id, Error::new(ErrorKind::Limit, "a pull has at most 65536 ranges"));
            }
            self.pulls.insert(id);
            let mut lists = ranges.chunks(RANGES_PER_MESSAGE).map(<[_]>::to_vec);
            let ranges = lists.next_back().unwrap_or_default();
            lists.for_each(|list| self.context.link.post(Message::Ranges(list)));
            self.context.link.post(Message::Pull { pull: id, key, priority, ranges });
        } else if let Some(waiting) = self.matching.add_receive(key, id) {
            self.accept(id, waiting.offer, waiting.first_chunk)
                .unwrap_or_else(|error| self.disconnect(&error));
        }
    }

    pub(in crate::peer) fn refuse_unexpected(&mut self, keys: RangeFrom<u64>) {
        self.matching.must_be_posted = Some(keys);
    }

    pub(in crate::peer) fn refuse_stale(&mut self, keys: Range<u64>) {
        self.matching.stale = keys;
    }

    pub(in crate::peer) fn expose(&mut self, key: u64, exposed: Exposed) -> Result<()> {
        let Entry::Vacant(entry) = self.exposed.entry(key) else {
            let message = format!("another source is exposed under the key {key}");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        };
        entry.insert(exposed);
        Ok(())
    }

    pub(in crate::peer) fn withdraw(&mut self, key: u64) {
        self.exposed.remove(&key);
    }

    pub(in crate::peer) fn consume(&mut self, id: u64, chunk: ReceivedChunk, result: Result<()>) {
        self.incoming
            .get_mut(&id)
            .expect("a receive outlasts its callbacks")
            .consume(chunk, result);
        self.advance(id);
    }

    pub(in crate::peer) fn fail(&mut self, id: u64, error: Error) {
        if let Some(outgoing) = self.outgoing.get_mut(&id) {
            outgoing.fail(error, &mut self.context);
        } else if let Some(incoming) = self.incoming.get_mut(&id) {
            incoming.fail(error);
        }
        self.advance(id);
    }
}
