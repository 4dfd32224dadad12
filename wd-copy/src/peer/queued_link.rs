//! Wraps the link for transfers, and queues the messages and fetches that it has no room for.
#![allow(unsafe_code)]

use std::{collections::VecDeque, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Access, Event, Fetch, Link, Place, View},
};
use wd_sched::Priority;

use super::{fetch_queue::FetchQueue, registry::Registry};
use crate::{
    Connection, Region, faults,
    net::Seal,
    source::Segment,
    wire::{Message, Piece},
};

/// A peer that leaves this many of our messages unread is disconnected.
const MAX_OUTBOX_LEN: usize = 1 << 19;

pub(super) struct QueuedLink {
    /// `None` once it has been closed.
    connection: Option<Connection>,
    /// The first error outside a poll. It is reported only after the peer's last messages have been
    /// read.
    error: Option<Error>,
    registry: Registry,
    outbox: VecDeque<Message>,
    fetches: FetchQueue,
    scratch: Vec<u8>,
    pub(super) is_encrypted: bool,
    /// Whether the peer may read whole regions, and not only what is sent to it.
    pub(super) is_same_user: bool,
    /// The link was closed with no proof that the peer has stopped reading our memory.
    pub(super) may_be_read: bool,
}

/// What a poll has found.
pub(super) enum LinkEvent {
    Message(Message),
    /// Every fetch with this tag is done.
    Fetched(u64),
}

impl QueuedLink {
    pub(super) fn new(mut connection: Connection) -> Self {
        let (error, registry, outbox, fetches, scratch) = Default::default();
        Self {
            is_encrypted: connection.is_encrypted(),
            is_same_user: connection.link().is_same_user(),
            connection: Some(connection),
            error,
            registry,
            outbox,
            fetches,
            scratch,
            may_be_read: false,
        }
    }

