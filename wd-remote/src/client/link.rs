//! The connections to one server, which all its queues share. A thread brings them back after a
//! failure, so that no caller waits for a dead server.

use std::{
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, ForkCheck, Result};
use wd_rpc::{Context, Endpoint, Network, Node, Peer};

use crate::protocol::{OFFER, Offer};

const CREDITS: usize = 256;
/// How long a server that is in doubt has to answer.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Link {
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

impl Link {
    pub(super) fn connect(network: &Network, endpoint: &Endpoint) -> Result<(Arc<Self>, Offer)> {
        // Jobs are too long for spinning to gain anything, and the cores have other work.
        let node = Node::builder().network(network).credits(CREDITS).spin(Duration::ZERO);
        let context = node.build()?.context(0);
        let (offer, peer) = greet(&context, endpoint, network.peer_timeout())?;
        context.run_in_background()?;
        let state = Mutex::new(State { peer: Ok(peer), is_probing: false });
        let (endpoint, fork) = (endpoint.clone(), ForkCheck::new());
        Ok((Arc::new(Self { context, endpoint, state, keys: 0.into(), fork }), offer))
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

    /// Starts asking the server whether it is there, until it is.
    pub(super) fn probe(self: &Arc<Self>) {
        if mem::replace(&mut self.state.lock().is_probing, true) {
            return;
        }
        let (link, thread) = (Arc::downgrade(self), thread::Builder::new());
        if let Err(error) = thread.name("wd-remote-probe".into()).spawn(move || insist(&link)) {
            log::warn!("cannot start a thread to reach {}: {error}", self.endpoint.uri());
            self.state.lock().is_probing = false;
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The connection is the parent's.
            mem::forget(self.state.get_mut().peer.clone());
        }
    }
}

fn insist(link: &Weak<Link>) {
    let mut pause = FIRST_PAUSE;
    while let Some(link) = link.upgrade() {
        let peer = greet(&link.context, &link.endpoint, PATIENCE).map(|(_, peer)| peer);
        let is_probing = peer.is_err();
        *link.state.lock() = State { peer, is_probing };
        if !is_probing {
            return;
        }
        drop(link);
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn greet(context: &Context, endpoint: &Endpoint, timeout: Duration) -> Result<(Offer, Peer)> {
    let explain = |error: Error| match error.kind() {
        ErrorKind::UnknownOpcode => Error::new(
            ErrorKind::Unsupported,
            "it serves no engine in this version of the protocol",
        ),
        _ => error,
    };
    let offer = context.request(endpoint, OFFER, &()).timeout(timeout).call().map_err(explain);
    let both = offer.and_then(|offer| Ok((offer, context.peer(endpoint)?)));
    both.map_err(|error| error.about(endpoint.uri()))
}
