//! The candidates whose devices are there, for a route on which some come and go.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use wd_core::Topology;

use super::Candidates;

/// It is worked out again after each change.
#[derive(Default)]
pub(crate) struct PresentCandidates(ArcSwapOption<Subset>);

struct Subset {
    /// The pool's count of changes when it was made.
    changes: u64,
    candidates: Candidates,
    /// The index of each among all candidates.
    indices: Vec<usize>,
}

impl PresentCandidates {
    /// Lets `choose` pick among those of `all` that are present, and returns the index in `all`.
    pub(crate) fn choose(
        &self,
        (all, changes): (&Candidates, u64),
        topology: &Topology,
        choose: impl FnOnce(&Candidates) -> usize,
    ) -> usize {
        let subset = self.0.load_full().filter(|subset| subset.changes == changes);
        let subset = subset.unwrap_or_else(|| {
            let indices = Vec::from_iter((0..all.len()).filter(|&index| all[index].is_present()));
            let candidates = all.subset(&indices, topology);
            let subset = Arc::new(Subset { changes, candidates, indices });
            self.0.store(Some(subset.clone()));
            subset
        });
        match subset.indices[..] {
            [] => 0,
            [only] => only,
            // A policy may give any index.
            _ => subset.indices[choose(&subset.candidates) % subset.indices.len()],
        }
    }
}
