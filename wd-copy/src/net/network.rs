//! The settings that a program's peers share.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, PerProcess, Result,
    link::{Audience, Transport, Uri},
    wait::ThreadPool,
};
use wd_sched::Engine;

use super::{
    Connection, Key, LinkCounters, Listener,
    counters::Meters,
    handshake::{self, Credentials},
};
use crate::{
    Peer,
    peer::{LinkThreads, Sessions},
    wire::{MAX_CHUNK_SIZE, MIN_CHUNK_SIZE},
};

const MAX_WORKERS: usize = 1024;
/// How many workers run the callbacks that no thread of the program waits for.
const SPARE_WORKERS: usize = 16;
const DEFAULT_MAX_LINK_THREADS: usize = 8;
const MAX_CREDITS: usize = 64;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Connects and listens. Clones are cheap, and share the settings and the workers.
///
/// A forked child can use it, and gets threads and counters of its own.
#[derive(Clone)]
pub struct Network(Arc<Shared>);

struct Shared {
    settings: NetworkBuilder,
    runtime: PerProcess<Runtime>,
}

struct Runtime {
    sessions: Sessions,
    link_threads: LinkThreads,
    meters: Meters,
    workers: ThreadPool,
}

/// Settings for a [`Network`].
#[derive(Clone)]
#[must_use]
pub struct NetworkBuilder {
    transports: Vec<Arc<dyn Transport>>,
    credentials: Credentials,
    other_users: bool,
    engine: Option<Engine>,
    chunk_size: usize,
    window: usize,
    workers: usize,
    link_threads: Option<usize>,
    peer_timeout: Duration,
}

impl Network {
    /// A network with the defaults: no key, so it reaches only this user's processes on this machine.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the defaults.
    pub fn builder() -> NetworkBuilder {
        NetworkBuilder {
            transports: Vec::new(),
            credentials: Credentials::default(),
            other_users: false,
            engine: None,
            chunk_size: 2 << 20,
            window: 16 << 20,
            workers: 0,
            link_threads: None,
            peer_timeout: Duration::from_secs(8),
        }
    }

    /// Listens at `uri`, such as `shm://NAME` or `tcp://HOST:PORT`. Any address but loopback needs a
    /// [key](NetworkBuilder::key).
    pub fn listen(&self, uri: &str) -> Result<Listener> {
        let (uri, settings): (Uri, _) = (uri.parse()?, &self.0.settings);
        let has_key = settings.credentials.key.is_some();
        let is_open = has_key && (uri.scheme() != "shm" || settings.other_users);
        let audience = if is_open { Audience::Anyone } else { Audience::Local };
        let acceptor = self.transport(&uri).and_then(|transport| transport.listen(&uri, audience));
        let acceptor = acceptor.map_err(|error| error.about(&uri))?;
        if !has_key && uri.scheme() != "shm" {
            // Load the user's key now, to fail early: without it no caller could be admitted.
            super::user_key::load()?;
        }
        Ok(Listener::new(self.clone(), acceptor))
    }

    /// Connects to the listener at `uri`, which must be accepting.
    pub fn connect(&self, uri: &str) -> Result<Peer> {
        self.peer(self.open(uri, &[])?)
    }

    /// Like [`connect`](Self::connect), for a protocol of your own. The listener sees `purpose`, of
    /// up to 256 bytes.
    pub fn open(&self, uri: &str, purpose: &[u8]) -> Result<Connection> {
        let (uri, timeout): (Uri, _) = (uri.parse()?, self.peer_timeout());
        if purpose.len() > handshake::MAX_PURPOSE_LEN {
            return Err(Error::new(ErrorKind::Limit, "a purpose has at most 256 bytes"));
        }
        let deadline = Instant::now() + timeout;
        let link = self.transport(&uri).and_then(|transport| transport.connect(&uri, timeout));
        link.and_then(|link| handshake::initiate(link, self.credentials(), purpose, deadline))
            .map(|connection| connection.with_meter(self.meters().open()))
            .map_err(|error| error.about(&uri))
    }

    /// Starts serving transfers on `connection`, whose other end must do the same.
    pub fn peer(&self, connection: Connection) -> Result<Peer> {
        Peer::start(self.clone(), connection)
    }

    /// What its connections have carried so far.
    pub fn counters(&self) -> LinkCounters {
        self.meters().read()
    }

    pub(super) fn meters(&self) -> &Meters {
        &self.runtime().meters
    }

    /// How long a peer may be silent.
    pub fn peer_timeout(&self) -> Duration {
        self.0.settings.peer_timeout
    }

    /// The size of the chunks that it sends.
    pub fn chunk_size(&self) -> usize {
        self.0.settings.chunk_size
    }

    /// How many chunks of `size` one transfer may have under way.
    pub(crate) fn credits(&self, size: usize) -> u64 {
        (self.0.settings.window / size).clamp(1, MAX_CREDITS) as u64
    }

    pub(crate) fn sessions(&self) -> &Sessions {
        &self.runtime().sessions
    }

    pub(crate) fn link_threads(&self) -> &LinkThreads {
        &self.runtime().link_threads
    }

    pub(crate) fn workers(&self) -> &ThreadPool {
        &self.runtime().workers
    }

    pub(crate) fn has_callback_workers(&self) -> bool {
        self.0.settings.workers > 0
    }

    pub(super) fn credentials(&self) -> &Credentials {
        &self.0.settings.credentials
    }

    fn runtime(&self) -> &Runtime {
        self.0.runtime.get_or_init(|| Runtime::new(&self.0.settings))
    }

