//! An engine's settings.

use std::{
    any::Any, collections::BTreeSet, fmt, mem, path::PathBuf, sync::Arc, thread, time::Duration,
};

use wd_core::{Error, ErrorKind, Operation, Result, Topology, driver::Driver, wait::SPIN};

use super::Engine;
use crate::{Mode, Policy, policy::Adaptive};

pub(super) const MAX_THREADS: usize = 1024;
pub(super) const MAX_CONTEXTS: usize = 1024;

/// What a thread does while it waits for a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitMode {
    /// It never sleeps. This has the least latency, and takes a whole core.
    Spin,
    /// It sleeps at once, until an interrupt or a worker wakes it.
    Sleep,
    /// It spins this long, and then sleeps. The default is 60 µs, about the cost of being woken.
    SpinThenSleep(Duration),
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) threads: usize,
    /// `None` unless the user has asked for a number.
    pub(crate) contexts: Option<usize>,
    pub(crate) quotas: Vec<Quota>,
    /// The types of work of wd's own operations, and of the drivers that were added.
    pub(crate) lanes: Vec<&'static str>,
    pub(crate) builtin_drivers: bool,
    pub(crate) plugins: Vec<PathBuf>,
    pub(crate) spin: Duration,
    /// Nodes, with their numbers of poller threads.
    pub(crate) pollers: Vec<(u32, usize)>,
    pub(crate) hang_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) queue_threads: bool,
    pub(crate) quarantine_limit: u64,
    pub(crate) topology: Option<Arc<Topology>>,
}

/// A number of hardware contexts: the arguments of [`EngineBuilder::contexts_on`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// The NUMA node of their devices.
    pub node: u32,
    /// Whether they serve sync calls or channels.
    pub mode: Mode,
    /// Their type of work, such as `compress`.
    pub operation: String,
    /// How many.
    pub count: usize,
}

/// Settings for an [`Engine`].
#[must_use]
pub struct EngineBuilder {
    pub(super) settings: Settings,
    /// How many of the first quotas came from the environment.
    pub(super) quotas_from_env: usize,
    /// The default takes several files to work out, so it waits until it is needed.
    threads: Option<usize>,
    policy: Box<dyn Policy>,
    /// Each is an `Arc<dyn Driver<O>>`.
    drivers: Vec<Arc<dyn Any + Send + Sync>>,
}

impl EngineBuilder {
    pub(super) fn new() -> Self {
        let settings = Settings {
            threads: 1,
            contexts: None,
            quotas: Vec::new(),
            lanes: wd_core::OPERATIONS.iter().flat_map(|names| names.lanes).copied().collect(),
            builtin_drivers: true,
            plugins: Vec::new(),
            spin: SPIN,
            pollers: Vec::new(),
            hang_timeout: Duration::from_secs(2),
            idle_timeout: Duration::from_secs(2),
            queue_threads: true,
            quarantine_limit: 256 << 20,
            topology: None,
        };
        Self {
            settings,
            quotas_from_env: 0,
            threads: None,
            policy: Box::new(Adaptive::default()),
            drivers: Vec::new(),
        }
    }

