//! Wraps the link for transfers, and queues the messages and fetches that it has no room for.
#![allow(unsafe_code)]

use std::{
    collections::{HashMap, VecDeque},
    os::fd::{AsRawFd, RawFd},
};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Access, Event, Fetch, Link, Place},
};

use super::registry::Registry;
use crate::{Connection, Region, net::Seal, source::Segment, wire::Message};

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
    unstarted: VecDeque<Fetch>,
    /// By tag, how many fetches are unstarted or under way.
    unfinished: HashMap<u64, usize>,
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
        let (error, registry, outbox, unstarted, unfinished, scratch) = Default::default();
        Self {
            is_encrypted: connection.is_encrypted(),
            is_same_user: connection.link().is_same_user(),
            connection: Some(connection),
            error,
            registry,
            outbox,
            unstarted,
            unfinished,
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
    pub(super) unsafe fn fetch(&mut self, fetch: Fetch) {
        *self.unfinished.entry(fetch.tag).or_default() += 1;
        self.unstarted.push_back(fetch);
    }

    pub(super) fn is_fetching(&self, tag: u64) -> bool {
        self.unfinished.contains_key(&tag)
    }

    /// Starts as many queued messages and fetches as the link has room for. Returns whether it
    /// started any, or has an error that the next poll will report.
    pub(super) fn flush(&mut self) -> bool {
        self.error.is_some()
            || self.try_flush().map_err(|error| self.error = Some(error)).unwrap_or(true)
    }

    fn try_flush(&mut self) -> Result<bool> {
        let Some(link) = &mut self.connection else { return Ok(false) };
        let waiting = self.outbox.len() + self.unstarted.len();
        while let Some(message) = self.outbox.front() {
            self.scratch.clear();
            postcard::to_io(message, &mut self.scratch).expect("plain data always serialises");
            if !link.send(&self.scratch)? {
                break;
            }
            self.outbox.pop_front();
        }
        while let Some(&fetch) = self.unstarted.front()
            // SAFETY: `fetch`'s caller keeps the destination while its tag is unfinished.
            && unsafe { link.link().fetch(fetch) }?
        {
            self.unstarted.pop_front();
        }
        if waiting > 0 {
            link.flush()?;
        }
        Ok(self.outbox.len() + self.unstarted.len() < waiting)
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
            Event::Fetched(tag) => match self.unfinished.get_mut(&tag) {
                Some(1) => {
                    self.unfinished.remove(&tag);
                    events.push(LinkEvent::Fetched(tag));
                }
                Some(left) => *left -= 1,
                None => {
                    validity = Err(Error::new(ErrorKind::Unavailable, "the link made up a fetch"))
                }
            },
            _ => {}
        });
        validity?;
        match &self.error {
            Some(error) if events.is_empty() => Err(error.clone()),
            _ => worked,
        }
    }

    pub(super) fn arm(&mut self) -> Option<RawFd> {
        Some(self.connection.as_mut()?.arm()?.as_raw_fd())
    }

    /// Closes the link. Fetches that it cannot prove to have stopped stay unfinished for ever.
    pub(super) fn disconnect(&mut self) {
        let Some(mut link) = self.connection.take() else { return };
        (self.outbox, self.unstarted, self.registry) = Default::default();
        self.may_be_read = !link.link().quiesce();
        if !self.may_be_read {
            self.unfinished.clear();
        }
    }
}
