//! Messages and fetches on an RDM link that is still open.
#![allow(unsafe_code)]

use std::{
    mem,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use wd_core::{
    Error, Result,
    link::{Event, Fetch, Owner, Place},
};

use super::{mailbox::Mailbox, pacer::Pacer, side::Side};
use crate::{
    fetches::Fetches,
    link::{Carrier, cannot_wait},
    ofi::{CLOSED, Completion, Endpoint},
    regions::Regions,
    sockets,
};

/// Reading the side socket costs a system call, so a link that stays awake does it only this often.
const SIDE_INTERVAL: Duration = Duration::from_millis(1);
/// The provider may tell of a peer's leaving before its last batches arrive on the side socket.
const WAIT_FOR_LAST_BATCHES: Duration = Duration::from_millis(500);
/// Once the side socket has ended, this many empty polls show that nothing more has arrived.
const EMPTY_POLLS_AT_THE_END: u32 = 4;
const MAX_POLLS_AFTER_HANG_UP: usize = 256;

pub(crate) struct Session {
    endpoint: Endpoint,
    side: Side,
    mailbox: Mailbox,
    fetches: Fetches,
    regions: Regions,
    pacer: Pacer,
    completions: [Completion; 32],
    next_side_read: Instant,
    /// The first failure, and its time. It is reported after the messages that came before it.
    failure: Option<(Error, Instant)>,
    empty_polls: u32,
}

impl Session {
    /// `tokens` are ours and the peer's. Its descriptors are added to `waiter`.
    pub(super) fn new(
        endpoint: Endpoint,
        side: Side,
        tokens: (u64, u64),
        waiter: &Epoll,
    ) -> Result<Self> {
        let queues = endpoint.descriptors()?;
        // Over tcp, the endpoint has a listening socket.
        for socket in queues.iter().copied().flat_map(sockets::behind) {
            socket.close_on_exec();
            socket.limit_blocking_reads();
        }
        let pacer = Pacer::new(!queues.is_empty())?;
        for source in queues.into_iter().chain([side.as_fd(), pacer.as_fd()]) {
            waiter.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0)).map_err(cannot_wait)?;
        }
        Ok(Self {
            endpoint,
            side,
            mailbox: Mailbox::new(tokens),
            fetches: Fetches::new(),
            regions: Regions::default(),
            pacer,
            completions: [Completion::Sent { buffer: 0 }; 32],
            next_side_read: Instant::now(),
            failure: None,
            empty_polls: 0,
        })
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert_with(|| (error, Instant::now()));
    }

    /// Whether something of ours needs both ends to poll.
    fn is_waiting(&self) -> bool {
        self.fetches.is_reading()
            || self.fetches.can_resume()
            || self.mailbox.is_sending(&self.endpoint)
    }

    /// Starts what was waiting for room.
    fn resume(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let sent = self.mailbox.resume(&mut self.endpoint);
        if let Err(error) = sent.and_then(|()| self.fetches.resume(&mut self.endpoint)) {
            self.fail(error);
        } else if self.is_waiting() && self.pacer.take_nudge(Instant::now()) {
            self.side.nudge();
        }
    }

    /// Handles completions. A protocol violation by the peer is returned at once, and any other
    /// failure is stored in `failure`.
    fn reap(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let completions = match self.endpoint.reap(&mut self.completions) {
            Ok(completions) => completions,
            Err(error) => {
                self.fail(error);
                return Ok(true);
            }
        };
        for &completion in completions {
            match completion {
                Completion::Sent { buffer } => {
                    self.mailbox.number_in(buffer).inspect(|&number| self.regions.release(number));
                }
                Completion::Received { buffer, len } => {
                    self.mailbox.take(&mut self.endpoint, (buffer, len), receive)?;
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

    /// Returns whether there was more than a nudge.
    fn read_side(&mut self, now: Instant, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        if self.side.has_ended || now < self.next_side_read {
            return Ok(false);
        }
        let mut has_batches = false;
        let has_read = self.side.read(|batch| {
            has_batches = true;
            self.mailbox.deliver(batch, receive)
        })?;
        if has_read {
            self.pacer.note_traffic(now);
        } else {
            self.next_side_read = now + SIDE_INTERVAL;
        }
        if self.side.has_ended {
            // This explains whatever the provider has reported.
            self.failure = Some((CLOSED, now));
        } else if let Some((_, time)) = self.failure.as_mut().filter(|_| has_batches) {
            *time = now;
        }
        Ok(has_batches)
    }
}

impl Carrier for Session {
    fn send(&mut self, message: &[u8]) -> bool {
        self.mailbox.push(message) || {
            self.flush();
            self.mailbox.push(message)
        }
    }

    fn flush(&mut self) {
        self.mailbox.flush();
        self.resume();
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        let now = Instant::now();
        let has_worked = self.reap(receive)? | self.read_side(now, receive)?;
        if has_worked {
            self.pacer.note_traffic(now);
        }
        let queued_len = self.mailbox.queued_len();
        self.resume();
        let Some((failure, time)) = &self.failure else {
            // A batch that has left makes room for a `send` that was refused.
            return Ok(has_worked || queued_len != self.mailbox.queued_len());
        };
        self.empty_polls += u32::from(self.side.has_ended && !has_worked);
        // A last batch that is still being read keeps `next_side_read` in the past.
        let is_side_quiet = self.side.has_ended || now < self.next_side_read;
        if self.empty_polls >= EMPTY_POLLS_AT_THE_END
            || (is_side_quiet && now >= *time + WAIT_FOR_LAST_BATCHES)
        {
            return Err(failure.clone());
        }
        Ok(has_worked)
    }

    fn may_sleep(&mut self) -> bool {
        // The side socket may be what ends the sleep.
        self.next_side_read = Instant::now();
        !self.side.has_ended
            && self.endpoint.may_sleep()
            && self.pacer.arm(self.failure.is_some() || self.is_waiting())
    }

    unsafe fn offer(&mut self, bytes: *const [u8], owner: Owner) -> Option<Place> {
        // SAFETY: the caller's promise.
        unsafe { self.regions.add(&mut self.endpoint, bytes, owner) }
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.regions.remove(place.key, || self.mailbox.fence())
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> bool {
        // SAFETY: the caller's promise.
        let is_taken = unsafe { self.fetches.push(fetch) };
        self.pacer.note_traffic(Instant::now());
        self.resume();
        is_taken
    }

    fn close(self) -> bool {
        let Self { mut endpoint, side, mailbox, fetches, regions, .. } = self;
        // Closing the endpoint discards its sends, so the side socket takes them over.
        side.close(mailbox.unacknowledged(&endpoint));
        if endpoint.attrs.cannot_close_in_a_read && fetches.is_reading() && !hang_up(&mut endpoint)
        {
            mem::forget((endpoint, fetches, regions));
            return false;
        }
        regions.close_with(endpoint, fetches)
    }
}

/// Ends the connections under an endpoint that runs on tcp, and polls until the provider has failed
/// their reads and let go of them. Returns whether it is known to have.
fn hang_up(endpoint: &mut Endpoint) -> bool {
    for _ in 0..MAX_POLLS_AFTER_HANG_UP {
        let queues = endpoint.descriptors().unwrap_or_default();
        let sockets: Vec<_> = queues.into_iter().flat_map(sockets::behind).collect();
        let connected = sockets.iter().filter(|socket| !socket.is_listening());
        if connected.inspect(|socket| socket.hang_up()).count() == 0 {
            // Without `/proc`, not even the listening socket is found.
            return !sockets.is_empty();
        }
        let _ = endpoint.reap(&mut [Completion::Sent { buffer: 0 }; 32]);
    }
    false
}
