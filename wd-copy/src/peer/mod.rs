//! Transfers with one peer.
//!
//! Their whole state is in one [`State`] behind a lock. The user's calls start work in it, and the
//! peer's thread continues that work. No user code runs with the lock held.

mod codecs;
mod event_loop;
mod incoming;
mod matching;
mod outgoing;
mod progress;
mod queued_link;
mod receive_memory;
mod registry;
mod staging;
mod state;

use std::{
    fmt,
    ops::{Bound, RangeBounds, RangeFrom},
    sync::Arc,
    thread::{self, JoinHandle},
};

use wd_core::{Error, ErrorKind, ForkCheck, Result};

pub(crate) use self::{codecs::Codecs, progress::Progress};
use self::{event_loop::Shared, state::State};
use crate::{Connection, Destination, Feed, Network, Source, Transfer, source::Segment};

/// Another process, to which this one is connected. Clones share the connection.
///
/// It has a thread of its own, so a slow or dead peer delays no other. The connection closes when the
/// last clone and the last transfer are gone. A forked child cannot use it.
#[derive(Clone)]
pub struct Peer(Arc<PeerHandle>);

struct PeerHandle {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    fork: ForkCheck,
}

/// A source that the peer may pull from, until this is dropped. Pulls that have begun go on.
#[derive(Debug)]
#[must_use = "dropping it withdraws the source"]
pub struct Exposure {
    peer: Peer,
    key: u64,
}

impl Peer {
    pub(crate) fn start(network: Network, connection: Connection) -> Result<Self> {
        let shared = Shared::new(network, connection)?;
        let for_thread = shared.clone();
        let thread = thread::Builder::new()
            .name("wd-peer".into())
            .spawn(move || for_thread.run_event_loop());
        let thread = thread
            .map_err(|error| Error::from_io(ErrorKind::Io, "cannot start a thread", error))?;
        Ok(Self(Arc::new(PeerHandle { shared, thread: Some(thread), fork: ForkCheck::new() })))
    }

    /// Sends to the peer's receive with the same `key`, which may be posted before or after. Those
    /// with equal keys are matched in order. The first chunk starts before this returns.
    ///
    /// At most 4096 sends to one peer may be unfinished; one more fails with
    /// [`Limit`](ErrorKind::Limit).
    pub fn send(&self, key: u64, source: impl Into<Source>) -> Transfer {
        let source = source.into();
        let total = Some(source.len());
        self.begin(None, |state, progress| state.send(progress, key, source, total, false))
    }

    /// Like [`send`](Self::send), for bytes that are not all there yet: `start`'s segments, and then
    /// what the feed is given. `total` is their length, if it is known.
    pub fn feed(&self, key: u64, start: Source, total: Option<u64>) -> Feed {
        let pushed = start.len();
        let transfer =
            self.begin(None, |state, progress| state.send(progress, key, start, total, true));
        Feed::new(transfer, self.0.shared.network.chunk_size(), pushed)
    }

    /// Receives the peer's send with the same `key`.
    pub fn receive(&self, key: u64, destination: impl Into<Destination>) -> Transfer {
        let mut destination = destination.into();
        self.begin(destination.callback.take(), |state, progress| {
            state.receive(progress, key, None, destination)
        })
    }

    /// From now on, a send with one of `keys` fails as [`Cancelled`](ErrorKind::Cancelled) if no
    /// receive waits for it. That suits keys which the peer learns only after they are posted.
    pub fn refuse_unexpected(&self, keys: RangeFrom<u64>) {
        self.0.shared.with(|state| state.refuse_unexpected(keys));
    }

    /// Lets the peer pull from `source` under `key`, any number of times.
    ///
    /// # Errors
    /// Another source is exposed under that key.
    pub fn expose(&self, key: u64, source: impl Into<Source>) -> Result<Exposure> {
        let source = source.into();
        self.0.shared.with(|state| state.expose(key, source))?;
        Ok(Exposure { peer: self.clone(), key })
    }

    /// Fetches `range` of what the peer has exposed under `key`. It fails if there is no such source.
    pub fn pull(
        &self,
        key: u64,
        range: impl RangeBounds<u64>,
        destination: impl Into<Destination>,
    ) -> Transfer {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => Some(last.saturating_add(1)),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        let mut destination = destination.into();
        self.begin(destination.callback.take(), |state, progress| {
            state.receive(progress, key, Some((start, end)), destination);
        })
    }

    /// The other end, in words for messages.
    pub fn name(&self) -> &str {
        &self.0.shared.name
    }

    /// Whether a clone, a transfer or an exposure holds the connection too.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Why the connection has ended, if it has.
    pub fn failure(&self) -> Option<Error> {
        self.0.shared.failure()
    }

    /// Waits until the connection has ended, and says why it did.
    pub fn wait_for_end(&self) -> Error {
        self.0.shared.wait_for_end()
    }

    /// Ends the connection at once. Unfinished transfers fail.
    pub fn close(&self) {
        self.0.shared.with(|state| {
            state.disconnect(&Error::new(ErrorKind::Cancelled, "the connection was closed"))
        });
    }

    fn begin(
        &self,
        callback: Option<crate::destination::Callback>,
        start: impl FnOnce(&mut State, Arc<Progress>),
    ) -> Transfer {
        let shared = &self.0.shared;
        let progress = shared.with(|state| {
            let progress = Progress::new(state.next_id(), shared, callback);
            start(state, progress.clone());
            progress
        });
        Transfer { peer: self.clone(), progress, is_cancelled: false.into() }
    }

    pub(crate) fn fail(&self, id: u64, error: Error) {
        if self.0.is_in_own_process() {
            self.0.shared.with(|state| state.fail(id, error));
        }
    }

    pub(crate) fn extend_feed(&self, id: u64, segment: Segment) -> Result<()> {
        self.0.shared.with(|state| state.feed(id, Some(segment)))
    }

    pub(crate) fn end_feed(&self, id: u64) {
        // The transfer reports any failure.
        let _ = self.0.shared.with(|state| state.feed(id, None));
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        if self.peer.0.is_in_own_process() {
            self.peer.0.shared.with(|state| state.withdraw(self.key));
        }
    }
}

impl PeerHandle {
    /// False in a forked child, which may drop its copy but must not use the connection.
    fn is_in_own_process(&self) -> bool {
        !self.fork.is_forked_child()
    }
}

impl Drop for PeerHandle {
    /// Sends `Bye` and joins the thread, so that every queued message has been sent if the program
    /// now exits.
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if !self.is_in_own_process() {
            return std::mem::forget(thread);
        }
        self.shared.with(State::begin_close);
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peer").field(&self.name()).finish()
    }
}