    fn transport(&self, uri: &Uri) -> Result<&dyn Transport> {
        let mut transports = self.0.settings.transports.iter().map(|transport| &**transport);
        let cause = "no transport serves this scheme; see wd-copy's features `shm` and `fabric`";
        transports
            .find(|transport| transport.serves(uri.scheme()))
            .ok_or(Error::new(ErrorKind::Unsupported, cause))
    }
}

impl NetworkBuilder {
    /// The key that every peer must prove. With none, only this user's processes on this machine
    /// are peers.
    pub fn key(mut self, key: Key) -> Self {
        self.credentials.key = Some(key);
        self
    }

    /// A second key that its listeners admit. Only callers that prove this one
    /// [have control](Connection::has_control), which steering a server needs.
    pub fn control_key(mut self, key: Key) -> Self {
        self.credentials.control_key = Some(key);
        self
    }

    /// Whether to leave out encryption after the handshake, so that registered regions are fetched
    /// with no copy. Whoever is on the path can then read and change the data. Both ends must agree.
    pub fn plaintext(mut self, enabled: bool) -> Self {
        self.credentials.plaintext = enabled;
        self
    }

    /// Whether shared memory may reach processes of other users. It needs a key.
    pub fn other_users(mut self, allowed: bool) -> Self {
        self.other_users = allowed;
        self
    }

    /// The size of the chunks that it sends, from 4 KiB to 64 MiB. The default is 2 MiB.
    pub fn chunk_size(mut self, bytes: usize) -> Self {
        self.chunk_size = bytes;
        self
    }

    /// How far one transfer may run ahead of its callback, which bounds its memory. The default is
    /// 16 MiB. It is counted in whole chunks, from 1 to 64.
    pub fn window(mut self, bytes: usize) -> Self {
        self.window = bytes;
        self
    }

    /// Runs callbacks on a pool of up to 1024 threads. With 0, the default, each runs on the thread
    /// that waits for its transfer, or on one of 16 workers [if none does](crate::Destination::on_chunk). Those
    /// 16 do not count any that wait for another transfer.
    pub fn callback_workers(mut self, threads: usize) -> Self {
        self.workers = threads;
        self
    }

    /// The most threads that serve its peers, from 1 to 1024. They also encrypt. The default is one for
    /// each CPU, up to 8.
    pub fn link_threads(mut self, threads: usize) -> Self {
        self.link_threads = Some(threads);
        self
    }

    /// How long a peer may leave pings unanswered before its transfers fail, and how long connecting
    /// may take: from 10 ms to a day. The default is 8 seconds, and it is noticed within 9.
    pub fn peer_timeout(mut self, timeout: Duration) -> Self {
        self.peer_timeout = timeout;
        self
    }

    /// The engine that copies, sums and compresses chunks, in place of the process's default one.
    pub fn engine(mut self, engine: &Engine) -> Self {
        self.engine = Some(engine.clone());
        self
    }

    /// Adds a transport, which goes before the built-in ones.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.transports.push(Arc::new(transport));
        self
    }

    /// Checks the settings and makes the network. It loads the fault file of `D_FI_CONFIG` too.
    #[cfg_attr(not(any(feature = "shm", feature = "fabric")), expect(unused_mut))]
    pub fn build(mut self) -> Result<Network> {
        let checks = [
            (
                !(MIN_CHUNK_SIZE..=MAX_CHUNK_SIZE).contains(&self.chunk_size),
                "the chunk size must be from 4 KiB to 64 MiB",
            ),
            (self.workers > MAX_WORKERS, "there can be at most 1024 callback workers"),
            (
                self.link_threads.is_some_and(|threads| !(1..=MAX_WORKERS).contains(&threads)),
                "there must be from 1 to 1024 link threads",
            ),
            (
                !(Duration::from_millis(10)..=MAX_TIMEOUT).contains(&self.peer_timeout),
                "the peer timeout must be from 10 ms to a day",
            ),
            (
                self.other_users && self.credentials.key.is_none(),
                "admitting other users needs a key",
            ),
            (
                (self.credentials.key.as_ref().zip(self.credentials.control_key.as_ref()))
                    .is_some_and(|(key, control_key)| key.bytes() == control_key.bytes()),
                "the control key must differ from the key, or every caller would have control",
            ),
        ];
        if let Some((_, cause)) = checks.into_iter().find(|&(is_invalid, _)| is_invalid) {
            return Err(Error::new(ErrorKind::InvalidSetting, cause));
        }
        wd_core::fault::init_from_env()?;
        #[cfg(feature = "shm")]
        self.transports
            .push(Arc::new(wd_driver_shm::Shm::new().connect_to_other_users(self.other_users)));
        #[cfg(feature = "fabric")]
        self.transports.push(Arc::new(wd_driver_fabric::Fabric::new()));
        Ok(Network(Arc::new(Shared { settings: self, runtime: PerProcess::new() })))
    }
}

impl Runtime {
    fn new(settings: &NetworkBuilder) -> Self {
        let workers = if settings.workers > 0 { settings.workers } else { SPARE_WORKERS };
        let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
        let link_threads =
            settings.link_threads.unwrap_or_else(|| cpus().min(DEFAULT_MAX_LINK_THREADS));
        Self {
            sessions: Sessions::new(settings.engine.clone()),
            link_threads: LinkThreads::new(link_threads),
            meters: Meters::default(),
            workers: ThreadPool::new("wd-callback", workers),
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.0.settings).finish()
    }
}

impl fmt::Debug for NetworkBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NetworkBuilder");
        fields
            .field("credentials", &self.credentials)
            .field("chunk_size", &self.chunk_size)
            .finish_non_exhaustive()
    }
}
