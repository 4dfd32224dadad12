//! An operation's settings, bound to the contexts that can serve them.

use std::{
    fmt,
    ops::RangeInclusive,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use wd_core::{Error, ErrorKind, Operation, Request, Result};

use crate::{
    BuiltinDrivers, Channel, Engine, Mode, Pending, Preference, SessionOptions, Terms, Verify,
    fork::Birthplace, future::Hub, pool::Pool, route::Route, sync::Shortcut,
};

/// What an algorithm crate runs its requests through. Clones are cheap, and any number of threads
/// may share one.
pub struct Session<O: Operation> {
    pub(crate) shared: Arc<Shared<O>>,
    /// Apart from the rest, because the hub's channel holds the rest.
    hub: Arc<OnceLock<Hub<O>>>,
}

pub(crate) struct Shared<O: Operation> {
    /// Apart from the rest, so that it can outlive the session if a device never lets go.
    pub(crate) setup: Arc<O::Setup>,
    pub(crate) options: SessionOptions,
    /// These three are by kind of task.
    pub(crate) shortcuts: Vec<Shortcut<O>>,
    pub(crate) sync_routes: Vec<Route>,
    pub(crate) async_routes: Vec<Route>,
    /// These two count, so that one in so many can be picked.
    pub(crate) untrusted_results: AtomicU64,
    pub(crate) hardware_checks: AtomicU64,
    pub(crate) pool: Arc<Pool<O>>,
    pub(crate) engine: Engine,
    pub(crate) birthplace: Birthplace,
    builtin: BuiltinDrivers<O>,
    /// What stands in for it in a forked child.
    heir: OnceLock<Result<Session<O>>>,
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
        let routes = |mode| -> Vec<Route> {
            let route = |&task| Route::new(&engine.0, &pool, (&*setup, task), mode, options);
            O::KINDS.iter().map(route).collect()
        };
        let (sync_routes, async_routes) = (routes(Mode::Sync), routes(Mode::Async));
        let mut ports: Vec<_> =
            sync_routes.iter().chain(&async_routes).flat_map(Route::ports).collect();
        // Inline ports come first, so that a session which has the CPU opens no queue here.
        ports.sort_by_key(|&port| (pool.ports[port].try_ring().is_some(), port));
        ports.dedup_by_key(|port| pool.ports[*port].device);
        let refusals: Option<Vec<_>> =
            ports.into_iter().map(|port| pool.ports[port].try_ring()?.refusal()).collect();
        if let Some(refusals) = refusals {
            return Err(nothing_serves(&pool, options.preference, refusals));
        }
        let shared = Shared {
            shortcuts: sync_routes
                .iter()
                .map(|route| Shortcut::on(route, &pool, options.verify))
                .collect(),
            untrusted_results: AtomicU64::new(0),
            hardware_checks: AtomicU64::new(0),
            birthplace: engine.0.birthplace,
            heir: OnceLock::new(),
            setup,
            options,
            sync_routes,
            async_routes,
            pool,
            engine,
            builtin,
        };
        Ok(Self { shared: Arc::new(shared), hub: Arc::default() })
    }

    /// This session, or in a forked child one like it.
    #[inline(always)]
    pub(crate) fn live(&self) -> Result<&Self> {
        if self.shared.birthplace.is_an_ancestor() { self.heir() } else { Ok(self) }
    }

    #[cold]
    fn heir(&self) -> Result<&Self> {
        let Shared { engine, setup, options, builtin, heir, .. } = &*self.shared;
        let heir = heir.get_or_init(|| engine.session(setup.clone(), *options, *builtin));
        heir.as_ref().map_err(Error::clone)?.live()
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
        self.shared.async_routes[O::kind(task)].band(len).candidates.cpu().start
    }

    /// The input lengths at which asynchronous requests of this kind can run. Of several ranges, it is
    /// the lowest.
    pub fn input_lengths(&self, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.shared.async_routes[O::kind(task)].lengths()
    }

    /// Opens a channel that holds up to `depth` requests, from 1 to 65536.
    pub fn channel(&self, depth: usize) -> Result<Channel<O>> {
        Channel::new(self.live()?.shared.clone(), depth)
    }

    /// Starts `request` at once, and returns a future of its completion that any executor can poll.
    ///
    /// A session has at most 65536 futures unfinished; one more completes with [`ErrorKind::Limit`].
    pub fn submit(&self, request: Request<O>, terms: Terms) -> Pending<O> {
        let hub = self.live().and_then(|live| match live.hub.get() {
            Some(hub) => Ok(hub),
            None => Hub::open(live.shared.clone()).map(|hub| live.hub.get_or_init(|| hub)),
        });
        match hub {
            Ok(hub) => hub.submit(request, terms),
            Err(error) => Pending::failed(request, error),
        }
    }
}

fn nothing_serves<O: Operation>(
    pool: &Pool<O>,
    preference: Preference,
    mut causes: Vec<Error>,
) -> Error {
    causes.extend(pool.problems.iter().cloned());
    if !pool.ports.iter().any(|port| preference.allows(port.context.device().class)) {
        causes.extend(pool.idle_drivers.iter().filter_map(|driver| driver.explain_absence()));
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
        Self { shared: self.shared.clone(), hub: self.hub.clone() }
    }
}

impl<O: Operation> fmt::Debug for Session<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.setup()).finish()
    }
}
