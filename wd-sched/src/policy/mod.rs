//! Policies choose a context for each request.
//!
//! | Policy | Chooses |
//! |---|---|
//! | [`Adaptive`], the default | the quickest nearby engine when idle, and like [`Throughput`] under load |
//! | [`Throughput`] | the earliest expected finish anywhere |
//! | [`NumaAffine`], [`OnNode`] | the hardware nearest to the caller, or to a node |
//! | [`OnDevice`], [`Fixed`] | one device, or one context |
//! | [`RoundRobin`] | each in turn |

mod candidates;
mod measured;
mod placed;
mod present;

pub use candidates::Candidates;
pub(crate) use candidates::CheckCost;
pub use measured::{Adaptive, Throughput};
pub use placed::{Fixed, NumaAffine, OnDevice, OnNode, RoundRobin};
pub(crate) use present::PresentCandidates;

use crate::{Mode, Priority};

/// Chooses among the contexts that can run a request. It does nothing else: if its choice is full
/// or out of service, the engine takes the nearest other one.
///
/// It is called on a thread that submits or polls, often, and only when there is a choice to make. It must
/// not call into the engine.
pub trait Policy: Send + Sync + 'static {
    /// Returns an index into `candidates`, which is never empty. A larger number wraps around.
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize;

    /// Whether a request may go elsewhere when the chosen context is full. If not, it waits.
    fn may_overflow(&self) -> bool {
        true
    }
}

/// What a policy knows about a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Placement {
    /// Its size: the length of its input, or for a fill that of its destination.
    pub bytes: usize,
    /// Whether the caller waits for it.
    pub mode: Mode,
    /// Its class.
    pub priority: Priority,
    /// The NUMA node on which the calling thread runs now.
    pub node: u32,
    /// Goes up by one with each request of a channel, or each sync call of a thread. It lets a
    /// policy rotate without a shared counter.
    pub turn: usize,
}
