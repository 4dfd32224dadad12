//! An operation's settings, bound to the contexts that can serve them.

use std::{fmt, sync::Arc};

use wd_core::{Error, ErrorKind, Operation, Result, driver::DeviceClass};

use crate::{Channel, Engine, Mode, pool::Pool, route::Route, sync::Shortcut};

/// Which kind of engine a session's requests may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preference {
    /// Any, as the policy sees fit.
    #[default]
    Auto,
    /// Hardware where it can do the work, even if that means waiting for it. This saves CPU time.
    PreferHardware,
    /// Hardware, or else an error.
    RequireHardware,
    /// Never hardware.
    CpuOnly,
}

/// How a session's requests are scheduled.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// Which kind of engine they may use.
    pub preference: Preference,
}

/// What an algorithm crate runs its requests through. Clones are cheap, and any number of threads
/// may share one.
pub struct Session<O: Operation>(pub(crate) Arc<Shared<O>>);

pub(crate) struct Shared<O: Operation> {
    /// Apart from the rest, so that it can outlive the session if a device never lets go.
    pub(crate) setup: Arc<O::Setup>,
    /// By kind of task.
    pub(crate) shortcuts: Vec<Option<Shortcut<O>>>,
    pub(crate) sync_routes: Vec<Route>,
    pub(crate) async_routes: Vec<Route>,
    pub(crate) pool: Arc<Pool<O>>,
    pub(crate) engine: Engine,
}

impl<O: Operation> Session<O> {
    pub(crate) fn new(
        engine: Engine,
        pool: Arc<Pool<O>>,
        setup: O::Setup,
        options: SessionOptions,
    ) -> Result<Self> {
        let routes = |mode| -> Vec<Route> {
            O::KINDS
                .iter()
                .map(|&task| Route::new(&pool, &setup, task, mode, options.preference))
                .collect()
        };
        let (sync_routes, async_routes) = (routes(Mode::Sync), routes(Mode::Async));
        if sync_routes.iter().chain(&async_routes).all(Route::is_empty) {
            return Err(nothing_serves(&pool, options.preference));
        }
        let shortcuts = sync_routes.iter().map(|route| Shortcut::on(route, &pool)).collect();
        let setup = Arc::new(setup);
        Ok(Self(Arc::new(Shared { setup, shortcuts, sync_routes, async_routes, pool, engine })))
    }

    /// The settings.
    #[inline]
    pub fn setup(&self) -> &O::Setup {
        &self.0.setup
    }

    /// The engine.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Opens a channel that holds up to `depth` requests, from 1 to 65536.
    pub fn channel(&self, depth: usize) -> Result<Channel<O>> {
        Channel::new(self.clone(), depth)
    }
}

fn nothing_serves<O: Operation>(pool: &Pool<O>, preference: Preference) -> Error {
    let mut causes = pool.problems.clone();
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

impl Preference {
    pub(crate) fn allows(self, class: DeviceClass) -> bool {
        match self {
            Self::RequireHardware => class != DeviceClass::Cpu,
            Self::CpuOnly => class == DeviceClass::Cpu,
            Self::Auto | Self::PreferHardware => true,
        }
    }
}

impl<O: Operation> Clone for Session<O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<O: Operation> fmt::Debug for Session<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.setup()).finish()
    }
}
