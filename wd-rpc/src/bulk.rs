//! Bulk data. It moves by `wd-copy` on a connection of its own, so that no call waits behind it.

use std::{
    array,
    collections::HashMap,
    mem,
    ops::{Range, RangeBounds},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wd_copy::{Connection, Destination, Exposure, Peer, Source, Transfer};
use wd_core::wait::{lock::Mutex, nap};
use wd_core::{Error, ErrorKind, Result, link::Uri};

use crate::{
    Caller, Context, Endpoint, Refused,
    builder::LONG_IDLE_FACTOR,
    frame::{Purpose, Session},
    node::NodeShared,
};

/// Transfer keys from this one up are for bulk handles. Lower keys are left to programs that use
/// the [`Peer`] directly.
const FIRST_KEY: u64 = 1 << 63;

/// Names a caller's memory. Put it in a call's input, for the handler's [`Caller::get`] or
/// [`Caller::put`]. It is good only for the node that it was made for, and fails as
/// [`Unavailable`](ErrorKind::Unavailable) once the bulk connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BulkHandle {
    pub(crate) key: u64,
}

#[derive(Default)]
pub(crate) struct BulkPeers {
    secret: OnceLock<Session>,
    servers: Mutex<Servers>,
    /// The bulk connection of each client, with the time of its last use.
    clients: Mutex<HashMap<Session, (Peer, Instant)>>,
    keys: AtomicU64,
}

#[derive(Default)]
struct Servers {
    by_uri: HashMap<Uri, Arc<Server>>,
    /// When the map has this many entries, those without a live connection are removed.
    sweep_at: usize,
}

/// The bulk connection to one server. Each has its own lock, so that connecting to one server does
/// not delay the others.
type Server = Mutex<Option<Peer>>;

impl Servers {
    /// Removes the servers that have no live connection and are not being connected to.
    fn take_dead(&mut self) -> Vec<Arc<Server>> {
        if self.by_uri.len() < self.sweep_at {
            return Vec::new();
        }
        let dead = self.by_uri.extract_if(|_, server| {
            Arc::get_mut(server)
                .is_some_and(|peer| peer.get_mut().as_ref().is_none_or(|it| it.failure().is_some()))
        });
        let dead = dead.map(|(_, server)| server).collect();
        self.sweep_at = 2 * self.by_uri.len() + 1;
        dead
    }
}

impl BulkPeers {
    fn server(&self, uri: &Uri) -> Arc<Server> {
        let mut servers = self.servers.lock();
        let dead = servers.take_dead();
        let server = servers.by_uri.entry(uri.clone()).or_default().clone();
        // Dropping a peer waits for its connection to end.
        drop((servers, dead));
        server
    }

    /// This node's session id at `uri`, which no other server can guess. It is derived from a
    /// secret, so that nothing need be stored for each server.
    pub(crate) fn session(&self, uri: &Uri) -> Result<Session> {
        let mut secret = Session::default();
        getrandom::fill(&mut secret)
            .map_err(|_| Error::new(ErrorKind::Io, "the system gives no random bytes"))?;
        let secret = self.secret.get_or_init(|| secret);
        let digest = Sha256::new_with_prefix(secret).chain_update(uri.to_string()).finalize();
        Ok(array::from_fn(|index| digest[index]))
    }

    /// Call it once the connection is open, since that refuses older handles.
    pub(crate) fn new_handle(&self) -> BulkHandle {
        BulkHandle { key: FIRST_KEY + 1 + self.keys.fetch_add(1, Relaxed) }
    }

    fn keys_so_far(&self) -> Range<u64> {
        FIRST_KEY + 1..FIRST_KEY + 1 + self.keys.load(Relaxed)
    }

    pub(crate) fn admit(
        &self,
        common: &NodeShared,
        connection: Connection,
        session: Session,
    ) -> Result<()> {
        // Locked before the peer can answer anything, so that the client's next call finds it.
        let mut clients = self.clients.lock();
        if clients.len() >= common.settings.max_clients && !clients.contains_key(&session) {
            log::warn!(target: "bulk", "dropped {}: there are too many clients", connection.peer());
        } else if let Some((earlier, _)) =
            clients.insert(session, (common.network.peer(connection)?, Instant::now()))
        {
            drop(clients);
            earlier.close();
        }
        Ok(())
    }

    /// Removes the clients that have disconnected or long been idle. Returns how many remain.
    pub(crate) fn sweep(&self, idle_timeout: Duration) -> usize {
        let mut clients = self.clients.lock();
        for (peer, used) in clients.values_mut() {
            if peer.is_shared() {
                *used = Instant::now();
            } else if used.elapsed() / LONG_IDLE_FACTOR > idle_timeout {
                peer.close();
            }
        }
        clients.retain(|_, (peer, _)| peer.failure().is_none());
        clients.len()
    }

    pub(crate) fn clear(&self) {
        let clients = mem::take(&mut *self.clients.lock());
        let servers = mem::take(&mut *self.servers.lock());
        drop((clients, servers));
    }
}

impl Context {
    /// Lets `endpoint`'s handlers [get](Caller::get) from `source`, until the exposure is dropped.
    /// To keep its memory, also if this fails, give a clone of the [`Source`].
    pub fn bulk_source(
        &self,
        endpoint: &Endpoint,
        source: impl Into<Source>,
    ) -> Result<(BulkHandle, Exposure)> {
        let source: Source = source.into();
        let peer = self.peer_within(endpoint, source.time_limit())?;
        let handle = self.common().peers.new_handle();
        Ok((handle, peer.expose(handle.key, source)?))
    }