    /// The policy. The default is [`Adaptive`].
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policy = Box::new(policy);
        self
    }

    /// Threads for asynchronous CPU work, from 1 to 1024. The default is one per available CPU.
    /// They start when first needed.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Opens this many contexts, from 1 to 1024, per device, mode and type of work, ahead of use, and
    /// keeps them. This overrides `WD_COMP_CTX_NUM`.
    ///
    /// By default, hardware has one context per type of work, for both modes, which holds a queue
    /// only while it is [in use](Self::idle_timeout).
    pub fn contexts(mut self, contexts: usize) -> Self {
        self.settings.quotas.drain(..mem::take(&mut self.quotas_from_env));
        self.settings.contexts = Some(contexts);
        self
    }

    /// Opens `count` hardware contexts, from 1 to 1024, for one mode and one type of work (such as
    /// `compress`), dealt out among the devices of `node`. Once this is used, that algorithm gets
    /// only the hardware contexts so named. A device on no known node counts as on node 0.
    ///
    /// The types of work are an algorithm's [`Operation::LANES`]: for compression, `compress` and
    /// `decompress`. A name that none of wd's algorithms or this builder's drivers has fails the first session.
    pub fn contexts_on(mut self, node: u32, mode: Mode, operation: &str, count: usize) -> Self {
        self.settings.quotas.push(Quota { mode, operation: operation.into(), node, count });
        self
    }

    /// Adds a driver.
    pub fn driver<O: Operation>(mut self, driver: impl Driver<O>) -> Self {
        self.settings.lanes.extend(O::LANES);
        self.drivers.push(Arc::new(Arc::new(driver) as Arc<dyn Driver<O>>));
        self
    }

    /// Adds the driver in a shared object, or those in all the `.so` files of a folder. It is loaded
    /// with an algorithm's first session, such as the first codec, which fails if loading does.
    ///
    /// A plugin is native code with all of the program's rights. Name only files that you would
    /// link into it.
    pub fn plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.plugins.push(path.into());
        self
    }

    /// Whether algorithm crates add their own drivers, such as the CPU's. They do by default.
    pub fn builtin_drivers(mut self, enabled: bool) -> Self {
        self.settings.builtin_drivers = enabled;
        self
    }

    /// What a thread does while it waits for a result.
    pub fn wait_mode(mut self, mode: WaitMode) -> Self {
        self.settings.spin = match mode {
            WaitMode::Spin => Duration::MAX,
            WaitMode::Sleep => Duration::ZERO,
            WaitMode::SpinThenSleep(spin) => spin,
        };
        self
    }

    /// Allows `threads` poller threads, from 1 to 1024, pinned to `node`. They serve futures,
    /// descriptors and background channels, each from the node nearest to where it was made, and
    /// start when first needed. By default there is one, not pinned.
    pub fn pollers(mut self, node: u32, threads: usize) -> Self {
        self.settings.pollers.retain(|&(other, _)| other != node);
        self.settings.pollers.push((node, threads));
        self
    }

    /// How long a queue may finish nothing before it counts as hung. The default is 2 seconds. Each
    /// 20 MB of the longest waiting requests adds a second. Another machine gets five times as long.
    pub fn hang_timeout(mut self, timeout: Duration) -> Self {
        self.settings.hang_timeout = timeout;
        self
    }

    /// How long a hardware queue may be idle before it is given back to its device. The default is 2
    /// seconds, and [`Duration::MAX`] keeps it. Contexts that were asked for by number keep theirs.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout;
        self
    }

    /// Whether threads may start to look after hardware queues, as by default. Without them, an idle
    /// queue is never given back, and a broken one is closed by the thread that finds it, even in a
    /// poll. A program that makes only sync calls then never gets a thread from the engine.
    pub fn queue_threads(mut self, enabled: bool) -> Self {
        self.settings.queue_threads = enabled;
        self
    }

    /// How much memory one failed device may keep before it is never used again. The default is
    /// 256 MiB. The requests that it has at that moment come on top.
    pub fn quarantine_limit(mut self, bytes: u64) -> Self {
        self.settings.quarantine_limit = bytes;
        self
    }

    /// The NUMA topology, in place of the machine's own.
    pub fn topology(mut self, topology: Topology) -> Self {
        self.settings.topology = Some(Arc::new(topology));
        self
    }

    /// Checks the settings and makes the engine. It starts no thread.
    pub fn build(self) -> Result<Engine> {
        let Self { mut settings, threads, policy, drivers, .. } = self;
        let per_cpu = || thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        settings.threads = threads.unwrap_or_else(per_cpu);
        check_count("threads", settings.threads, MAX_THREADS)?;
        check_count("contexts", settings.contexts.unwrap_or(1), MAX_CONTEXTS)?;
        settings
            .quotas
            .iter()
            .try_for_each(|quota| check_count("contexts", quota.count, MAX_CONTEXTS))?;
        settings
            .pollers
            .iter()
            .try_for_each(|&(_, threads)| check_count("pollers", threads, MAX_THREADS))?;
        if settings.hang_timeout.is_zero() {
            return Err(Error::new(ErrorKind::InvalidSetting, "the hang timeout must not be zero"));
        }
        Ok(Engine::new(settings, Arc::new(policy), drivers))
    }
}

impl Settings {
    /// Fails if contexts were asked for a type of work that is neither known nor among `more`.
    pub(crate) fn check_quotas(&self, more: &[&'static str]) -> Result<()> {
        let known = BTreeSet::from_iter(self.lanes.iter().chain(more).copied());
        let Some(quota) = self.quotas.iter().find(|it| !known.contains(&*it.operation)) else {
            return Ok(());
        };
        let known = Vec::from_iter(known).join(", ");
        let message =
            format!("contexts_on: {:?} is no type of work; there are {known}", quota.operation);
        Err(Error::with_message(ErrorKind::InvalidSetting, message))
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EngineBuilder").field(&self.threads).field(&self.settings).finish()
    }
}

pub(crate) fn check_count(name: &str, value: usize, max: usize) -> Result<()> {
    if (1..=max).contains(&value) {
        return Ok(());
    }
    let message = format!("{name} must be from 1 to {max}, not {value}");
    Err(Error::with_message(ErrorKind::InvalidSetting, message))
}
