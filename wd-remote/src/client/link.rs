//! The connections to one server, which all its queues share. After a failure a background thread
//! reconnects, so that no caller waits for a dead server.

use std::{
    mem,
    sync::{
        Arc, Weak,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
        mpsc::Sender,
    },
    thread,
    time::Duration,
};

use arc_swap::ArcSwap;
use wd_core::{Error, ErrorKind, ForkCheck, Result, comp::Compression, driver::Presence};
use wd_rpc::{Context, Endpoint, Network, Node, Peer};

use crate::{
    operation::{Offers, Served},
    protocol::Offer,
};

const CREDITS: usize = 256;
/// How long a server has to answer a probe.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// After this many probes in a row have timed out, the connection is made anew, since TCP
/// retransmits ever more seldom on one that was cut.
const SILENT_PROBES: u32 = 5;

pub(super) struct ServerLink {
    pub(super) context: Context,
    pub(super) endpoint: Endpoint,
    /// Only the one thread that probes writes it.
    state: ArcSwap<State>,
    is_probing: AtomicBool,
    /// Whether probes that fail are not repeated, because its group has given it up.
    is_retired: AtomicBool,
    first_timeout: Duration,
    keys: AtomicU64,
    fork: ForkCheck,
}

struct State {
    /// The bulk connection, or why the server is not used.
    peer: Result<Peer>,
    /// What it has last offered.
    offers: Option<Arc<Offers>>,
    /// How often it has begun to answer.
    arrivals: u64,
}

impl ServerLink {
    /// It connects with its first probe, and counts on from `arrivals`.
    pub(super) fn new(network: &Network, endpoint: &Endpoint, arrivals: u64) -> Result<Arc<Self>> {
        // Do not spin: jobs take too long for it to gain anything, and the cores have other work.
        let node = Node::builder().network(network).credits(CREDITS).spin(Duration::ZERO);
        let context = node.build()?.context(0);
        context.run_in_background()?;
        let silent = Error::new(ErrorKind::Unreachable, "it has not answered yet");
        let state = State { peer: Err(silent.about(endpoint.uri())), offers: None, arrivals };
        Ok(Arc::new(Self {
            context,
            endpoint: endpoint.clone(),
            state: ArcSwap::from_pointee(state),
            is_probing: false.into(),
            is_retired: false.into(),
            first_timeout: network.peer_timeout(),
            keys: 0.into(),
            fork: ForkCheck::new(),
        }))
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.fork.is_forked_child()
    }

    pub(super) fn new_key(&self) -> u64 {
        self.keys.fetch_add(1, Relaxed)
    }

    pub(super) fn offers(&self) -> Option<Arc<Offers>> {
        self.state.load().offers.clone()
    }

    pub(super) fn arrivals(&self) -> u64 {
        self.state.load().arrivals
    }

    /// Why its last probe has failed, if it has.
    pub(super) fn failure(&self) -> Option<Error> {
        self.state.load().peer.as_ref().err().cloned()
    }

    pub(super) fn presence(&self) -> Presence {
        let state = self.state.load();
        match &state.peer {
            // No thread probes for a forked child, which finds out when it opens a queue.
            Err(cause) if !self.is_inherited() => {
                Presence::Absent(cause.clone().with_kind(ErrorKind::Unavailable))
            }
            _ => Presence::Present(state.arrivals),
        }
    }

    /// The bulk connection, unless the server is known to be down.
    pub(super) fn peer(self: &Arc<Self>) -> Result<Peer> {
        let peer = self.state.load().peer.clone();
        let peer = peer.and_then(|peer| peer.failure().map_or(Ok(peer), Err));
        peer.map_err(|cause| {
            self.probe();
            cause.with_kind(ErrorKind::Unavailable)
        })
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub(super) fn set_retired(&self, is_retired: bool) {
        self.is_retired.store(is_retired, Relaxed);
    }

    /// Like [`probe`](Self::probe), and sends whether the first attempt has succeeded.
    pub(super) fn start(self: &Arc<Self>, first: Sender<bool>) {
        self.spawn_prober(Some(first));
    }

    /// Starts a thread that probes the server until it answers, unless one is running.
    pub(super) fn probe(self: &Arc<Self>) {
        self.spawn_prober(None);
    }

    fn spawn_prober(self: &Arc<Self>, first: Option<Sender<bool>>) {
        if self.is_probing.swap(true, SeqCst) {
            return;
        }
        let (link, thread) = (Arc::downgrade(self), thread::Builder::new());
        let probe = move || probe_until_reachable(&link, first);
        if let Err(error) = thread.name("wd-remote-probe".into()).spawn(probe) {
            log::warn!("cannot start a thread to reach {}: {error}", self.endpoint.uri());
            self.is_probing.store(false, SeqCst);
        }
    }

    /// Probes once, and returns the class of the failure if there is one.
    pub(super) fn reach(&self, timeout: Duration) -> Option<ErrorKind> {
        let (fetched, before) =
            (fetch_offers(&self.context, &self.endpoint, timeout), self.state.load_full());
        let failure = fetched.as_ref().err().map(Error::kind);
        // A server that restarts quickly fails no probe, but its old connection shows it.
        let was_down = !before.peer.as_ref().is_ok_and(|peer| peer.failure().is_none());
        self.state.store(Arc::new(match fetched {
            Ok((offers, peer)) => {
                let arrivals = before.arrivals + u64::from(was_down);
                State { peer: Ok(peer), offers: Some(Arc::new(offers)), arrivals }
            }
            Err(cause) => State { peer: Err(cause), offers: before.offers.clone(), ..*before },
        }));
        failure
    }
}

impl Drop for ServerLink {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The connection belongs to the parent process, so a forked child must not close it.
            mem::forget(self.state.load_full());
        }
    }
}

fn probe_until_reachable(link: &Weak<ServerLink>, mut first: Option<Sender<bool>>) {
    let (mut backoff, mut silent) = (MIN_BACKOFF, 0);
    while let Some(link) = link.upgrade() {
        let failure = link.reach(if first.is_some() { link.first_timeout } else { PROBE_TIMEOUT });
        let is_over = failure.is_none() || link.is_retired();
        link.is_probing.store(!is_over, SeqCst);
        silent = if failure == Some(ErrorKind::TimedOut) { silent + 1 } else { 0 };
        if silent > 0 && (silent % SILENT_PROBES == 0 || link.is_retired()) {
            link.context.disconnect(&link.endpoint);
        }
        drop(link);
        first.take().into_iter().for_each(|first| _ = first.send(failure.is_none()));
        if is_over {
            return;
        }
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
    const NOTHING_USABLE: Error =
        Error::new(ErrorKind::Unsupported, "it offers nothing that this version of wd can use");
    let fetch = || {
        let offers = Offers {
            // Every server answers for compression, if only with an empty offer.
            compression: fetch_offer::<Compression>(context, endpoint, timeout)?
                .ok_or(NO_ENGINE)?,
            summing: fetch_offer(context, endpoint, timeout)?.unwrap_or(Offer::NOTHING),
        };
        if !offers.is_usable() {
            return Err(NOTHING_USABLE);
        }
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
