//! Accepting peers.

use std::{
    collections::VecDeque,
    fmt,
    os::fd::{AsRawFd, BorrowedFd},
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use wd_core::{
    Result,
    link::{Acceptor, Uri},
    wait::Signal,
};

use super::{Connection, Network, handshake::PendingHandshake, sleep};
use crate::Peer;

/// The most handshakes in progress. One more evicts the oldest.
const MAX_HANDSHAKES: usize = 64;

/// An address at which peers can connect. They are answered only while a thread is accepting.
///
/// A caller that is silent, or lacks the key, is logged and dropped, and delays no other.
pub struct Listener {
    network: Network,
    acceptor: Box<dyn Acceptor>,
    handshakes: VecDeque<PendingHandshake>,
    interruption: Option<Arc<Signal>>,
}

impl Listener {
    pub(super) fn new(network: Network, acceptor: Box<dyn Acceptor>) -> Self {
        Self { network, acceptor, handshakes: VecDeque::new(), interruption: None }
    }

    /// Its address, with the real port if it was asked for port 0.
    pub fn uri(&self) -> Uri {
        self.acceptor.uri()
    }

    /// A waker with which another thread makes the present or next
    /// [`accept_timeout`](Self::accept_timeout) or [`accept_connection`](Self::accept_connection) return `None`.
    pub fn interrupter(&mut self) -> Result<Waker> {
        let new = Arc::new(Signal::open()?);
        Ok(self.interruption.get_or_insert(new).clone().into())
    }

    /// Waits for the next peer that comes by [`Network::connect`].
    pub fn accept(&mut self) -> Result<Peer> {
        loop {
            if let Some(peer) = self.accept_timeout(Duration::MAX)? {
                return Ok(peer);
            }
        }
    }

    /// Like [`accept`](Self::accept), for at most `timeout`.
    pub fn accept_timeout(&mut self, timeout: Duration) -> Result<Option<Peer>> {
        let began = Instant::now();
        while let Some(next) = self.accept_connection(timeout.saturating_sub(began.elapsed()))? {
            if next.purpose().is_empty() {
                return self.network.peer(next).map(Some);
            }
            log::warn!("dropped {}, which did not come for transfers", next.peer());
        }
        Ok(None)
    }

    /// Waits up to `timeout` for the next connection, of any purpose.
    pub fn accept_connection(&mut self, timeout: Duration) -> Result<Option<Connection>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            let (mut worked, now) = (false, Instant::now());
            // Poll each handshake before checking its deadline, so that the time between two calls
            // of this function does not count against it.
            self.handshakes.retain_mut(|handshake| {
                if handshake.is_established() {
                    return true;
                }
                let cause = match handshake.advance(self.network.credentials()) {
                    Ok(has_worked) if handshake.is_established() || now < handshake.deadline => {
                        worked |= has_worked;
                        return true;
                    }
                    Ok(_) => "it did not finish its handshake in time".into(),
                    Err(error) => error.cause().to_string(),
                };
                note_refusal(&self.network, handshake, &cause);
                false
            });
            if let Some(index) = self.handshakes.iter().position(PendingHandshake::is_established) {
                return Ok(self
                    .handshakes
                    .remove(index)
                    .and_then(PendingHandshake::into_connection)
                    .map(|connection| connection.with_meter(self.network.meters().open())));
            }
            if let Some(link) = self.acceptor.accept()? {
                if self.handshakes.len() == MAX_HANDSHAKES
                    && let Some(oldest) = self.handshakes.pop_front()
                {
                    note_refusal(&self.network, &oldest, "too many callers are in their handshake");
                }
                self.handshakes.push_back(PendingHandshake::new(link));
                worked = true;
            }
            let is_interrupted = self.interruption.as_ref().is_some_and(|signal| signal.take());
            if is_interrupted || deadline.is_some_and(|deadline| now >= deadline) {
                return Ok(None);
            }
            if !worked {
                self.sleep(deadline);
            }
        }
    }

    fn sleep(&mut self, deadline: Option<Instant>) {
        let until = deadline
            .into_iter()
            .chain(self.handshakes.iter().map(|handshake| handshake.deadline))
            .min();
        let raw = |fd: Option<BorrowedFd<'_>>| fd.map(|fd| fd.as_raw_fd());
        let handshakes = self.handshakes.iter_mut().map(|handshake| raw(handshake.link.arm()));
        let interruption = self.interruption.iter().map(|signal| raw(signal.arm()));
        sleep(handshakes.chain([raw(self.acceptor.arm())]).chain(interruption), until);
    }
}

fn note_refusal(network: &Network, handshake: &PendingHandshake, cause: &str) {
    network.meters().note_failed_handshake();
    if !handshake.is_refused() {
        log::warn!("refused {}: {cause}", handshake.link.peer());
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.uri())
    }
}
