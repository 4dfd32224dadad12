//! The engine and its builder.

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock},
    thread,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Operation, Result, driver::Driver};

use crate::{
    Context, ContextStats, Policy, Session, SessionOptions, Stats, compute::Workers,
    policy::RoundRobin, pool::Pool,
};

const MAX_THREADS: usize = 1024;
const MAX_CONTEXTS: usize = 1024;

/// Pools of contexts, a policy and worker threads. Clones share them.
///
/// Engines share nothing with each other. One lives until its last clone, session and channel are
/// gone.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) policy: ArcSwap<Box<dyn Policy>>,
    pub(crate) workers: Workers,
    registry: Mutex<Registry>,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) threads: usize,
    pub(crate) contexts: Option<usize>,
    builtin_drivers: bool,
}

/// Values of any operation's types, found again by downcasting.
#[derive(Default)]
struct Registry {
    /// Each is a `Arc<dyn Driver<O>>`.
    drivers: Vec<Box<dyn Any + Send>>,
    /// Each is an `Arc<Pool<O>>`.
    pools: Vec<Box<dyn Any + Send>>,
    contexts: Vec<Arc<Context>>,
}

impl Engine {
    /// Starts from the defaults.
    pub fn builder() -> EngineBuilder {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        EngineBuilder {
            settings: Settings { threads, contexts: None, builtin_drivers: true },
            policy: Box::new(RoundRobin),
            registry: Registry::default(),
        }
    }

    /// The process's default engine, built on first use.
    pub fn shared() -> Result<Self> {
        static SHARED: OnceLock<Result<Engine>> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().build()).clone()
    }

    /// How many threads work on CPU requests at most, a waiting caller that helps included.
    pub fn threads(&self) -> usize {
        self.0.settings.threads
    }

    /// What every context has done so far.
    pub fn stats(&self) -> Stats {
        let registry = self.0.registry.lock();
        Stats {
            contexts: registry.contexts.iter().map(|context| ContextStats::of(context)).collect(),
        }
    }

    /// Binds `setup` to the contexts that can serve it. Algorithm crates call this.
    ///
    /// The first session of an operation opens all its contexts, on the builder's drivers and on
    /// those from `builtin`.
    pub fn session<O: Operation>(
        &self,
        setup: O::Setup,
        options: SessionOptions,
        builtin: impl FnOnce() -> Vec<Arc<dyn Driver<O>>>,
    ) -> Result<Session<O>> {
        Session::new(self.clone(), self.pool(builtin), setup, options)
    }

    fn pool<O: Operation>(
        &self,
        builtin: impl FnOnce() -> Vec<Arc<dyn Driver<O>>>,
    ) -> Arc<Pool<O>> {
        let mut registry = self.0.registry.lock();
        if let Some(pool) = registry.pools.iter().find_map(|any| any.downcast_ref::<Arc<Pool<O>>>())
        {
            return pool.clone();
        }
        let builtin = if self.0.settings.builtin_drivers { builtin() } else { Vec::new() };
        let named =
            registry.drivers.iter().filter_map(|any| any.downcast_ref::<Arc<dyn Driver<O>>>());
        let drivers = named.cloned().chain(builtin);
        let pool = Arc::new(Pool::open(&self.0, drivers, registry.contexts.len()));
        registry.contexts.extend(pool.ports.iter().map(|port| port.context.clone()));
        registry.pools.push(Box::new(pool.clone()));
        pool
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.0.settings).finish()
    }
}

/// Settings for an [`Engine`].
#[must_use]
pub struct EngineBuilder {
    settings: Settings,
    policy: Box<dyn Policy>,
    registry: Registry,
}

impl EngineBuilder {
    /// The policy. The default is [`RoundRobin`].
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policy = Box::new(policy);
        self
    }

    /// Threads for asynchronous CPU work, from 1 to 1024. The default is one per available CPU.
    /// They start when first needed.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = threads;
        self
    }

    /// Contexts to open per device, mode and type of work, from 1 to 1024. The default is one.
    pub fn contexts(mut self, contexts: usize) -> Self {
        self.settings.contexts = Some(contexts);
        self
    }

    /// Adds a driver.
    pub fn driver<O: Operation>(mut self, driver: impl Driver<O>) -> Self {
        self.registry.drivers.push(Box::new(Arc::new(driver) as Arc<dyn Driver<O>>));
        self
    }

    /// Whether algorithm crates add their own drivers, such as the CPU's. They do by default.
    pub fn builtin_drivers(mut self, enabled: bool) -> Self {
        self.settings.builtin_drivers = enabled;
        self
    }

    /// Checks the settings and makes the engine. It starts no thread.
    pub fn build(self) -> Result<Engine> {
        let Self { settings, policy, registry } = self;
        check_count("threads", settings.threads, MAX_THREADS)?;
        check_count("contexts", settings.contexts.unwrap_or(1), MAX_CONTEXTS)?;
        Ok(Engine(Arc::new(Shared {
            workers: Workers::new(settings.threads),
            settings,
            policy: ArcSwap::from_pointee(policy),
            registry: Mutex::new(registry),
        })))
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EngineBuilder").field(&self.settings).finish()
    }
}

pub(crate) fn check_count(name: &str, value: usize, max: usize) -> Result<()> {
    if (1..=max).contains(&value) {
        return Ok(());
    }
    let message = format!("{name} must be from 1 to {max}, not {value}");
    Err(Error::with_message(ErrorKind::InvalidSetting, message))
}
