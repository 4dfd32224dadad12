//! A link whose peer has proved the key, and whose messages are encrypted.

use std::{fmt, mem, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Result,
    link::{self, Event, Link},
};

use super::{
    cipher::{DirectionKeys, Seal, TAG_LEN},
    counters::Meter,
};

pub(super) const ALTERED_MESSAGE: Error = Error::new(
    ErrorKind::Unavailable,
    "a message failed authentication: it was altered, replayed or reordered on its way",
);
const ALTERED_CHUNK: Error = Error::new(
    ErrorKind::Unavailable,
    "a chunk failed authentication: it was altered or replayed on its way",
);
const PEER_ALERT: Error = Error::new(
    ErrorKind::Unavailable,
    "what was sent to it failed authentication: it was altered, replayed or reordered on its way",
);

/// Messages to and from a peer that has proved the key. Make a [`Peer`](crate::Peer) of it with
/// [`Network::peer`](crate::Network::peer), or speak a protocol of your own on it.
///
/// They are encrypted and authenticated, unless both ends have asked for
/// [plaintext](crate::NetworkBuilder::plaintext) or the link is shared memory within one user.
pub struct Connection {
    link: Box<dyn Link>,
    /// `None` for plaintext.
    session: Option<Box<CipherState>>,
    purpose: Vec<u8>,
    has_control: bool,
    /// Records that arrived together with the handshake's last message, and are not yet delivered.
    early: Vec<Vec<u8>>,
    pub(crate) meter: Meter,
}

pub(super) struct CipherState {
    pub(super) outgoing: DirectionKeys,
    pub(super) incoming: DirectionKeys,
    record: Vec<u8>,
    /// The link had no room for `record`. It must be kept, because its nonce is used up and the
    /// message cannot be encrypted again.
    is_record_waiting: bool,
    message: Vec<u8>,
    failure: Option<Error>,
}

impl CipherState {
    pub(super) fn new(outgoing: &[u8], incoming: &[u8]) -> Box<Self> {
        Box::new(Self {
            outgoing: DirectionKeys::new(outgoing),
            incoming: DirectionKeys::new(incoming),
            record: Vec::new(),
            is_record_waiting: false,
            message: Vec::new(),
            failure: None,
        })
    }

    /// Returns whether no record is left waiting.
    fn send_waiting(&mut self, link: &mut dyn Link) -> Result<bool> {
        self.is_record_waiting = self.is_record_waiting && !link.send(&self.record)?;
        Ok(!self.is_record_waiting)
    }

    fn send(&mut self, link: &mut dyn Link, message: &[u8]) -> Result<bool> {
        if !self.send_waiting(link)? {
            return Ok(false);
        }
        self.outgoing.seal_message(message, &mut self.record);
        self.is_record_waiting = !link.send(&self.record)?;
        Ok(true)
    }

    fn deliver(&mut self, event: Event<'_>, receive: &mut dyn FnMut(Event<'_>)) {
        match event {
            Event::Message(_) if self.failure.is_some() => {}
            Event::Message(record) if !self.incoming.open_message(record, &mut self.message) => {
                self.failure = Some(ALTERED_MESSAGE)
            }
            Event::Message(_) if self.message.is_empty() => self.failure = Some(PEER_ALERT),
            Event::Message(_) => receive(Event::Message(&self.message)),
            other => receive(other),
        }
    }

    /// Tells the peer why the connection ends, by an empty message.
    #[cold]
    fn alert(&mut self, link: &mut dyn Link, cause: &Error) {
        log::warn!("dropped {}: {}", link.peer(), cause.cause());
        // If this fails, the peer only misses the cause.
        let _ = self.send(link, &[]).and_then(|_| link.flush());
    }
}

impl Connection {
    /// The longest message.
    pub const MAX_MESSAGE: usize = link::MAX_MESSAGE - TAG_LEN;

    pub(super) fn new(
        link: Box<dyn Link>,
        session: Option<Box<CipherState>>,
        purpose: Vec<u8>,
        has_control: bool,
        early: Vec<Vec<u8>>,
    ) -> Self {
        Self { link, session, purpose, has_control, early, meter: Meter::default() }
    }

