//! An operation's settings, bound to the contexts that can serve them.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Operation, Result};

use crate::{
    Channel, Engine, Mode,
    pool::Pool,
    route::Route,
    sync_call::{Booth, Shortcut},
};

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
    pub(crate) idle_booths: Mutex<Vec<Booth<O>>>,
    pub(crate) pool: Arc<Pool<O>>,
    pub(crate) engine: Engine,
}

impl<O: Operation> Session<O> {
    pub(crate) fn new(engine: Engine, pool: Arc<Pool<O>>, setup: O::Setup) -> Result<Self> {
        let routes = |mode| -> Vec<Route> {
            O::KINDS.iter().map(|&task| Route::new(&pool, &setup, task, mode)).collect()
        };
        let (sync_routes, async_routes) = (routes(Mode::Sync), routes(Mode::Async));
        if sync_routes.iter().chain(&async_routes).all(Route::is_empty) {
            return Err(nothing_serves(&pool));
        }
        let shortcuts = sync_routes.iter().map(|route| Shortcut::on(route, &pool)).collect();
        let (setup, idle_booths) = (Arc::new(setup), Mutex::default());
        Ok(Self(Arc::new(Shared {
            setup,
            shortcuts,
            sync_routes,
            async_routes,
            idle_booths,
            pool,
            engine,
        })))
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

fn nothing_serves<O: Operation>(pool: &Pool<O>) -> Error {
    if pool.problems.is_empty() {
        return Error::new(ErrorKind::Unsupported, "no engine offers these settings");
    }
    let causes: Vec<_> = pool.problems.iter().map(Error::cause).collect();
    Error::with_message(ErrorKind::Unavailable, causes.join("; "))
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
