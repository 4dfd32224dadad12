//! Collective calls: one call that runs on many members, down a tree, with their outputs combined.
//!
//! Each request carries its subtree, and is answered for exactly that. A relay keeps nothing between
//! requests but its own handler's outcome, so any parent may repeat one at any time.

mod aggregator;
mod caller;
mod fanout;
mod feeds;
mod member;
mod outcome;
mod reply_cache;
#[cfg(test)]
mod simulation;
mod tree;
mod wire;

use std::{
    collections::HashMap,
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::atomic::AtomicUsize,
    time::Duration,
};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result, wait::ThreadPool};

pub use self::{
    caller::CollectiveRequest,
    member::Invocation,
    outcome::{CollectiveCall, Outcome},
    tree::Tree,
};
use self::{
    reply_cache::ReplyCache,
    wire::{RelayRequest, Report},
};
use crate::{Group, Opcode, Procedure};

const MAX_PAYLOAD_LEN: usize = 256 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const PAYLOAD_TOO_LONG: Error =
    Error::new(ErrorKind::Limit, "a collective's payload is at most 256 MiB");
const THREADS_PER_POOL: usize = 256;
const TOO_MANY_CALLS: Error =
    Error::new(ErrorKind::Limit, "256 collective calls are under way already");

/// A [`Procedure`] for many members at once, with the way to combine their outputs. All sides use the
/// same constant.
pub struct Collective<I, O> {
    procedure: Procedure<I, O>,
    combine: fn(O, O) -> O,
}

impl<I, O> Collective<I, O> {
    /// The collective with this [`Opcode`], which no plain procedure may share. `combine` gets outputs
    /// and aggregates in any order and grouping.
    pub const fn new(base: u8, version: u8, index: u16, combine: fn(O, O) -> O) -> Self {
        Self { procedure: Procedure::new(base, version, index), combine }
    }

    /// Its number.
    pub const fn opcode(self) -> Opcode {
        self.procedure.opcode()
    }

    fn wire_procedure(self) -> Procedure<RelayRequest, Report<O>> {
        let Opcode { base, version, index } = self.opcode();
        Procedure::new(base, version, index)
    }
}

impl<I, O> Clone for Collective<I, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, O> Copy for Collective<I, O> {}

impl<I, O> fmt::Debug for Collective<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collective({})", self.opcode())
    }
}

/// A node's state for collective calls. Each kind of job has its own thread pool, because it blocks
/// on jobs of the next kind and a shared pool could deadlock.
pub(crate) struct Collectives {
    joined: Mutex<HashMap<String, Group>>,
    reply_cache: Mutex<ReplyCache>,
    payload_bytes: AtomicUsize,
    callers: ThreadPool,
    relays: ThreadPool,
    handlers: ThreadPool,
    connectors: ThreadPool,
}

impl Default for Collectives {
    fn default() -> Self {
        let (joined, reply_cache, payload_bytes) = Default::default();
        let [callers, relays, handlers, connectors] =
            [(); 4].map(|()| ThreadPool::new("wd-corpc", THREADS_PER_POOL));
        Self { joined, reply_cache, payload_bytes, callers, relays, handlers, connectors }
    }
}

fn catch_panic<T>(what: &str, run: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(run))
        .map_err(|_| Error::with_message(ErrorKind::Panicked, format!("{what} panicked")))
}
