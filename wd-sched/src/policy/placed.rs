//! Policies that go by place and not by load.

use super::{Candidates, Placement, Policy};

/// Takes the candidates in turn, request by request.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

impl Policy for RoundRobin {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        request.turn % candidates.len()
    }
}

/// Always takes the candidate with this index, and waits when it is full. Index 0 is the first
/// accelerator's first context, or the CPU's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fixed(pub usize);

impl Policy for Fixed {
    fn choose(&self, _: &Placement, _: &Candidates) -> usize {
        self.0
    }

    fn may_overflow(&self) -> bool {
        false
    }
}

/// Takes one device's contexts in turn, and waits when they are full. What that device cannot do
/// goes to the CPU, if the session allows it.
#[derive(Clone, Debug)]
pub struct OnDevice(String);

impl OnDevice {
    /// For the device with this name, such as `hisi_zip-1`.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }
}

impl Policy for OnDevice {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        let choices = [candidates.of_device(&self.0), candidates.cpu()];
        let range =
            choices.into_iter().find(|range| !range.is_empty()).unwrap_or(0..candidates.len());
        range.start + request.turn % range.len()
    }

    fn may_overflow(&self) -> bool {
        false
    }
}

/// Takes the hardware on the caller's node in turn, or else the nearest. It follows a thread that
/// moves.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumaAffine;

impl Policy for NumaAffine {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        OnNode(request.node).choose(request, candidates)
    }
}

/// Like [`NumaAffine`], for this node wherever the caller runs.
#[derive(Clone, Copy, Debug)]
pub struct OnNode(pub u32);

impl Policy for OnNode {
    fn choose(&self, request: &Placement, candidates: &Candidates) -> usize {
        let nearest = candidates.nearest(self.0);
        let chosen = nearest[request.turn % nearest.len()];
        if candidates[chosen].has_room() {
            return chosen;
        }
        let mut others = candidates.by_distance(self.0).iter().copied();
        // The engine does the same from the caller's node, and counts the fallback.
        others
            .find(|&index| self.0 != request.node && candidates[index].has_room())
            .unwrap_or(chosen)
    }
}
