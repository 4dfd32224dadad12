//! Transfers with one peer.
//!
//! Their whole state is in one [`State`] behind a lock. The user's calls start work in it, and the
//! thread that serves the peer continues that work. No user code runs with the lock held.

mod batch;
mod exposed;
mod exposure;
mod fetch_queue;
mod incoming;
mod incoming_chunk;
mod link_threads;
mod matching;
mod outgoing;
mod outgoing_chunk;
mod progress;
mod queued_link;
mod receive_memory;
mod registry;
mod sessions;
mod shared;
mod span_list;
mod staging;
mod state;

use std::{
    fmt,
    ops::{Bound, Range, RangeBounds, RangeFrom},
    sync::Arc,
    time::Duration,
};

use wd_core::{Error, ErrorKind, ForkCheck, Result};

pub use self::exposure::Exposure;
pub(crate) use self::{link_threads::LinkThreads, progress::Progress, sessions::Sessions};
use self::{link_threads::is_link_thread, shared::Shared, state::State};
use crate::{
    Connection, Destination, Feed, Network, Source, Transfer,
    source::Segment,
    wire::{Extent, MAX_RANGES},
};

/// Another process, to which this one is connected. Clones share the connection.
///
/// A network's peers share [a few threads](crate::NetworkBuilder::link_threads), which never wait for any
/// of them. The connection closes when the
/// last clone and the last transfer are gone. A forked child cannot use it.
#[derive(Clone)]
pub struct Peer(Arc<PeerHandle>);

struct PeerHandle {
    shared: Arc<Shared>,
    fork: ForkCheck,
}

impl Peer {
    pub(crate) fn start(network: Network, connection: Connection) -> Result<Self> {
        let movers = network.sessions().movers()?;
        let shared = network
            .link_threads()
            .serve(|seat| Shared::new(network.clone(), connection, movers, seat))?;
        Ok(Self(Arc::new(PeerHandle { shared, fork: ForkCheck::new() })))
    }

    /// Sends to the peer's receive with the same `key`, which may be posted before or after. Those
    /// with equal keys are matched in order. The first chunk is begun before this returns.
    ///
    /// At most 4096 sends to one peer may be unfinished; one more fails with
    /// [`Limit`](ErrorKind::Limit).
    pub fn send(&self, key: u64, source: impl Into<Source>) -> Transfer {
        let source = source.into();
        let total = Some(source.len());
        self.begin(None, false, |state, progress| state.send(progress, key, source, total, false))
    }

    /// Like [`send`](Self::send), for bytes that are not all there yet: `start`'s segments, and then
    /// what the feed is given. `total` is their length, if it is known.
    pub fn feed(&self, key: u64, start: Source, total: Option<u64>) -> Feed {
        let pushed = start.len();
        let transfer = self
            .begin(None, false, |state, progress| state.send(progress, key, start, total, true));
        Feed::new(transfer, self.0.shared.network.chunk_size(), pushed)
    }

    /// Receives the peer's send with the same `key`.
    pub fn receive(&self, key: u64, destination: impl Into<Destination>) -> Transfer {
        self.post(key, None, destination.into())
    }

    /// From now on, a send with one of `keys` fails as [`Cancelled`](ErrorKind::Cancelled) if no
    /// receive waits for it. That suits keys which the peer learns only after they are posted.
    pub fn refuse_unexpected(&self, keys: RangeFrom<u64>) {
        self.0.shared.with(|state| state.refuse_unexpected(keys));
    }

    /// From now on, the peer's sends and pulls with one of `keys` fail as
    /// [`Unavailable`](ErrorKind::Unavailable), since those were used on an earlier connection.
    #[doc(hidden)]
    pub fn refuse_stale(&self, keys: Range<u64>) {
        self.0.shared.with(|state| state.refuse_stale(keys));
    }

    /// Lets the peer pull from `source` under `key`, any number of times.
    ///
    /// # Errors
    /// Another source is exposed under that key.
    pub fn expose(&self, key: u64, source: impl Into<Source>) -> Result<Exposure> {
        Exposure::new(self.clone(), key, source.into())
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
        self.post(key, Some(vec![Extent { start, end }]), destination.into())
    }

    /// Like [`pull`](Self::pull), for up to 65536 `ranges` as one transfer. Their bytes arrive end to end, so
    /// give a [scattered](Destination::scattered) destination or a list of regions to put each in its place.
    pub fn pull_ranges(
        &self,
        key: u64,
        ranges: impl IntoIterator<Item = Range<u64>>,
        destination: impl Into<Destination>,
    ) -> Transfer {
        let ranges = ranges
            .into_iter()
            .take(MAX_RANGES + 1)
            .map(|Range { start, end }| Extent { start, end: Some(end) });
        self.post(key, Some(ranges.collect()), destination.into())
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

    /// Ends the connection, and waits until the memory of its `exposures` is the program's alone again.
    /// If nothing else holds the connection, it ends in good order, as by a drop. Otherwise it is
    /// [closed](Self::close).
    pub fn shut_down(self, exposures: impl IntoIterator<Item = Exposure>) {
        let pulls = Vec::from_iter(exposures.into_iter().filter_map(Exposure::into_pulls));
        if self.is_shared() && self.0.is_in_own_process() {
            self.close();
        }
        drop(self);
        for pulls in pulls {
            pulls.wait(Duration::MAX);
        }
    }

    fn post(
        &self,
        key: u64,
        ranges: Option<Vec<Extent>>,
        mut destination: Destination,
    ) -> Transfer {
        self.begin(destination.callback.take(), destination.is_in_background, |state, progress| {
            state.receive(progress, key, ranges, destination)
        })
    }

    fn begin(
        &self,
        callback: Option<crate::destination::Callback>,
        is_in_background: bool,
        start: impl FnOnce(&mut State, Arc<Progress>),
    ) -> Transfer {
        let shared = &self.0.shared;
        let progress = shared.with(|state| {
            let progress = Progress::new(state.next_id(), shared, callback, is_in_background);
            start(state, progress.clone());
            progress
        });
        Transfer { peer: self.clone(), progress }
    }

    pub(crate) fn cancel(&self, progress: &Progress) -> bool {
        let is_in_time = progress.mark_cancelled();
        if is_in_time {
            self.fail(progress.id, Error::new(ErrorKind::Cancelled, "the transfer was cancelled"));
        }
        is_in_time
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

impl PeerHandle {
    /// False in a forked child, which may drop its copy but must not use the connection.
    fn is_in_own_process(&self) -> bool {
        !self.fork.is_forked_child()
    }
}

impl Drop for PeerHandle {
    /// Sends `Bye` and waits for the end, so that every queued message has been sent if the program
    /// now exits.
    fn drop(&mut self) {
        if !self.is_in_own_process() {
            // Dropping the state would use locks that the parent may have held.
            return std::mem::forget(self.shared.clone());
        }
        self.shared.with(State::begin_close);
        if !is_link_thread() {
            self.shared.wait_for_end();
        }
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peer").field(&self.name()).finish()
    }
}
