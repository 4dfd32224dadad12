//! The engine.

pub(crate) mod builder;
pub(crate) mod environment;

use std::{
    any::Any,
    fmt,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use arc_swap::ArcSwap;
pub use builder::{EngineBuilder, WaitMode};
pub(crate) use builder::{Settings, check_count};
use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Operation, Result, Topology, driver::Driver};

use crate::{
    Context, ContextStats, Policy, Session, SessionOptions, Stats, Team,
    compute::{Teams, Workers},
    fork::Birthplace,
    pollers::Pollers,
    pool::Pool,
};

/// Lists the drivers that an algorithm crate adds to an engine.
pub type BuiltinDrivers<O> = fn(Wanted<'_>) -> Result<Drivers<O>>;

type Drivers<O> = Vec<Arc<dyn Driver<O>>>;

/// Which drivers an engine's builder asks of an algorithm crate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wanted<'a> {
    /// The files and folders of [`EngineBuilder::plugin`]. Their drivers go first.
    pub plugins: &'a [PathBuf],
    /// Whether the crate's own drivers are wanted.
    pub builtin: bool,
}

impl Wanted<'_> {
    /// The plugins' drivers, and then the crate's `own` if they are wanted.
    pub fn arrange<T>(&self, mut plugins: Vec<T>, own: Vec<T>) -> Vec<T> {
        plugins.extend(own.into_iter().filter(|_| self.builtin));
        plugins
    }

    /// For a crate that cannot load plugins: fails if one is named.
    pub fn refuse_plugins(&self, crate_name: &str) -> Result<()> {
        let Some(path) = self.plugins.first() else { return Ok(()) };
        let message =
            format!("plugin {path:?}: {crate_name} was built without its `plugin` feature");
        Err(Error::with_message(ErrorKind::Unsupported, message))
    }
}

/// Pools of contexts, a policy and threads. Clones share them.
///
/// Engines share nothing with each other. One lives until its last clone, session, channel and
/// future are gone, so dropping it with requests in flight is safe.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) policy: ArcSwap<Box<dyn Policy>>,
    pub(crate) workers: Workers,
    teams: Teams,
    pub(crate) pollers: Pollers,
    pub(crate) birthplace: Birthplace,
    /// Each is an `Arc<dyn Driver<O>>`.
    drivers: Vec<Arc<dyn Any + Send + Sync>>,
    /// Each is a `Drivers<O>` that an algorithm crate added. A forked child keeps them, since it may
    /// be unable to load the plugins again.
    added: ArcSwap<Vec<Arc<dyn Any + Send + Sync>>>,
    topology: OnceLock<Arc<Topology>>,
    registry: Mutex<Registry>,
    /// What stands in for it in a forked child.
    heir: OnceLock<Engine>,
}

#[derive(Default)]
struct Registry {
    /// Each is an `Arc<Pool<O>>`.
    pools: Vec<Box<dyn Any + Send>>,
    contexts: Vec<Arc<Context>>,
    problems: Vec<Error>,
}

