//! The server and its settings.

mod admission;
mod fair_semaphore;
mod metrics;
mod service;
mod sessions;

use std::{
    fmt,
    time::{Duration, Instant},
};

use futures_executor::ThreadPool;
use wd_core::{Error, ErrorKind, Result, comp::Compression, link::Uri, sum::Summing};
use wd_rpc::{Membership, MembershipBuilder, Network, Node, NodeBuilder};
use wd_sched::{Engine, Preference, SessionOptions, Verify};

use self::{admission::Admission, service::Service, sessions::Sessions};
use crate::{control::Control, operation::Served, protocol::Offer};

const MAX_LIMIT: usize = 1 << 30;

/// Offers an engine's compression and checksums to [`Remote`](crate::Remote) drivers, on threads of
/// its own.
///
/// Dropping it closes every connection at once; [`drain`](Self::drain) first to finish their work.
pub struct Server {
    membership: Membership,
    node: Node,
    engine: Engine,
    admission: Admission,
}

/// Settings for a [`Server`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerBuilder {
    engine: Engine,
    node: NodeBuilder,
    network: Option<Network>,
    uri: Option<String>,
    options: SessionOptions,
    limits: Limits,
    control: Control,
    membership: MembershipBuilder,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    max_input: usize,
    max_output: usize,
    client_memory: usize,
    memory: usize,
    client_queue: usize,
    depth: Option<usize>,
}

impl Server {
    /// Starts from the defaults.
    pub fn builder(engine: &Engine) -> ServerBuilder {
        let limits = Limits {
            max_input: 64 << 20,
            max_output: 64 << 20,
            client_memory: 256 << 20,
            memory: 1 << 30,
            client_queue: 256,
            depth: None,
        };
        ServerBuilder {
            engine: engine.clone(),
            node: Node::builder(),
            network: None,
            uri: None,
            options: SessionOptions::default(),
            limits,
            control: Control::new(),
            membership: Membership::builder(),
        }
    }

    /// The address at which it listens, with the real port if it was asked for port 0.
    pub fn uri(&self) -> &Uri {
        self.node.uri().expect("a server listens")
    }

    /// Its RPC node, which can serve other procedures too. A thread drives each context.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The engine that it offers.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Its place in a group. It is alone there until it [joins](Membership::join) others, or they it.
    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// Its requests, clients, links, group and engine, as the text that Prometheus scrapes.
    pub fn metrics(&self) -> String {
        metrics::Exposition(self).to_string()
    }

    /// Leaves its group, refuses new work, and finishes what it has accepted. Returns whether that
    /// took no more than `timeout`, beside the second that leaving may take.
    pub fn drain(&self, timeout: Duration) -> bool {
        self.membership.leave();
        self.node.drain();
        let began = Instant::now();
        self.node.contexts().all(|context| context.flush(timeout.saturating_sub(began.elapsed())))
    }
}

impl ServerBuilder {
    /// Where it serves, such as `shm://NAME` or `tcp://HOST:PORT`.
    pub fn listen(mut self, uri: &str) -> Self {
        self.uri = Some(uri.into());
        self
    }

    /// The settings of its RPC node, such as [`NodeBuilder::server_from_env`]. The server's own
    /// [`listen`](Self::listen) and [`network`](Self::network) win over them, and it never spins.
    pub fn node(mut self, node: NodeBuilder) -> Self {
        self.node = node;
        self
    }

    /// The network, which has the key.
    pub fn network(mut self, network: &Network) -> Self {
        self.network = Some(network.clone());
        self
    }

    /// Which of the engine's devices work for clients. By default all do.
    pub fn preference(mut self, preference: Preference) -> Self {
        self.options.preference = preference;
        self
    }

    /// How much of what the server's accelerators and plugins produce is checked there. By default
    /// all is, unless `WD_VERIFY` is `never`. Clients check for themselves.
    pub fn verify(mut self, verify: Verify) -> Self {
        self.options.verify = verify;
        self
    }

