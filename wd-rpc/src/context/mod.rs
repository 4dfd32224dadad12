//! A context: connections, the calls on them, and the threads that drive them.
//!
//! All of it is one `State` behind a lock. No user code runs with the lock held.

mod calling;
mod connecting;
mod conns;
mod driving;
mod routes;
mod running;
mod serving;
mod state;

use std::{
    fmt,
    os::fd::BorrowedFd,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::Result;

pub(crate) use self::{
    calling::{OutgoingCall, Waiter},
    driving::Shared,
    serving::refuse,
};
use crate::{
    CallId, Endpoint, Message, Procedure, Request,
    handlers::VERSIONS,
    node::{NodeOwner, NodeShared},
};

/// Makes calls, and serves those that are addressed to its tag. Clones share it, and any number of
/// threads may use it; one context per busy thread is fastest.
///
/// It does its work only while a thread *drives* it: in [`poll`](Self::poll), in a blocking call, or in
/// [the background](Self::run_in_background). Handlers run on that thread.
#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    _owner: Option<Arc<NodeOwner>>,
}

impl Context {
    pub(crate) fn new(shared: Arc<Shared>, owner: Option<Arc<NodeOwner>>) -> Self {
        Self { shared, _owner: owner }
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    #[inline]
    pub(crate) fn common(&self) -> &NodeShared {
        &self.shared.common
    }

    /// Its number within its node.
    pub fn tag(&self) -> u8 {
        self.shared.tag
    }

    /// Calls `procedure` and waits for its output.
    pub fn call<I: Message, O: Message>(
        &self,
        endpoint: &Endpoint,
        procedure: Procedure<I, O>,
        input: &I,
    ) -> Result<O> {
        self.request(endpoint, procedure, input).call()
    }

    /// Prepares a call, to give it a timeout or to make it without waiting.
    #[inline]
    pub fn request<'a, I: Message, O: Message>(
        &'a self,
        endpoint: &'a Endpoint,
        procedure: Procedure<I, O>,
        input: &I,
    ) -> Request<'a, O> {
        Request::new(self, endpoint, procedure, input)
    }

    /// The versions of the protocol `base` that `endpoint` serves, in rising order.
    pub fn versions(&self, endpoint: &Endpoint, base: u8) -> Result<Vec<u8>> {
        self.call(endpoint, VERSIONS, &base)
    }

    /// Runs the handlers and callbacks that are due, and returns their number. If there is none, it
    /// waits for one for up to `timeout`. A callback's panic passes through, and loses no other.
    pub fn poll(&self, timeout: Duration) -> usize {
        self.shared.poll(Instant::now().checked_add(timeout))
    }

    /// Polls until its own calls are over and those that it has accepted are answered. Returns whether
    /// that was within `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        self.shared.flush(Instant::now().checked_add(timeout))
    }

    /// Starts a thread that drives it until the node shuts down, if there is none yet. That thread runs
    /// handlers and wakes futures. It leaves the callbacks of [`Request::submit`] to `poll`.
    pub fn run_in_background(&self) -> Result<()> {
        self.shared.run_in_background()
    }

    /// For your own event loop, where no other thread drives it: a descriptor that turns readable when
    /// a poll has work, or `None` if it has some now. Ask before each sleep. Timeouts are noticed only by
    /// a poll, so sleep for a bounded time.
    pub fn arm(&self) -> Option<BorrowedFd<'_>> {
        self.shared.arm()
    }

    /// Fails a call as [`Cancelled`](wd_core::ErrorKind::Cancelled), and returns whether it was unfinished.
    /// If it has been sent, its handler may still run.
    pub fn cancel(&self, id: CallId) -> bool {
        self.shared.with(|state| state.cancel(id))
    }

    /// Aborts every unfinished call to `endpoint`, and returns their number.
    pub fn cancel_all(&self, endpoint: &Endpoint) -> usize {
        self.shared.with(|state| state.cancel_all(endpoint))
    }

    /// Closes the connection to `endpoint`, whose calls fail as
    /// [`Unreachable`](wd_core::ErrorKind::Unreachable). The next call makes a new one.
    pub fn disconnect(&self, endpoint: &Endpoint) {
        self.shared.with(|state| state.disconnect(endpoint));
    }

    pub(crate) fn count_clients(&self) -> usize {
        self.shared.with(|state| state.count_clients())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.common().uri).field(&self.tag()).finish()
    }
}