    pub(super) fn with_meter(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// What the caller said that it is for. It is empty for [`Network::connect`](crate::Network::connect).
    pub fn purpose(&self) -> &[u8] {
        &self.purpose
    }

    /// The other end, in words for messages.
    pub fn peer(&self) -> String {
        self.link.peer()
    }

    /// At a listener, whether the caller has proved the
    /// [control key](crate::NetworkBuilder::control_key). If there is none, every caller has control.
    pub fn has_control(&self) -> bool {
        self.has_control
    }

    /// Whether its messages and chunks are encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.session.is_some()
    }

    /// The link itself, for fetches of your own. `None` if that would bypass the encryption.
    pub fn plaintext_link(&mut self) -> Option<&mut dyn Link> {
        if self.is_encrypted() { None } else { Some(&mut *self.link) }
    }

    /// As [`Link::send`], for 1 to [`MAX_MESSAGE`](Self::MAX_MESSAGE) bytes.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<bool> {
        if !(1..=Self::MAX_MESSAGE).contains(&message.len()) {
            return Err(Error::new(ErrorKind::Limit, "a message must have from 1 to 16368 bytes"));
        }
        let is_sent = match &mut self.session {
            None => self.link.send(message),
            Some(session) => match &session.failure {
                None => session.send(&mut *self.link, message),
                Some(failure) => Err(failure.clone()),
            },
        }?;
        if is_sent {
            self.meter.add_sent(1, message.len() as u64);
        }
        Ok(is_sent)
    }

    /// As [`Link::flush`].
    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        self.link.flush()
    }

    /// As [`Link::poll`]. A message that fails authentication is not delivered, and ends the
    /// connection.
    #[inline]
    pub fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let Self { link, session, early, meter, .. } = self;
        let receive = &mut |event: Event<'_>| {
            if let Event::Message(message) = event {
                meter.add_received(1, message.len() as u64);
            }
            receive(event);
        };
        let Some(session) = session else { return poll_with_early(early, &mut **link, receive) };
        if let Some(failure) = &session.failure {
            return Err(failure.clone());
        }
        let polled =
            poll_with_early(early, &mut **link, &mut |event| session.deliver(event, receive));
        if let Some(failure) = session.failure.clone() {
            session.alert(&mut **link, &failure);
            return Err(failure);
        }
        let has_worked = polled?;
        if session.is_record_waiting && session.send_waiting(&mut **link)? {
            return link.flush().map(|()| true);
        }
        Ok(has_worked)
    }

    /// As [`Link::arm`].
    pub fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        let has_failed = self.session.as_ref().is_some_and(|session| session.failure.is_some());
        if self.early.is_empty() && !has_failed { self.link.arm() } else { None }
    }

    /// For registering and fetching. On an encrypted connection, only sealed bytes may be offered.
    pub(crate) fn link(&mut self) -> &mut dyn Link {
        &mut *self.link
    }

    /// Copies a chunk to where the peer can fetch it, encrypted unless this is plaintext.
    pub(crate) fn seal_chunk(&mut self, plain: &[u8], sealed: &mut [u8]) -> Option<Seal> {
        let Some(session) = &mut self.session else {
            sealed.copy_from_slice(plain);
            return None;
        };
        Some(session.outgoing.seal_chunk(plain, sealed))
    }

    /// Decrypts a chunk. A failure ends the connection.
    pub(crate) fn open_chunk(&mut self, seal: Seal, sealed: &[u8], plain: &mut [u8]) -> Result<()> {
        let session = self.session.as_mut().expect("only an encrypted connection takes a seal");
        if session.incoming.open_chunk(seal, sealed, plain) {
            return Ok(());
        }
        session.failure = Some(ALTERED_CHUNK);
        session.alert(&mut *self.link, &ALTERED_CHUNK);
        Err(ALTERED_CHUNK)
    }
}

#[inline]
fn poll_with_early(
    early: &mut Vec<Vec<u8>>,
    link: &mut dyn Link,
    receive: &mut dyn FnMut(Event<'_>),
) -> Result<bool> {
    if early.is_empty() {
        return link.poll(receive);
    }
    mem::take(early).iter().for_each(|message| receive(Event::Message(message)));
    Ok(true)
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.peer()).finish()
    }
}