    /// Lets one of `endpoint`'s handlers [put](Caller::put) into `destination`, once. While the caller waits
    /// for its call and not for the transfer, the callback runs [on a worker](Destination::in_background).
    ///
    /// # Errors
    /// The node cannot be reached, or not within the destination's timeout. The error has the regions.
    pub fn bulk_destination(
        &self,
        endpoint: &Endpoint,
        destination: impl Into<Destination>,
    ) -> Result<(BulkHandle, Transfer), Refused> {
        let destination: Destination = destination.into();
        match self.peer_within(endpoint, destination.time_limit()) {
            Ok(peer) => {
                let handle = self.common().peers.new_handle();
                Ok((handle, peer.receive(handle.key, destination.in_background())))
            }
            Err(error) => Err(Refused::new(error, destination)),
        }
    }

    /// Like [`peer`](Self::peer), but waits at most `limit`. The connecting then goes on, for the next
    /// caller's sake.
    fn peer_within(&self, endpoint: &Endpoint, limit: Option<Duration>) -> Result<Peer> {
        let Some(limit) = limit else { return self.peer(endpoint) };
        let (server, started) = (self.common().peers.server(endpoint.uri()), Instant::now());
        let timed_out = || {
            Error::new(ErrorKind::TimedOut, "the bulk connection did not open in time")
                .about(endpoint.uri())
        };
        // Waiting out another caller's attempt keeps a silent server from costing a thread for each.
        let kept = loop {
            match server.try_lock() {
                Some(kept) => break kept.clone(),
                None if started.elapsed() >= limit => return Err(timed_out()),
                None => nap(),
            }
        };
        if let Some(peer) = kept.filter(|peer| peer.failure().is_none()) {
            return Ok(peer);
        }
        let ((sender, receiver), this, target) = (mpsc::channel(), self.clone(), endpoint.clone());
        let connect = move || drop(sender.send(this.peer(&target)));
        let spawned = thread::Builder::new().name("wd-connect".into()).spawn(connect);
        spawned.map_err(|error| {
            Error::from_io(ErrorKind::Unavailable, "cannot start a thread", error)
        })?;
        receiver
            .recv_timeout(limit.saturating_sub(started.elapsed()))
            .unwrap_or_else(|_| Err(timed_out()))
    }

    /// The bulk connection to `endpoint`'s node, whose other end is [`Caller::peer`]. It waits for the
    /// connection if there is none. Keys below 2^63 are free for the program's own transfers.
    pub fn peer(&self, endpoint: &Endpoint) -> Result<Peer> {
        let common = self.common();
        let server = common.peers.server(endpoint.uri());
        let mut kept = server.lock();
        if let Some(peer) = kept.as_ref().filter(|peer| peer.failure().is_none()) {
            return Ok(peer.clone());
        }
        let unreachable = |error: Error| {
            endpoint.set_dead(true);
            error.with_kind(ErrorKind::Unreachable)
        };
        let purpose = Purpose::Bulk { session: common.peers.session(endpoint.uri())? }.to_bytes();
        let connection =
            common.network.open(&endpoint.uri().to_string(), &purpose).map_err(unreachable)?;
        let peer = common.network.peer(connection)?;
        // A destination is posted before its handle is sent, so a put that finds none would wait
        // for ever. Refuse it instead.
        peer.refuse_unexpected(FIRST_KEY..);
        // A call may carry handles from before a restart. Its caller should learn that it can try again.
        peer.refuse_stale(common.peers.keys_so_far());
        // A round trip on an unused key: once the server refuses it, we know that the server has
        // registered this connection.
        let _ = peer.pull(FIRST_KEY, .., Vec::new()).wait();
        peer.failure().map(unreachable).map_or(Ok(()), Err)?;
        log::debug!(target: "bulk", "connected to {}", endpoint.uri());
        Ok(kept.insert(peer).clone())
    }
}

impl Caller {
    /// Starts fetching `range` of the caller's [source](Context::bulk_source).
    ///
    /// # Errors
    /// The caller has no bulk connection. The error has the regions.
    pub fn get(
        &self,
        handle: BulkHandle,
        range: impl RangeBounds<u64>,
        destination: impl Into<Destination>,
    ) -> Result<Transfer, Refused> {
        match self.peer() {
            Ok(peer) => Ok(peer.pull(handle.key, range, destination)),
            Err(error) => Err(Refused::new(error, destination)),
        }
    }

    /// Like [`get`](Self::get), for a list of ranges, as [`Peer::pull_ranges`] takes them.
    pub fn get_ranges(
        &self,
        handle: BulkHandle,
        ranges: impl IntoIterator<Item = Range<u64>>,
        destination: impl Into<Destination>,
    ) -> Result<Transfer, Refused> {
        match self.peer() {
            Ok(peer) => Ok(peer.pull_ranges(handle.key, ranges, destination)),
            Err(error) => Err(Refused::new(error, destination)),
        }
    }

    /// Starts sending to the caller's [destination](Context::bulk_destination). If the caller has given
    /// that up, or it has been used, the transfer fails as [`Cancelled`](ErrorKind::Cancelled). To
    /// keep the memory, also if this fails, give a clone of the [`Source`].
    pub fn put(&self, handle: BulkHandle, source: impl Into<Source>) -> Result<Transfer> {
        Ok(self.peer()?.send(handle.key, source))
    }

    /// The bulk connection that the caller has opened.
    pub fn peer(&self) -> Result<Peer> {
        let peer =
            self.0.common.peers.clients.lock().get_mut(&self.0.session).map(|(peer, used)| {
                *used = Instant::now();
                peer.clone()
            });
        peer.ok_or(Error::new(ErrorKind::Unavailable, "the caller has no bulk connection"))
    }
}