impl Engine {
    /// Starts from the defaults, whatever the environment says.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::new()
    }

    fn new(
        settings: Settings,
        policy: Arc<Box<dyn Policy>>,
        drivers: Vec<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        Self(Arc::new(Shared {
            policy: ArcSwap::new(policy),
            workers: Workers::new(settings.threads),
            teams: Teams::default(),
            pollers: Pollers::new(&settings.pollers),
            birthplace: Birthplace::here(),
            drivers,
            added: ArcSwap::default(),
            topology: settings.topology.clone().map_or_else(OnceLock::new, OnceLock::from),
            registry: Mutex::default(),
            heir: OnceLock::new(),
            settings,
        }))
    }

    /// The process's default engine, built on first use by [`EngineBuilder::from_env`].
    pub fn shared() -> Result<Self> {
        static SHARED: OnceLock<Result<Engine>> = OnceLock::new();
        SHARED.get_or_init(|| EngineBuilder::from_env()?.build()).clone()
    }

    /// This engine, or in a forked child one like it.
    fn live(&self) -> &Self {
        let Shared { settings, policy, drivers, added, heir, birthplace, .. } = &*self.0;
        if !birthplace.is_an_ancestor() {
            return self;
        }
        let heir = heir.get_or_init(|| {
            let heir = Self::new(settings.clone(), policy.load_full(), drivers.clone());
            heir.0.added.store(added.load_full());
            heir
        });
        heir.live()
    }

    /// How many threads work on CPU requests at most, a waiting caller that helps included.
    pub fn threads(&self) -> usize {
        self.0.settings.threads
    }

    /// Runs `lead` on this thread, with up to `most` workers that it can [set](Team::call) to repeat
    /// `step`. Algorithm crates call this to share out work on borrowed memory: no step runs once
    /// it has returned or unwound.
    ///
    /// On a NUMA machine the workers are those nearest to the address `near`, which is not read.
    /// They may be busy and never come, so `lead` must be able to do all the work. A step should
    /// be short and never wait; one that panics counts as `false`.
    pub fn with_team<T>(
        &self,
        near: *const u8,
        most: usize,
        step: impl Fn() -> bool + Sync,
        lead: impl FnOnce(&Team<'_>) -> T,
    ) -> T {
        let engine = &*self.live().0;
        engine.teams.lend(engine, (near, most), &step, lead)
    }

    /// Replaces the policy. Requests in flight stay where they are.
    pub fn set_policy(&self, policy: impl Policy) {
        self.live().0.policy.store(Arc::new(Box::new(policy)));
    }

    /// What every context has done so far.
    pub fn stats(&self) -> Stats {
        let registry = self.live().0.registry.lock();
        let contexts = registry.contexts.iter().map(|context| ContextStats::of(context)).collect();
        let mut unusable = registry.problems.clone();
        for cause in registry.contexts.iter().filter_map(|context| context.gate.open_failure()) {
            if unusable.iter().all(|known| known.cause() != cause.cause()) {
                unusable.push(cause);
            }
        }
        Stats { contexts, unusable }
    }

    /// Binds `setup` to the contexts that can serve it. Algorithm crates call this.
    ///
    /// The first session of an operation makes all its contexts, on the builder's drivers and on
    /// those from `builtin`.
    pub fn session<O: Operation>(
        &self,
        setup: impl Into<Arc<O::Setup>>,
        options: SessionOptions,
        builtin: BuiltinDrivers<O>,
    ) -> Result<Session<O>> {
        let engine = self.live();
        Session::new(engine.clone(), engine.0.pool(builtin)?, setup.into(), options, builtin)
    }
}

impl Shared {
    fn pool<O: Operation>(&self, builtin: BuiltinDrivers<O>) -> Result<Arc<Pool<O>>> {
        let mut registry = self.registry.lock();
        if let Some(pool) = registry.pools.iter().find_map(|any| any.downcast_ref::<Arc<Pool<O>>>())
        {
            return Ok(pool.clone());
        }
        // Results are checked against the crate's CPU driver even if that is to take no requests.
        let left_out = match self.settings.builtin_drivers {
            true => Vec::new(),
            false => builtin(Wanted { plugins: &[], builtin: true })?,
        };
        let reference = left_out.iter().find_map(|driver| driver.reference());
        let builtin = self.added_drivers(builtin)?;
        let named = self.drivers.iter().filter_map(|any| any.downcast_ref::<Arc<dyn Driver<O>>>());
        let pool = Arc::new(Pool::open(
            self,
            named.cloned().chain(builtin),
            reference,
            registry.contexts.len(),
        ));
        registry.contexts.extend(pool.ports.iter().map(|port| port.context.clone()));
        registry.problems.extend(pool.problems.iter().cloned());
        registry.pools.push(Box::new(pool.clone()));
        Ok(pool)
    }

    /// Call with the registry locked.
    fn added_drivers<O: Operation>(&self, builtin: BuiltinDrivers<O>) -> Result<Drivers<O>> {
        let mut added = Vec::clone(&self.added.load());
        if let Some(drivers) = added.iter().find_map(|any| any.downcast_ref::<Drivers<O>>()) {
            return Ok(drivers.clone());
        }
        let Settings { plugins, builtin_drivers, .. } = &self.settings;
        let drivers = builtin(Wanted { plugins, builtin: *builtin_drivers })?;
        added.push(Arc::new(drivers.clone()));
        self.added.store(Arc::new(added));
        Ok(drivers)
    }

    pub(crate) fn topology(&self) -> &Topology {
        self.shared_topology()
    }

    pub(crate) fn shared_topology(&self) -> &Arc<Topology> {
        self.topology.get_or_init(|| Arc::new(Topology::load()))
    }

    /// The caller's node. The topology is loaded wherever there is a choice to make.
    #[inline]
    pub(crate) fn current_node(&self) -> u32 {
        self.topology.get().map_or(0, |topology| topology.current_node())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.0.settings).finish()
    }
}
