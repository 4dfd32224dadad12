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

use super::{Connection, Network, handshake::Caller, sleep};
use crate::Peer;

/// One more caller pushes out the one that has been silent for longest.
const MOST_CALLERS: usize = 64;

/// An address at which peers can connect. They are answered only while a thread is accepting.
///
/// A caller that is silent, or lacks the key, is logged and dropped, and delays no other.
pub struct Listener {
    network: Network,
    acceptor: Box<dyn Acceptor>,
    callers: VecDeque<Caller>,
    interruption: Option<Arc<Signal>>,
}

impl Listener {
    pub(super) fn new(network: Network, acceptor: Box<dyn Acceptor>) -> Self {
        Self { network, acceptor, callers: VecDeque::new(), interruption: None }
    }

    /// Its address, with the real port if it was asked for port 0.
    pub fn uri(&self) -> Uri {
        self.acceptor.uri()
    }

    /// A waker with which another thread makes the present or next
    /// [`accept_connection`](Self::accept_connection) return `None`.
    pub fn interrupter(&mut self) -> Result<Waker> {
        let new = Arc::new(Signal::open()?);
        Ok(self.interruption.get_or_insert(new).clone().into())
    }

    /// Waits for the next peer that comes by [`Network::connect`].
    pub fn accept(&mut self) -> Result<Peer> {
        loop {
            match self.accept_connection(Duration::MAX)? {
                Some(connection) if connection.purpose().is_empty() => {
                    return self.network.peer(connection);
                }
                Some(other) => {
                    log::warn!("dropped {}, which did not come for transfers", other.peer())
                }
                None => {}
            }
        }
    }

    /// Waits up to `timeout` for the next connection, of any purpose.
    pub fn accept_connection(&mut self, timeout: Duration) -> Result<Option<Connection>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            let (mut worked, now) = (false, Instant::now());
            // The time between two calls is not the callers' fault, so they get a look first.
            self.callers.retain_mut(|caller| {
                if caller.is_welcome() {
                    return true;
                }
                let cause = match caller.advance(self.network.credentials()) {
                    Ok(has_worked) if caller.is_welcome() || now < caller.deadline => {
                        worked |= has_worked;
                        return true;
                    }
                    Ok(_) => "it did not finish its handshake in time".into(),
                    Err(error) => error.cause().to_string(),
                };
                log_refusal(caller, &cause);
                false
            });
            if let Some(index) = self.callers.iter().position(Caller::is_welcome) {
                return Ok(self.callers.remove(index).and_then(Caller::into_connection));
            }
            if let Some(link) = self.acceptor.accept()? {
                if self.callers.len() == MOST_CALLERS
                    && let Some(oldest) = self.callers.pop_front()
                {
                    log_refusal(&oldest, "too many callers are in their handshake");
                }
                self.callers.push_back(Caller::new(link));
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
        let until =
            deadline.into_iter().chain(self.callers.iter().map(|caller| caller.deadline)).min();
        let raw = |fd: Option<BorrowedFd<'_>>| fd.map(|fd| fd.as_raw_fd());
        let callers = self.callers.iter_mut().map(|caller| raw(caller.link.arm()));
        let interruption = self.interruption.iter().map(|signal| raw(signal.arm()));
        sleep(callers.chain([raw(self.acceptor.arm())]).chain(interruption), until);
    }
}

fn log_refusal(caller: &Caller, cause: &str) {
    if !caller.is_refused() {
        log::warn!("refused {}: {cause}", caller.link.peer());
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.uri())
    }
}
