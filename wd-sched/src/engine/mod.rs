//! The engine.

pub(crate) mod builder;
pub(crate) mod environment;

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock},
};

use arc_swap::ArcSwap;
pub use builder::{EngineBuilder, WaitMode};
pub(crate) use builder::{Settings, check_count};
use wd_core::wait::lock::Mutex;
use wd_core::{
    Error, ForkCheck, Operation, Result, Topology,
    driver::{DeviceClass, DeviceInfo, Driver, Wanted},
};

use crate::{
    Context, ContextStats, Policy, Session, SessionOptions, Stats, Team,
    compute::{Tasks, Teams, WorkerPool},
    health::DeviceHealth,
    pollers::Pollers,
    pool::{Pool, is_same_device},
};

/// Lists the drivers that an algorithm crate adds to an engine.
pub type BuiltinDrivers<O> = fn(Wanted<'_>) -> Result<Drivers<O>>;

type Drivers<O> = Vec<Arc<dyn Driver<O>>>;

/// Pools of contexts, a policy and threads. Clones share them.
///
/// Engines share nothing with each other. One lives until its last clone, session, channel and
/// future are gone, so dropping it with requests in flight is safe.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) policy: ArcSwap<Box<dyn Policy>>,
    pub(crate) workers: WorkerPool,
    teams: Teams,
    tasks: OnceLock<Tasks>,
    pub(crate) pollers: Pollers,
    pub(crate) fork: ForkCheck,
    /// Each is an `Arc<dyn Driver<O>>`.
    drivers: Vec<Arc<dyn Any + Send + Sync>>,
    /// Each is a `Drivers<O>` that an algorithm crate added. A forked child keeps them, since it may
    /// be unable to load the plugins again.
    added: ArcSwap<Vec<Arc<dyn Any + Send + Sync>>>,
    topology: OnceLock<Arc<Topology>>,
    registry: Mutex<Registry>,
    health: Mutex<Vec<(DeviceInfo, Arc<DeviceHealth>)>>,
    /// What stands in for it in a forked child.
    after_fork: OnceLock<Engine>,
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
            workers: WorkerPool::new(settings.threads),
            teams: Teams::default(),
            tasks: OnceLock::new(),
            pollers: Pollers::new(&settings.pollers),
            fork: ForkCheck::new(),
            drivers,
            added: ArcSwap::default(),
            topology: settings.topology.clone().map_or_else(OnceLock::new, OnceLock::from),
            registry: Mutex::default(),
            health: Mutex::default(),
            after_fork: OnceLock::new(),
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
        let Shared { settings, policy, drivers, added, after_fork, fork, .. } = &*self.0;
        if !fork.is_forked_child() {
            return self;
        }
        let after_fork = after_fork.get_or_init(|| {
            let after_fork = Self::new(settings.clone(), policy.load_full(), drivers.clone());
            after_fork.0.added.store(added.load_full());
            after_fork
        });
        after_fork.live()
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

    /// Runs `task` on a worker, or on this thread if none can start. Algorithm crates call this for the
    /// steps of a stream. It should be short, and hold the engine, or it may never run.
    #[doc(hidden)]
    pub fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        let engine = &*self.live().0;
        engine.tasks.get_or_init(|| Tasks::new(&engine.workers)).spawn(Box::new(task));
    }

    /// Replaces the policy. Requests in flight stay where they are.
    pub fn set_policy(&self, policy: impl Policy) {
        self.live().0.policy.store(Arc::new(Box::new(policy)));
    }

    /// The NUMA nodes that it places work by.
    pub fn topology(&self) -> &Topology {
        self.live().0.topology()
    }

    /// What every context has done so far.
    pub fn stats(&self) -> Stats {
        let registry = self.live().0.registry.lock();
        let shown = registry.contexts.iter().filter(|context| !context.is_vacant());
        let contexts = shown.clone().map(|context| ContextStats::of(context)).collect();
        let mut unusable = registry.problems.clone();
        for cause in shown.filter_map(|it| it.absence().or_else(|| it.open_failure())) {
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
        let lanes = registry.contexts.iter().map(|context| context.operation());
        self.settings.check_quotas(&Vec::from_iter(lanes.chain(O::LANES.iter().copied())))?;
        // Results are checked against the crate's CPU driver even if that is to take no requests.
        let left_out = match self.settings.builtin_drivers {
            true => Vec::new(),
            false => builtin(Wanted::new(&[], true))?,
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
        registry.contexts.extend(pool.queues.iter().map(|queue| queue.context.clone()));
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
        let drivers = builtin(Wanted::new(plugins, *builtin_drivers))?;
        added.push(Arc::new(drivers.clone()));
        self.added.store(Arc::new(added));
        Ok(drivers)
    }

    /// The health of a device, which all operations on it share, even through different drivers.
    ///
    /// Models may share a name, so `namesakes` counts the devices of that name before this one.
    pub(crate) fn health_of(&self, device: &DeviceInfo, namesakes: usize) -> Arc<DeviceHealth> {
        let mut known = self.health.lock();
        let mut same = known.iter().filter(|(other, _)| is_same_device(other, device));
        if let Some((_, health)) = same.nth(namesakes) {
            return health.clone();
        }
        // A server has other clients, whose work we cannot see.
        let factor = if device.class == DeviceClass::Remote { 5 } else { 1 };
        let hang_timeout = self.settings.hang_timeout.saturating_mul(factor);
        let health = Arc::new(DeviceHealth::new(hang_timeout, self.settings.quarantine_limit));
        known.push((device.clone(), health.clone()));
        health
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
