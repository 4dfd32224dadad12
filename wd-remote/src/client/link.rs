//! The connections to one server, which all its queues share. After a failure a background thread
//! reconnects, so that no caller waits for a dead server.

use std::{
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, ForkCheck, Result, comp::Compression};
use wd_rpc::{Context, Endpoint, Network, Node, Peer};

use crate::{
    operation::{Offers, Served},
    protocol::Offer,
};

const CREDITS: usize = 256;
/// How long a server has to answer a probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

pub(super) struct ServerLink {
    pub(super) context: Context,
    pub(super) endpoint: Endpoint,
    state: Mutex<State>,
    keys: AtomicU64,
    fork: ForkCheck,
}

struct State {
    /// The bulk connection, or why the server is not used.
    peer: Result<Peer>,
    is_probing: bool,
}

impl ServerLink {
    pub(super) fn connect(network: &Network, endpoint: &Endpoint) -> Result<(Arc<Self>, Offers)> {
        // Do not spin: jobs take too long for it to gain anything, and the cores have other work.
        let node = Node::builder().network(network).credits(CREDITS).spin(Duration::ZERO);
        let context = node.build()?.context(0);
        let (offers, peer) = fetch_offers(&context, endpoint, network.peer_timeout())?;
        context.run_in_background()?;
        let state = Mutex::new(State { peer: Ok(peer), is_probing: false });
        let (endpoint, fork) = (endpoint.clone(), ForkCheck::new());
        Ok((Arc::new(Self { context, endpoint, state, keys: 0.into(), fork }), offers))
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.fork.is_forked_child()
    }

    pub(super) fn new_key(&self) -> u64 {
        self.keys.fetch_add(1, Relaxed)
    }

    /// The bulk connection, unless the server is known to be down.
    pub(super) fn peer(self: &Arc<Self>) -> Result<Peer> {
        let peer = self.state.lock().peer.clone();
        let peer = peer.and_then(|peer| peer.failure().map_or(Ok(peer), Err));
        peer.map_err(|cause| {
            self.probe();
            cause.with_kind(ErrorKind::Unavailable)
        })
    }

    /// Starts a thread that probes the server until it answers, unless one is running.
    pub(super) fn probe(self: &Arc<Self>) {
        if mem::replace(&mut self.state.lock().is_probing, true) {
            return;
        }
        let (link, thread) = (Arc::downgrade(self), thread::Builder::new());
        if let Err(error) =
            thread.name("wd-remote-probe".into()).spawn(move || probe_until_reachable(&link))
        {
            log::warn!("cannot start a thread to reach {}: {error}", self.endpoint.uri());
            self.state.lock().is_probing = false;
        }
    }
}

impl Drop for ServerLink {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The connection belongs to the parent process, so a forked child must not close it.
            mem::forget(self.state.get_mut().peer.clone());
        }
    }
}

fn probe_until_reachable(link: &Weak<ServerLink>) {
    let mut backoff = MIN_BACKOFF;
    while let Some(link) = link.upgrade() {
        let peer = fetch_offers(&link.context, &link.endpoint, PROBE_TIMEOUT).map(|(_, peer)| peer);
        let is_probing = peer.is_err();
        *link.state.lock() = State { peer, is_probing };
        if !is_probing {
            return;
        }
        drop(link);
        thread::sleep(backoff);
        backoff = MAX_BACKOFF.min(2 * backoff);
    }
}

fn fetch_offers(
    context: &Context,
    endpoint: &Endpoint,
    timeout: Duration,
) -> Result<(Offers, Peer)> {
    const NO_ENGINE: Error =
        Error::new(ErrorKind::Unsupported, "it serves no engine in this version of the protocol");
    let fetch = || {
        let offers = Offers {
            // Every server answers for compression, if only with an empty offer.
            compression: fetch_offer::<Compression>(context, endpoint, timeout)?
                .ok_or(NO_ENGINE)?,
            summing: fetch_offer(context, endpoint, timeout)?.unwrap_or(Offer::NOTHING),
        };
        Ok((offers, context.peer(endpoint)?))
    };
    fetch().map_err(|error: Error| error.about(endpoint.uri()))
}

/// `None` if the server does not know the operation.
fn fetch_offer<O: Served>(
    context: &Context,
    endpoint: &Endpoint,
    timeout: Duration,
) -> Result<Option<Offer<O>>> {
    match context.request(endpoint, O::OFFER, &()).timeout(timeout).call() {
        Err(error) if error.kind() == ErrorKind::UnknownOpcode => Ok(None),
        offer => offer.map(Some),
    }
}