    fn try_on_link<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Link, &mut Registry) -> Result<T>,
    ) -> Option<T> {
        let connection = self.connection.as_mut().filter(|_| self.error.is_none())?;
        work(connection.link(), &mut self.registry).map_err(|error| self.error = Some(error)).ok()
    }

    /// Registers all the memory that `region` is a part of, for as long as that lives.
    pub(super) fn place(&mut self, region: &Region, access: Access) -> Option<Place> {
        self.try_on_link(|link, registry| registry.place(link, region, access))?
    }

    /// Offers only these bytes of a registered region, until they are [withdrawn](Self::withdraw).
    pub(super) fn offer(&mut self, Segment { region, range }: &Segment) -> Option<Place> {
        let owner = region.memory()?.clone();
        // SAFETY: the bytes lie in that memory, which is a mapping.
        self.try_on_link(|link, _| unsafe { link.offer(&region[range.clone()], owner) })?
    }

    pub(super) fn withdraw(&mut self, places: Vec<Place>) {
        self.try_on_link(|link, _| places.into_iter().try_for_each(|place| link.deregister(place)));
    }

    /// New memory that is offered for as long as the link lasts, if the link has room for it.
    pub(super) fn offer_new(&mut self, len: usize) -> Result<Option<(Region, Place)>> {
        let link = self.connected()?.link();
        let region = Region::anonymous(len)?;
        // SAFETY: the storage is a mapping that holds these bytes.
        if let Some(place) = unsafe { link.offer(region.as_raw(), region.storage().clone()) }? {
            return Ok(Some((region, place)));
        }
        let region = Region::untouched(len)?;
        let place = link.register(region.memory().expect("it is registered"), Access::Offered)?;
        Ok(place.map(|place| (region, place)))
    }

    fn connected(&mut self) -> Result<&mut Connection> {
        self.connection
            .as_mut()
            .ok_or(Error::new(ErrorKind::Cancelled, "the connection was closed"))
    }

    pub(super) fn seal(&mut self, plain: &[u8], sealed: &mut [u8]) -> Result<Option<Seal>> {
        Ok(self.connected()?.seal_chunk(plain, sealed))
    }

    pub(super) fn open(&mut self, seal: Seal, sealed: &[u8], plain: &mut [u8]) -> Result<()> {
        self.connected()?.open_chunk(seal, sealed, plain)
    }

    pub(super) fn sweep(&mut self) {
        self.try_on_link(|link, registry| registry.sweep(link));
    }

    pub(super) fn post(&mut self, message: Message) {
        self.outbox.extend(self.connection.is_some().then_some(message));
    }

    /// # Safety
    /// The destination must stay valid and untouched until [`is_fetching`](Self::is_fetching) its tag
    /// is false.
    pub(super) unsafe fn fetch(&mut self, fetch: Fetch, priority: Priority) {
        self.fetches.push(fetch, priority);
    }

    pub(super) fn view(&mut self, &Piece { key, address, len }: &Piece) -> Option<View> {
        self.try_on_link(|link, _| link.view(Place { key, address }, len as usize))?
    }

    pub(super) fn confirm_views(&mut self) -> bool {
        self.connection.as_mut().is_some_and(|connection| connection.link().confirm_views())
    }

    pub(super) fn count_chunk(&self, sent: u64, received: u64) {
        if let Some(connection) = &self.connection {
            connection.meter.add_sent(0, sent);
            connection.meter.add_received(0, received);
        }
    }

    pub(super) fn is_fetching(&self, tag: u64) -> bool {
        self.fetches.is_fetching(tag)
    }

    /// Starts as many queued messages and fetches as the link has room for. Returns whether it
    /// started any, or has an error that the next poll will report.
    pub(super) fn flush(&mut self) -> bool {
        self.error.is_some()
            || self.try_flush().map_err(|error| self.error = Some(error)).unwrap_or(true)
    }

    fn try_flush(&mut self) -> Result<bool> {
        let Some(link) = &mut self.connection else { return Ok(false) };
        let waiting = self.outbox.len();
        while let Some(message) = self.outbox.front() {
            self.scratch.clear();
            postcard::to_io(message, &mut self.scratch).expect("plain data always serialises");
            if !link.send(&self.scratch)? {
                break;
            }
            self.outbox.pop_front();
        }
        // SAFETY: `fetch`'s caller keeps the destination while its tag is unfinished.
        let has_fetched = self.fetches.start(|fetch| unsafe { link.link().fetch(fetch) })?;
        if waiting > 0 || has_fetched {
            link.flush()?;
        }
        Ok(has_fetched || self.outbox.len() < waiting)
    }

    /// Appends to `events`, even if it then fails. Returns whether the link had work.
    pub(super) fn poll(&mut self, events: &mut Vec<LinkEvent>) -> Result<bool> {
        let Some(link) = &mut self.connection else { return Ok(false) };
        if self.outbox.len() > MAX_OUTBOX_LEN {
            return Err(Error::new(ErrorKind::Unavailable, "it does not read its messages"));
        }
        let mut validity = Ok(());
        let worked = link.poll(&mut |event| match event {
            Event::Message(bytes) if validity.is_ok() => {
                validity =
                    Message::parse(bytes).map(|message| events.push(LinkEvent::Message(message)));
            }
            Event::Fetched(tag) => match self.fetches.finish(tag) {
                Ok(is_last) => events.extend(is_last.then_some(LinkEvent::Fetched(tag))),
                Err(error) => validity = Err(error),
            },
            _ => {}
        });
        validity?;
        match &self.error {
            Some(error) if events.is_empty() => Err(error.clone()),
            _ => worked,
        }
    }

    pub(super) fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.connection.as_mut()?.arm()
    }

    /// Closes the link. Fetches that it cannot prove to have stopped stay unfinished for ever.
    pub(super) fn disconnect(&mut self) {
        let Some(mut link) = self.connection.take() else { return };
        (self.outbox, self.registry, self.error) = Default::default();
        self.may_be_read = !link.link().quiesce() || faults::QUIESCE.fires().is_some();
        self.fetches.close(!self.may_be_read);
    }
}

#[cfg(test)]
mod tests {
    use std::{process, thread};

    use super::*;
    use crate::Network;

    #[test]
    fn a_link_that_a_failed_call_has_closed_asks_for_no_more_turns() {
        let (network, uri) = (Network::new().unwrap(), format!("shm://queued-{}", process::id()));
        let mut listener = network.listen(&uri).unwrap();
        let accepting = thread::spawn(move || listener.accept().unwrap());
        let mut link = QueuedLink::new(network.open(&uri, &[]).unwrap());
        let _peer = accepting.join().unwrap();

        link.withdraw(vec![Place { key: 99, address: 0 }]);
        assert!(link.flush());
        assert!(link.poll(&mut Vec::new()).is_err());
        link.disconnect();
        assert!(!link.flush());
    }
}
