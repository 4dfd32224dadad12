//! One end of a link: polling, sleeping and waking, and how it ends.
//!
//! Before it sleeps, an end sets its `Armed` word, fences, and checks for work. Its peer publishes
//! work, fences, and reads that word. So at least one of them sees the other's write, and no
//! wake-up is lost.
#![allow(unsafe_code)]

use std::{
    mem,
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{
            Ordering::{Relaxed, Release, SeqCst},
            fence,
        },
    },
    time::Duration,
};

use nix::{errno::Errno, time::ClockId, unistd::geteuid};
use wd_core::{
    Error, ErrorKind, ForkCheck, Result,
    link::{Access, Event, Fetch, Link, MAX_MESSAGE, Memory, Place, View},
};

use crate::{
    fetches::Fetches,
    offers::Offers,
    packet::{Packet, VERSION},
    ring::{Reader, Writer},
    shared::{SharedRings, Word},
    socket::{Received, Socket},
    system, unavailable, violation,
};

/// The bits of `Word::Armed`.
const WANTS_MESSAGES: u64 = 1;
const WANTS_ROOM: u64 = 2;

/// The most messages, and the most packets, that one poll takes.
const MAX_PER_POLL: usize = 64;
/// How often an idle end that polls without sleeping checks that its peer is alive.
const LIVENESS_PERIOD: Duration = Duration::from_millis(10);

const PEER_CLOSED: Error = Error::new(ErrorKind::Unavailable, "the peer closed the link");
const PEER_DIED: Error =
    Error::new(ErrorKind::Unavailable, "the peer went away without closing the link");

pub struct ShmLink {
    socket: Socket,
    shared: SharedRings,
    peer: String,
    /// Detects a forked child, which must not close its parent's link.
    fork: ForkCheck,
    writer: Writer,
    reader: Reader,
    offers: Offers,
    fetches: Fetches,
    is_unflushed: bool,
    /// The length of a message that did not fit in the ring. It is kept until `arm` has reported
    /// that there is room.
    blocked_len: Option<usize>,
    is_armed: bool,
    is_on_probation: bool,
    next_liveness_check: Duration,
    /// The socket has ended. That is reported after the last message.
    has_hung_up: bool,
    broken: Option<Error>,
}

impl ShmLink {
    pub fn new(socket: Socket, shared: SharedRings, peer: String) -> Self {
        Self {
            socket,
            shared,
            peer,
            fork: ForkCheck::new(),
            writer: Writer::new(),
            reader: Reader::new(),
            offers: Offers::default(),
            fetches: Fetches::default(),
            is_unflushed: false,
            blocked_len: None,
            is_armed: false,
            is_on_probation: false,
            next_liveness_check: Duration::ZERO,
            has_hung_up: false,
            broken: None,
        }
    }

    /// Runs `action` unless the link is broken. Its error breaks the link.
    #[inline]
    fn unless_broken<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        action(self).inspect_err(|error| {
            self.broken = Some(error.clone());
            self.quiesce();
        })
    }

    /// Wakes the peer if it sleeps for `reason`.
    fn wake(&self, reason: u64) -> Result<()> {
        fence(SeqCst);
        let armed = self.shared.theirs().word(Word::Armed);
        if armed.load(Relaxed) & reason == 0 || armed.swap(0, Relaxed) == 0 {
            return Ok(());
        }
        match self.socket.send(Packet::Wake, None) {
            // A full socket is readable already, and a poll reports a closed one.
            Ok(()) | Err(Errno::EAGAIN | Errno::EPIPE | Errno::ECONNRESET) => Ok(()),
            Err(errno) => Err(system("cannot wake the peer", errno)),
        }
    }

    /// Wakes the peer for unflushed messages, and sends the queued region updates. Returns whether
    /// any update was sent.
    fn flush_queued(&mut self) -> Result<bool> {
        if mem::take(&mut self.is_unflushed) {
            self.wake(WANTS_MESSAGES)?;
        }
        Ok(self.offers.has_backlog() && self.offers.send(&self.socket)?)
    }

    fn read_ring(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let mut count = 0;
        while count < MAX_PER_POLL
            && let Some(message) = self.reader.pop(&self.shared)?
        {
            count += 1;
            receive(Event::Message(message));
        }
        if self.reader.publish(&self.shared) {
            self.wake(WANTS_ROOM)?;
        }
        Ok(count > 0)
    }

    /// Handles the packets on the socket. Returns whether there was anything but wake-ups.
    fn read_socket(&mut self) -> Result<bool> {
        let (mut has_read, mut has_worked) = (false, false);
        for _ in 0..MAX_PER_POLL {
            let (packet, file) = match self.socket.receive()? {
                Received::Packet(packet, file) => (packet, file),
                Received::Nothing => break,
                Received::End => {
                    self.has_hung_up = true;
                    return Ok(true);
                }
            };
            match (packet, file) {
                (Packet::Wake, None) => {}
                (Packet::Offer { key }, Some(file)) if !self.is_on_probation => {
                    self.fetches.map(key, &file)?
                }
                (Packet::Withdraw { key }, None) => self.fetches.unmap(key)?,
                (Packet::WrongUser { user }, None) => {
                    return Err(unavailable(format!("the listener admits only user {user}")));
                }
                (Packet::WrongVersion { version }, None) => {
                    let cause = format!("the listener speaks version {version}, not {VERSION}");
                    return Err(Error::with_message(ErrorKind::Unsupported, cause));
                }
                _ => return Err(violation("the peer sent a packet that is out of place")),
            }
            has_read = true;
            has_worked |= packet != Packet::Wake;
        }
        if has_read && self.fetches.has_unread_updates(&self.shared) {
            self.wake(WANTS_ROOM)?;
        }
        Ok(has_worked)
    }

    fn is_liveness_check_due(&mut self) -> bool {
        // The coarse clock costs a few nanoseconds, and no system call.
        let now = ClockId::CLOCK_MONOTONIC_COARSE.now().map_or(Duration::MAX, Duration::from);
        let is_due = now >= self.next_liveness_check;
        if is_due {
            self.next_liveness_check = now.saturating_add(LIVENESS_PERIOD);
        }
        is_due
    }

    fn poll_once(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        // Read the flag before the ring, so that an empty ring then proves that no message is left.
        let is_closed = self.shared.theirs().is_closed();
        if is_closed || self.has_hung_up {
            if self.read_ring(receive)? {
                return Ok(true);
            }
            return Err(if is_closed { PEER_CLOSED } else { PEER_DIED });
        }
        let was_armed = mem::take(&mut self.is_armed);
        if was_armed {
            self.shared.ours().word(Word::Armed).store(0, Relaxed);
        }
        let mut has_worked = self.flush_queued()? | self.read_ring(receive)?;
        if was_armed
            || self.fetches.has_unread_updates(&self.shared)
            || (!has_worked && self.is_liveness_check_due())
        {
            has_worked |= self.read_socket()?;
        }
        if self.fetches.is_ready() && !self.has_hung_up {
            self.fetches.advance(&self.shared, receive)?;
            has_worked = true;
        }
        Ok(has_worked)
    }

    /// Asks the peer for a wake-up, and returns whether it is safe to sleep.
    fn prepare_to_sleep(&mut self) -> Result<bool> {
        let wants_room = self.blocked_len.is_some() || self.offers.has_backlog();
        let reasons = WANTS_MESSAGES | if wants_room { WANTS_ROOM } else { 0 };
        self.shared.ours().word(Word::Armed).store(reasons, Relaxed);
        self.is_armed = true;
        fence(SeqCst);
        if let Some(len) = self.blocked_len
            && self.writer.has_room(&self.shared, len)?
        {
            self.blocked_len = None;
            return Ok(false);
        }
        let has_work = self.flush_queued()?
            || self.offers.must_retry
            || self.fetches.is_ready()
            || self.reader.peek(&self.shared)?.is_some()
            || self.has_hung_up
            || self.shared.theirs().is_closed();
        Ok(!has_work)
    }
}

