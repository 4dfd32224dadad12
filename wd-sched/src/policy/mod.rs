//! Policies choose a context for each request.

use std::{ops::Deref, sync::Arc};

use crate::{Context, Mode};

/// Chooses among the contexts that can run a request. It does nothing else: if its choice is full
/// or out of service, the engine takes another.
///
/// It is called on the submitting thread, often, and only when there is a choice to make. It must
/// not call into the engine.
pub trait Policy: Send + Sync + 'static {
    /// Returns an index into `candidates`, which is never empty. A larger number wraps around.
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize;
}

/// What a policy knows about a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Placement {
    /// The length of its input.
    pub bytes: usize,
    /// Whether the caller waits for it.
    pub mode: Mode,
    /// Goes up by one with each request of a channel, or each sync call of a thread. It lets a
    /// policy rotate without a shared counter.
    pub turn: usize,
}

/// The contexts that can run a request, as a slice.
#[derive(Debug)]
pub struct Candidates {
    contexts: Vec<Arc<Context>>,
}

impl Candidates {
    pub(crate) fn new(contexts: Vec<Arc<Context>>) -> Self {
        Self { contexts }
    }
}

impl Deref for Candidates {
    type Target = [Arc<Context>];

    #[inline]
    fn deref(&self) -> &[Arc<Context>] {
        &self.contexts
    }
}

/// Takes the candidates in turn, request by request.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

impl Policy for RoundRobin {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        request.turn % candidates.len()
    }
}