    /// The longest input of one request, up to 1 GiB. Clients keep longer ones. The default is 64 MiB.
    pub fn max_input(mut self, bytes: usize) -> Self {
        self.limits.max_input = bytes;
        self
    }

    /// The most that one request may decode to, up to 1 GiB. The default is 64 MiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.limits.max_output = bytes;
        self
    }

    /// The most that one client's requests may hold in buffers. More wait. The default is 256 MiB.
    pub fn client_memory(mut self, bytes: usize) -> Self {
        self.limits.client_memory = bytes;
        self
    }

    /// The same for all clients together. The default is 1 GiB.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.limits.memory = bytes;
        self
    }

    /// How many requests of one client may wait for memory. More are declined. The default is 256.
    pub fn client_queue(mut self, requests: usize) -> Self {
        self.limits.client_queue = requests;
        self
    }

    /// How many requests are in the engine at once, where they can no longer be overtaken. The default
    /// is two for each thread and four for each hardware context.
    pub fn depth(mut self, requests: usize) -> Self {
        self.limits.depth = Some(requests);
        self
    }

    /// The settings of its [membership](Server::membership).
    pub fn membership(mut self, membership: MembershipBuilder) -> Self {
        self.membership = membership;
        self
    }

    /// Its rank, and whether peers may inject faults. By default it has none, and they may not.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Checks the settings, and starts serving.
    ///
    /// # Errors
    /// A setting is bad, it has no address or cannot listen there, or the engine has nothing to offer.
    pub fn build(self) -> Result<Server> {
        let Self { engine, node, network, uri, options, limits, control, membership } = self;
        limits.check()?;
        let compression = Sessions::<Compression>::new(&engine, options);
        let summing = Sessions::<Summing>::new(&engine, options);
        let offers = match (compression.offer(&limits), summing.offer(&limits)) {
            (Err(cause), Err(_)) => return Err(cause),
            (compression, summing) => (offered(compression), offered(summing)),
        };
        let admission = Admission::new(&engine, limits);
        let executor = ThreadPool::builder().pool_size(1).name_prefix("wd-serve-").create();
        let executor = executor
            .map_err(|error| Error::from_io(ErrorKind::Io, "cannot start a thread", error))?;
        let node = network.iter().fold(node.spin(Duration::ZERO), NodeBuilder::network);
        let node = uri.as_deref().into_iter().fold(node, NodeBuilder::listen).build()?;
        node.uri().ok_or(Error::new(ErrorKind::InvalidSetting, "a server needs an address"))?;
        Service::new(compression, &admission).register(offers.0, &node, &executor)?;
        Service::new(summing, &admission).register(offers.1, &node, &executor)?;
        control.serve(&node, &engine)?;
        let membership = membership.start(&node)?;
        node.contexts().try_for_each(|context| context.run_in_background())?;
        Ok(Server { membership, node, engine, admission })
    }
}

/// An engine need not have every operation.
fn offered<O: Served>(offer: Result<Offer<O>>) -> Offer<O> {
    offer.unwrap_or_else(|cause| {
        log::info!("not serving {}: {}", O::LANES.join(" and "), cause.cause());
        Offer::NOTHING
    })
}

impl Limits {
    fn check(&self) -> Result<()> {
        let checks = [
            (!(1..=MAX_LIMIT).contains(&self.max_input), "max_input must be from 1 byte to 1 GiB"),
            (
                !(1..=MAX_LIMIT).contains(&self.max_output),
                "max_output must be from 1 byte to 1 GiB",
            ),
            (self.client_memory == 0, "client_memory must not be 0"),
            (self.memory == 0, "memory must not be 0"),
            (self.client_queue == 0, "client_queue must not be 0"),
            (self.depth == Some(0), "depth must not be 0"),
        ];
        let failed = checks.into_iter().find(|&(is_invalid, _)| is_invalid);
        failed.map_or(Ok(()), |(_, cause)| Err(Error::new(ErrorKind::InvalidSetting, cause)))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(self.uri()).finish()
    }
}
