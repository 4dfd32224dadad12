//! A node's settings.

use std::time::Duration;

use wd_copy::Network;
use wd_core::{Error, ErrorKind, Result};

use crate::Node;

pub(crate) const MAX_CONTEXTS: usize = 256;
pub(crate) const MAX_CREDITS: usize = 256;
/// Unread answers and an unused bulk connection are kept for this many idle timeouts.
pub(crate) const LONG_IDLE_FACTOR: u32 = 10;
const MAX_MESSAGE_LEN: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) contexts: usize,
    pub(crate) timeout: Duration,
    pub(crate) credits: usize,
    pub(crate) queue: usize,
    pub(crate) max_message: usize,
    pub(crate) max_clients: usize,
    pub(crate) calls_per_client: usize,
    pub(crate) idle_timeout: Duration,
    pub(crate) spin: Duration,
    /// Whether the node only makes a member's calls.
    pub(crate) is_for_gossip: bool,
}

/// Settings for a [`Node`].
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeBuilder {
    pub(crate) settings: Settings,
    pub(crate) network: Option<Network>,
    /// The address to listen on. An error says why the environment did not give one.
    pub(crate) uri: Option<Result<String>>,
}

impl NodeBuilder {
    pub(crate) fn new() -> Self {
        let settings = Settings {
            contexts: 1,
            timeout: Duration::from_secs(60),
            credits: 32,
            queue: 4096,
            max_message: 1 << 20,
            max_clients: 1024,
            calls_per_client: MAX_CREDITS,
            idle_timeout: Duration::from_secs(30),
            spin: Duration::from_micros(60),
            is_for_gossip: false,
        };
        Self { settings, network: None, uri: None }
    }

    /// Serves calls at `uri`. Without this the node only makes them.
    pub fn listen(mut self, uri: &str) -> Self {
        self.uri = Some(Ok(uri.into()));
        self
    }

    /// The network, which has the key, the transports and the settings of bulk transfers.
    pub fn network(mut self, network: &Network) -> Self {
        self.network = Some(network.clone());
        self
    }

    /// How many contexts it has, from 1 to 256. They share its address. The default is one.
    pub fn contexts(mut self, count: usize) -> Self {
        self.settings.contexts = count;
        self
    }

    /// How long a call may take from its submission, unless it says otherwise. The default is 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How many calls a context may have in flight to one endpoint, from 1 to 256. The default is 32.
    pub fn credits(mut self, calls: usize) -> Self {
        self.settings.credits = calls;
        self
    }

    /// How many more may wait for a credit, in order. One more is refused. The default is 4096.
    pub fn queue(mut self, calls: usize) -> Self {
        self.settings.queue = calls;
        self
    }

    /// The longest serialised input or output that it sends or takes, from 1 KiB to 64 MiB. The default
    /// is 1 MiB. Longer data is better sent in bulk.
    pub fn max_message(mut self, bytes: usize) -> Self {
        self.settings.max_message = bytes;
        self
    }

    /// How many connections each context serves at once. The default is 1024.
    pub fn max_clients(mut self, count: usize) -> Self {
        self.settings.max_clients = count;
        self
    }

    /// How many calls of one connection may be unanswered. It caps the client's credits.
    /// The default is 256.
    pub fn calls_per_client(mut self, calls: usize) -> Self {
        self.settings.calls_per_client = calls;
        self
    }

    /// How long it keeps the connection of a client that does nothing, from 10 ms. The client connects
    /// again by itself. The default is 30 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout;
        self
    }

    /// How long a waiting thread spins before it sleeps. The default is 60 µs, about the cost of being
    /// woken.
    pub fn spin(mut self, spin: Duration) -> Self {
        self.settings.spin = spin;
        self
    }

    /// Checks the settings and makes the node. Calls that arrive wait until their context is driven, so
    /// register the handlers first.
    pub fn build(self) -> Result<Node> {
        let Self { settings, network, uri } = self;
        let checks = [
            (!(1..=MAX_CONTEXTS).contains(&settings.contexts), "contexts must be from 1 to 256"),
            (!(1..=MAX_CREDITS).contains(&settings.credits), "credits must be from 1 to 256"),
            (
                !(1024..=MAX_MESSAGE_LEN).contains(&settings.max_message),
                "max_message must be from 1 KiB to 64 MiB",
            ),
            (settings.max_clients == 0, "max_clients must not be 0"),
            (settings.calls_per_client == 0, "calls_per_client must not be 0"),
            (settings.timeout.is_zero(), "the timeout must not be 0"),
            (
                settings.idle_timeout < Duration::from_millis(10),
                "idle_timeout must be at least 10 ms",
            ),
        ];
        if let Some((_, cause)) = checks.into_iter().find(|&(is_invalid, _)| is_invalid) {
            return Err(Error::new(ErrorKind::InvalidSetting, cause));
        }
        Node::start(settings, network.map_or_else(Network::new, Ok)?, uri.transpose()?.as_deref())
    }
}