// SAFETY: only `Fetches::advance` writes the caller's memory, inside `poll`. It forgets a fetch
// before reporting it, and `quiesce` drops the rest. A view lies in a sealed mapping, which it keeps.
unsafe impl Link for ShmLink {
    fn peer(&self) -> String {
        self.peer.clone()
    }

    fn is_same_user(&self) -> bool {
        self.socket.peer().is_ok_and(|peer| peer.uid() == geteuid().as_raw())
    }

    fn set_on_probation(&mut self, is_on_probation: bool) {
        self.is_on_probation = is_on_probation;
    }

    fn send(&mut self, message: &[u8]) -> Result<bool> {
        self.unless_broken(|link| {
            if !(1..=MAX_MESSAGE).contains(&message.len()) {
                let cause = "a message takes 1 byte to 16 KiB";
                return Err(Error::new(ErrorKind::InvalidSetting, cause));
            }
            let is_sent = link.writer.push(&link.shared, message)?;
            if is_sent {
                link.is_unflushed = true;
            } else {
                link.blocked_len = Some(message.len());
            }
            Ok(is_sent)
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.unless_broken(|link| link.flush_queued().map(drop))
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        self.unless_broken(|link| link.poll_once(receive))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        // The next poll reports any error.
        self.unless_broken(Self::prepare_to_sleep).unwrap_or(false).then(|| self.socket.as_fd())
    }

    fn register(&mut self, memory: &Arc<Memory>, access: Access) -> Result<Option<Place>> {
        self.unless_broken(|link| {
            let place = link.offers.add(&link.shared, memory, access);
            link.offers.send(&link.socket).map(|_| place)
        })
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.unless_broken(|link| {
            link.offers.remove(&link.shared, place.key)?;
            link.offers.send(&link.socket).map(drop)
        })
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> Result<bool> {
        // SAFETY: our caller's promise lasts until `quiesce`, which drops `fetches`.
        self.unless_broken(|link| unsafe { link.fetches.push(&link.shared, fetch) })
    }

    fn view(&mut self, from: Place, len: usize) -> Result<Option<View>> {
        self.unless_broken(|link| {
            if link.fetches.has_unread_updates(&link.shared) && !link.has_hung_up {
                link.read_socket()?;
            }
            let is_current = !link.fetches.has_unread_updates(&link.shared);
            Ok(link.fetches.view(from, len).filter(|_| is_current))
        })
    }

    fn confirm_views(&mut self) -> bool {
        // A peer that has quiesced may be reusing its memory. If we read any such byte, we see the flag too.
        fence(SeqCst);
        self.broken.is_none() && !self.shared.theirs().is_closed()
    }

    fn quiesce(&mut self) -> bool {
        self.broken.get_or_insert(Error::new(ErrorKind::Unavailable, "the link is closed"));
        self.fetches = Fetches::default();
        // A forked child must not close its parent's link, so it cannot promise that the peer has
        // stopped reading.
        let is_owner = !self.fork.is_forked_child();
        if is_owner {
            self.shared.ours().word(Word::Closed).store(1, Release);
            // The flag is visible before whatever our caller writes next.
            fence(SeqCst);
            self.socket.shut_down();
        }
        self.offers = Offers::default();
        is_owner
    }
}

impl Drop for ShmLink {
    fn drop(&mut self) {
        self.quiesce();
    }
}
