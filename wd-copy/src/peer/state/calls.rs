//! What this process's own calls do to the state.

use std::{collections::hash_map::Entry, ops::RangeFrom, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use super::State;
use crate::{
    Destination, Finished, Source, faults,
    peer::{
        Progress, incoming::Incoming, matching::MOST_SENDS, outgoing::Outgoing, progress::Landed,
    },
    source::Segment,
    wire::{Address, Message},
};

impl State {
    pub(in crate::peer) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn check_open(&self) -> Result<()> {
        self.failure().cloned().map_or_else(|| faults::visit(&faults::ALLOCATE), Err)
    }

    pub(in crate::peer) fn send(
        &mut self,
        progress: Arc<Progress>,
        key: u64,
        source: Source,
        total: Option<u64>,
        is_open: bool,
    ) {
        let names = (progress.id, Some(progress.clone()));
        if let Err(error) = self.offer(names, Address::Key(key), source, (total, is_open)) {
            progress.end(Finished { result: Err(error), regions: Vec::new() });
        }
    }

    pub(super) fn offer(
        &mut self,
        names: (u64, Option<Arc<Progress>>),
        address: Address,
        source: Source,
        extent: (Option<u64>, bool),
    ) -> Result<()> {
        self.check_open()?;
        let is_pulled = names.1.is_none();
        if MOST_SENDS <= if is_pulled { self.pulled } else { self.outgoing.len() - self.pulled } {
            let cause = "at most 4096 sends to one peer, and 4096 pulls from it, may be unfinished";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let (id, timeout) = (names.0, source.timeout);
        self.outgoing.insert(id, Outgoing::offer(names, address, source, extent, &mut self.means)?);
        self.pulled += usize::from(is_pulled);
        self.set_deadline(id, timeout);
        self.advance(id);
        Ok(())
    }

    /// `None` ends the feed. The handle reports a transfer that is over.
    pub(in crate::peer) fn feed(&mut self, id: u64, segment: Option<Segment>) -> Result<()> {
        self.outgoing
            .get_mut(&id)
            .map_or(Ok(()), |outgoing| outgoing.feed(segment, &mut self.means))?;
        self.advance(id);
        Ok(())
    }

    /// With a range, it is a pull.
    pub(in crate::peer) fn receive(
        &mut self,
        progress: Arc<Progress>,
        key: u64,
        range: Option<(u64, Option<u64>)>,
        destination: Destination,
    ) {
        let id = progress.id;
        self.set_deadline(id, destination.timeout);
        self.incoming
            .insert(id, Incoming::new(progress, key, destination, self.means.wake_ups.waker(id)));
        if let Err(error) = self.check_open().and_then(|()| faults::visit(&faults::RECEIVE)) {
            return self.fail(id, error);
        }
        if let Some((start, end)) = range {
            self.pulls.insert(id);
            self.means.wiring.post(Message::Pull { pull: id, key, start, end });
        } else if let Some(waiting) = self.matching.add_receive(key, id) {
            self.accept(id, waiting.offer, waiting.first_chunk)
                .unwrap_or_else(|error| self.break_off(&error));
        }
    }

    pub(in crate::peer) fn refuse_unexpected(&mut self, keys: RangeFrom<u64>) {
        self.matching.posted_first = Some(keys);
    }

    pub(in crate::peer) fn expose(&mut self, key: u64, source: Source) -> Result<()> {
        let Entry::Vacant(place) = self.exposed.entry(key) else {
            let message = format!("another source is exposed under the key {key}");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        };
        place.insert(source);
        Ok(())
    }

    pub(in crate::peer) fn withdraw(&mut self, key: u64) {
        self.exposed.remove(&key);
    }

    pub(in crate::peer) fn consume(&mut self, id: u64, chunk: Landed, result: Result<()>) {
        self.incoming
            .get_mut(&id)
            .expect("a receive outlasts its callbacks")
            .consume(chunk, result);
        self.advance(id);
    }

    pub(in crate::peer) fn fail(&mut self, id: u64, error: Error) {
        if let Some(outgoing) = self.outgoing.get_mut(&id) {
            outgoing.fail(error, &mut self.means);
        } else if let Some(incoming) = self.incoming.get_mut(&id) {
            incoming.fail(error);
        }
        self.advance(id);
    }
}
