//! Handles the peer's messages. An error here means that the peer broke the protocol, and ends the
//! connection. A message about a transfer that has finished is ignored.

use wd_core::{Error, ErrorKind, Result};

use super::State;
use crate::{
    peer::queued_link::LinkEvent,
    wire::{Address, Announcement, Class, Extent, Failure, MAX_RANGES, Message, Offer, violation},
};

impl State {
    pub(super) fn poll_link(&mut self) -> Result<bool> {
        let mut events = Vec::new();
        let polled = self.context.link.poll(&mut events);
        for event in events {
            match event {
                LinkEvent::Message(message) => self.handle_message(message)?,
                LinkEvent::Fetched(tag) => {
                    self.context.release_tag(tag).into_iter().for_each(|id| self.advance(id))
                }
            }
            self.timers.silent_ticks = 0;
        }
        polled
    }

    fn handle_message(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Offer(offer) => self.handle_offer(offer)?,
            Message::Chunk(chunk) => match self.matched.get(&chunk.id) {
                Some(&id) => self.handle_chunk(id, chunk)?,
                None => self.matching.add_chunk(chunk)?,
            },
            Message::Credit { id, fetched, allowed } => {
                if let Some(outgoing) = self.outgoing.get_mut(&id) {
                    outgoing.handle_credit(fetched, allowed, &mut self.context)?;
                    self.schedule(id);
                }
            }
            Message::Abort { id, failure } => match self.matched.get(&id) {
                Some(&ours) => self.fail(ours, failure.into_error("sender")),
                None if self.matching.remove_offer(id) => {
                    self.context.link.post(Message::End { id, failure: Some(failure) });
                }
                None => {}
            },
            Message::End { id, failure } => self.handle_end(id, failure)?,
            Message::Ranges(ranges) => self.add_ranges(ranges)?,
            Message::Pull { pull, key, priority, ranges } => {
                self.add_ranges(ranges)?;
                if let Err(error) = self.serve_pull(pull, key, priority) {
                    self.context.link.post(Message::Refusal { pull, failure: Failure::of(&error) });
                }
            }
            Message::Refusal { pull, failure } => {
                if self.pulls.remove(&pull) {
                    self.fail(pull, failure.into_error("sender"));
                }
            }
            Message::Ping => self.context.link.post(Message::Pong),
            Message::Pong => {}
            Message::Bye => {
                return Err(Error::new(ErrorKind::Unavailable, "it closed the connection"));
            }
        }
        Ok(())
    }

    fn handle_offer(&mut self, offer: Offer) -> Result<()> {
        if offer.id <= self.last_offer {
            return Err(violation("a repeated offer"));
        }
        self.last_offer = offer.id;
        let cancelled = |cause| Error::new(ErrorKind::Cancelled, cause);
        match offer.address {
            Address::Key(key) if self.matching.stale.contains(&key) => {
                self.decline(offer, &stale_key())
            }
            Address::Key(key) if self.matching.is_unexpected(key) => self
                .decline(offer, &cancelled("the destination has been given up, or used already")),
            Address::Key(key) => match self.matching.add_offer(key, offer)? {
                Some(id) => self.accept(id, offer, None),
                None => Ok(()),
            },
            Address::Pull(id) if self.pulls.remove(&id) => self.accept(id, offer, None),
            Address::Pull(_) => self.decline(offer, &cancelled("the pull is over")),
        }
    }

    fn decline(&mut self, offer: Offer, error: &Error) -> Result<()> {
        let failure = Failure::of(error);
        self.context.link.post(Message::End { id: offer.id, failure: Some(failure) });
        Ok(())
    }

    pub(super) fn accept(
        &mut self,
        id: u64,
        offer: Offer,
        first_chunk: Option<Announcement>,
    ) -> Result<()> {
        self.incoming
            .get_mut(&id)
            .expect("a receive that waits exists")
            .accept(offer, &self.context);
        self.matched.insert(offer.id, id);
        self.advance(id);
        first_chunk.map_or(Ok(()), |chunk| self.handle_chunk(id, chunk))
    }

    fn handle_chunk(&mut self, id: u64, chunk: Announcement) -> Result<()> {
        self.incoming
            .get_mut(&id)
            .map_or(Ok(()), |incoming| incoming.handle_chunk(chunk, &mut self.context))?;
        self.advance(id);
        Ok(())
    }

    fn handle_end(&mut self, id: u64, failure: Option<Failure>) -> Result<()> {
        if failure.is_none()
            && self.outgoing.get(&id).is_some_and(|outgoing| !outgoing.is_all_sent())
        {
            return Err(violation("a success before the last chunk"));
        }
        self.conclude_send(
            id,
            failure.map_or(Ok(()), |failure| Err(failure.into_error("receiver"))),
        );
        Ok(())
    }

    fn add_ranges(&mut self, ranges: Vec<Extent>) -> Result<()> {
        self.early_ranges.extend(ranges);
        if self.early_ranges.len() > MAX_RANGES {
            Err(violation("too many ranges"))
        } else {
            Ok(())
        }
    }

    fn serve_pull(&mut self, pull: u64, key: u64, priority: Option<Class>) -> Result<()> {
        let ranges = std::mem::take(&mut self.early_ranges);
        if self.matching.stale.contains(&key) {
            return Err(stale_key());
        }
        let Some(exposed) = self.exposed.get(&key) else {
            let message = format!("nothing is exposed under the key {key}");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        };
        let mut source = exposed.select(key, &ranges)?;
        source.priority = priority.map_or(source.priority, Into::into);
        let (in_use, id, total) = (exposed.in_use.clone(), self.next_id(), source.len());
        self.offer((id, None), Address::Pull(pull), source, (Some(total), false))?;
        self.outgoing.entry(id).and_modify(|outgoing| outgoing.exposure = Some(in_use));
        Ok(())
    }
}

fn stale_key() -> Error {
    let cause = "the handle was made for a connection that has ended, or for another node";
    Error::new(ErrorKind::Unavailable, cause)
}
