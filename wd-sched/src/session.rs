//! An operation's settings, bound to the contexts that can serve them.

use std::{
    fmt,
    ops::RangeInclusive,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use wd_core::{Error, ErrorKind, ForkCheck, Operation, Request, Result};

use crate::{
    BuiltinDrivers, Channel, Engine, Mode, Pending, Preference, SessionOptions, Submitter, Terms,
    Verify, pool::Pool, route::RouteTable, sync::InlineRoute,
};

/// What an algorithm crate runs its requests through. Clones are cheap, and any number of threads
/// may share one.
pub struct Session<O: Operation> {
    pub(crate) shared: Arc<Shared<O>>,
    /// The channel behind its futures. It is outside `shared`, because it holds that.
    futures: Arc<OnceLock<Submitter<O>>>,
}

pub(crate) struct Shared<O: Operation> {
    /// Apart from the rest, so that it can outlive the session if a device never lets go.
    pub(crate) setup: Arc<O::Setup>,
    pub(crate) options: SessionOptions,
    pub(crate) id: u64,
    /// These three are by kind of task.
    pub(crate) inline_routes: Vec<Option<InlineRoute<O>>>,
    pub(crate) sync_routes: Vec<RouteTable>,
    pub(crate) async_routes: Vec<RouteTable>,
    /// Running counts, by which every nth result is checked, and every nth check gets no help from a device.
    pub(crate) untrusted_results: AtomicU64,
    pub(crate) hardware_checks: AtomicU64,
    pub(crate) pool: Arc<Pool<O>>,
    pub(crate) engine: Engine,
    pub(crate) fork: ForkCheck,
    builtin: BuiltinDrivers<O>,
    /// What stands in for it in a forked child.
    after_fork: OnceLock<Result<Session<O>>>,
}

impl<O: Operation> Session<O> {
    pub(crate) fn new(
        engine: Engine,
        pool: Arc<Pool<O>>,
        setup: Arc<O::Setup>,
        options: SessionOptions,
        builtin: BuiltinDrivers<O>,
    ) -> Result<Self> {
        Verify::from_env()?;
        let routes = |mode| -> Vec<RouteTable> {
            let route = |&task| RouteTable::new(&engine.0, &pool, (&*setup, task), mode, options);
            O::KINDS.iter().map(route).collect()
        };
        let (sync_routes, async_routes) = (routes(Mode::Sync), routes(Mode::Async));
        let mut queues: Vec<_> =
            sync_routes.iter().chain(&async_routes).flat_map(RouteTable::queues).collect();
        queues.retain(|&queue| !pool.queues[queue].context.is_vacant());
        // Compute devices come first, so that a session which has the CPU opens no queue here.
        queues.sort_by_key(|&queue| (pool.queues[queue].is_on_device(), queue));
        queues.dedup_by_key(|queue| pool.queues[*queue].device.index);
        let refusals: Option<Vec<_>> =
            queues.into_iter().map(|queue| pool.queues[queue].open_error()).collect();
        if let Some(refusals) = refusals {
            return Err(nothing_serves(&pool, options.preference, refusals));
        }
        let shared = Shared {
            inline_routes: sync_routes
                .iter()
                .map(|table| InlineRoute::of(table, &pool, options.verify))
                .collect(),
            untrusted_results: AtomicU64::new(0),
            hardware_checks: AtomicU64::new(0),
            fork: engine.0.fork,
            after_fork: OnceLock::new(),
            id: unique_id(),
            setup,
            options,
            sync_routes,
            async_routes,
            pool,
            engine,
            builtin,
        };
        Ok(Self { shared: Arc::new(shared), futures: Arc::default() })
    }

    /// This session, or in a forked child one like it.
    #[inline(always)]
    pub(crate) fn live(&self) -> Result<&Self> {
        if self.shared.fork.is_forked_child() { self.after_fork() } else { Ok(self) }
    }

    #[cold]
    fn after_fork(&self) -> Result<&Self> {
        let Shared { engine, setup, options, builtin, after_fork, .. } = &*self.shared;
        let after_fork =
            after_fork.get_or_init(|| engine.session(setup.clone(), *options, *builtin));
        after_fork.as_ref().map_err(Error::clone)?.live()
    }

    /// The settings.
    #[inline]
    pub fn setup(&self) -> &O::Setup {
        &self.shared.setup
    }

    /// How its requests are scheduled.
    pub fn options(&self) -> SessionOptions {
        self.shared.options
    }

    /// The engine.
    pub fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    /// How many contexts outside the CPU can take asynchronous requests like this one.
    pub fn hardware_contexts(&self, task: O::Task, len: usize) -> usize {
        self.shared.async_routes[O::kind(task)].for_length(len).candidates.cpu().start
    }

    /// The input lengths at which asynchronous requests of this kind can run. Of several ranges, it is
    /// the lowest.
    pub fn input_lengths(&self, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.shared.async_routes[O::kind(task)].lengths()
    }

    /// Whether every device that may get `task` with `len` bytes also takes asynchronous requests for
    /// `other`.
    pub fn devices_also_take(&self, task: O::Task, len: usize, other: O::Task) -> bool {
        let shared = &self.shared;
        let device = |queue: usize| shared.pool.queues[queue].device.index;
        let routes =
            [Mode::Sync, Mode::Async].map(|mode| shared.routes(mode, task).for_length(len));
        let mut queues = routes.iter().flat_map(|it| it.queues().iter().chain(&it.fallback));
        queues.all(|&queue| {
            shared.routes(Mode::Async, other).queues().any(|taker| device(taker) == device(queue))
        })
    }

    /// Opens a channel that holds up to `depth` requests, from 1 to 65536.
    pub fn channel(&self, depth: usize) -> Result<Channel<O>> {
        Channel::new(self.live()?.shared.clone(), depth)
    }

    /// Starts `request` at once, and returns a future of its completion that any executor can poll.
    ///
    /// A session has at most 65536 futures unfinished; one more completes with [`ErrorKind::Limit`].
    pub fn submit(&self, request: Request<O>, terms: Terms) -> Pending<O> {
        let futures = self.live().and_then(|live| match live.futures.get() {
            Some(futures) => Ok(futures),
            // Only the completions of dropped futures reach the callback.
            None => Channel::growing(live.shared.clone())
                .poll_in_background(drop)
                .map(|futures| live.futures.get_or_init(|| futures)),
        });
        match futures {
            Ok(futures) => futures.submit_future(request, terms),
            Err(error) => Pending::failed(request, error),
        }
    }
}

impl<O: Operation> Shared<O> {
    #[inline(always)]
    pub(crate) fn routes(&self, mode: Mode, task: O::Task) -> &RouteTable {
        match mode {
            Mode::Sync => &self.sync_routes[O::kind(task)],
            Mode::Async => &self.async_routes[O::kind(task)],
        }
    }
}

/// A number that no other session or channel of this process has.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

fn nothing_serves<O: Operation>(
    pool: &Pool<O>,
    preference: Preference,
    mut causes: Vec<Error>,
) -> Error {
    causes.extend(pool.problems.iter().cloned());
    if !pool.queues.iter().any(|queue| preference.allows(queue.context.device().class)) {
        causes.extend(pool.empty_drivers.iter().filter_map(|driver| driver.explain_absence()));
    }
    let causes: Vec<_> = causes.iter().map(Error::cause).collect();
    match (&causes[..], preference) {
        ([], Preference::RequireHardware) => {
            Error::new(ErrorKind::Unsupported, "no hardware offers these settings")
        }
        ([], _) => Error::new(ErrorKind::Unsupported, "no engine offers these settings"),
        _ => Error::with_message(ErrorKind::Unavailable, causes.join("; ")),
    }
}

impl<O: Operation> Clone for Session<O> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), futures: self.futures.clone() }
    }
}

impl<O: Operation> fmt::Debug for Session<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.setup()).finish()
    }
}
