//! Messages and fetches on a link that is still open.
#![allow(unsafe_code)]

use std::{
    thread,
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Event, Fetch, Owner, Place},
};

use crate::{
    fetches::Fetches,
    frames, linger,
    link::Carrier,
    ofi::{CLOSED, Change, Completion, Endpoint},
    outbox::Outbox,
    regions::Regions,
    sockets,
};

/// The event queue is read only once per this many idle polls, since events are rare and reading
/// costs system calls.
const IDLE_POLLS_PER_EVENT_CHECK: u32 = 256;
/// After a failure, this many empty polls in a row show that nothing more has arrived.
const EMPTY_POLLS_AFTER_FAILURE: u32 = 4;
const MAX_POLLS_AFTER_FAILURE: u32 = 1 << 16;
const MIN_POLLS_BEFORE_CLOSE: usize = 8;
/// How long a closed link waits for its last sends, where no socket would go on delivering them.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct Connection {
    pub endpoint: Endpoint,
    /// Whether the provider runs on a TCP socket that we have found.
    pub has_socket: bool,
    outbox: Outbox,
    fetches: Fetches,
    regions: Regions,
    completions: [Completion; 32],
    polls_until_event_check: u32,
    /// The first failure. It is reported after the messages that arrived before it.
    failure: Option<Error>,
    empty_polls: u32,
    polls_since_failure: u32,
}

impl Connection {
    pub(crate) fn new(endpoint: Endpoint, has_socket: bool) -> Self {
        Self {
            endpoint,
            has_socket,
            outbox: Outbox::new(),
            fetches: Fetches::new(),
            regions: Regions::default(),
            completions: [Completion::Sent { buffer: 0 }; 32],
            polls_until_event_check: 0,
            failure: None,
            empty_polls: 0,
            polls_since_failure: 0,
        }
    }

    /// Starts what was waiting for room.
    fn resume(&mut self) {
        if self.failure.is_none() {
            let sent = self.outbox.resume(&mut self.endpoint);
            self.failure = sent.and_then(|()| self.fetches.resume(&mut self.endpoint)).err();
        }
    }

    /// Handles completions. A protocol violation by the peer is returned at once, and any other
    /// failure is stored in `failure`.
    fn reap(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let completions = match self.endpoint.reap(&mut self.completions) {
            Ok(completions) => completions,
            Err(error) => {
                self.failure.get_or_insert(error);
                return Ok(true);
            }
        };
        for &completion in completions {
            match completion {
                Completion::Sent { buffer } => self.regions.release(self.outbox.sent(buffer)),
                Completion::Received { buffer, len } => {
                    let overlong = Error::new(ErrorKind::Corrupt, "the peer sent too long a batch");
                    let batch = self.endpoint.buffer(buffer).get(..len).ok_or(overlong)?;
                    frames::read(batch, |message| receive(Event::Message(message)))?;
                    if let Err(error) = self.endpoint.receive(buffer) {
                        self.failure.get_or_insert(error);
                    }
                }
                Completion::Read { index } => {
                    if let Some(tag) = self.fetches.finish_read(index, &self.endpoint)? {
                        receive(Event::Fetched(tag));
                    }
                }
            }
        }
        Ok(!completions.is_empty())
    }

    fn check_events(&mut self) {
        if self.polls_until_event_check > 0 {
            self.polls_until_event_check -= 1;
            return;
        }
        self.polls_until_event_check = IDLE_POLLS_PER_EVENT_CHECK;
        let failure = match self.endpoint.next_change() {
            Some(Change::Closed | Change::Refused) => CLOSED,
            Some(Change::Failed(why)) => Error::with_message(ErrorKind::Unavailable, why),
            _ => return,
        };
        self.failure.get_or_insert(failure);
    }

    /// Polls once for the sake of flushed messages, and returns whether any may still be sent.
    fn push_sends(&mut self) -> bool {
        if self.failure.is_some() || self.reap(&mut |_| ()).is_err() {
            return false;
        }
        self.failure = self.failure.take().or_else(|| self.outbox.resume(&mut self.endpoint).err());
        self.failure.is_none()
    }

    /// Closes it once its sends are complete. It must hold none of the caller's memory.
    fn close_after_sends(mut self) {
        let start = Instant::now();
        while self.push_sends() && !self.outbox.is_done() && start.elapsed() < DRAIN_TIMEOUT {
            thread::sleep(Duration::from_micros(100));
        }
        self.close();
    }
}

impl Carrier for Connection {
    fn send(&mut self, message: &[u8]) -> bool {
        if !self.outbox.has_room_for(message) {
            self.flush();
            if !self.outbox.has_room_for(message) {
                return false;
            }
        }
        self.outbox.push(&mut self.endpoint, message);
        true
    }

    fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.outbox.flush(&mut self.endpoint).err();
        }
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> bool {
        // SAFETY: the caller's promise.
        let is_taken = unsafe { self.fetches.push(fetch) };
        self.resume();
        is_taken
    }

    unsafe fn offer(&mut self, bytes: *const [u8], owner: Owner) -> Option<Place> {
        // SAFETY: the caller's promise.
        unsafe { self.regions.add(&mut self.endpoint, bytes, owner) }
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.regions.remove(place.key, || self.outbox.fence(&mut self.endpoint))
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let has_worked = self.reap(receive)?;
        self.resume();
        if !has_worked {
            self.check_events();
        }
        let Some(failure) = &self.failure else { return Ok(has_worked) };
        self.empty_polls = if has_worked { 0 } else { self.empty_polls + 1 };
        self.polls_since_failure += 1;
        if self.empty_polls < EMPTY_POLLS_AFTER_FAILURE
            && self.polls_since_failure < MAX_POLLS_AFTER_FAILURE
        {
            return Ok(true);
        }
        // The tcp provider refuses a remote read by closing the connection.
        let hint = if self.fetches.is_reading() { ", or it refused a fetch" } else { "" };
        Err(Error::with_message(failure.kind(), format!("{}{hint}", failure.cause())))
    }

    fn may_sleep(&mut self) -> bool {
        // Make the next poll read the event queue, since an event may be what prevents the sleep or
        // ends it.
        self.polls_until_event_check = 0;
        let has_work =
            self.failure.is_some() || self.outbox.can_resume() || self.fetches.can_resume();
        !has_work && self.endpoint.may_sleep()
    }

    fn leave(mut self) -> bool {
        let is_sending = (0..MIN_POLLS_BEFORE_CLOSE).all(|_| self.push_sends());
        // An RDMA card discards incomplete sends on close, so without a socket the endpoint stays
        // for them. That is safe only if it can no longer touch the caller's memory.
        let stays = is_sending
            && !self.has_socket
            && !self.outbox.is_done()
            && !self.fetches.is_reading()
            && self.regions.revoke(&self.endpoint);
        if !stays {
            return self.close();
        }
        self.fetches = Fetches::new();
        linger::finish_before_exit(move || self.close_after_sends());
        true
    }

    fn close(self) -> bool {
        let Self { mut endpoint, fetches, regions, has_socket, .. } = self;
        // The provider has closed its socket already if the peer has gone.
        let socket = endpoint.descriptors().ok().filter(|_| has_socket).and_then(|queues| {
            queues
                .into_iter()
                .flat_map(sockets::behind)
                .next()?
                .descriptor
                .try_clone_to_owned()
                .ok()
        });
        if !has_socket {
            endpoint.shut_down();
        }
        let has_released_memory = regions.close_with(endpoint, fetches);
        if let Some(socket) = socket {
            linger::close(socket.into(), Vec::new());
        }
        has_released_memory
    }
}
