//! The contexts that can run a request, with what is worked out about them ahead of time.

use std::{
    cmp::Reverse,
    ops::{Deref, Range},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use wd_core::{Topology, driver::DeviceClass};

use super::Placement;
use crate::{Context, Mode, Priority, context::Rate};

/// One request in this many tries a context whatever its record.
const TRIAL_PERIOD: usize = 256;

/// The contexts that can run a request, as a slice: hardware by device, then the CPU.
#[derive(Debug)]
pub struct Candidates {
    contexts: Vec<Arc<Context>>,
    rates: Vec<Arc<Rate>>,
    /// `None` where results are not checked.
    check_costs: Vec<Option<Arc<CheckCost>>>,
    /// Where the CPU's begin.
    first_cpu: usize,
    /// Each device's.
    devices: Vec<Range<usize>>,
    /// By node number. The last is for every node beyond.
    views: Vec<View>,
    /// The last winner of a search that samples, so that a good context is not lost sight of.
    pub(super) last_winner: AtomicUsize,
}

/// What checking a context's result adds to a request's time.
#[derive(Debug)]
pub(crate) struct CheckCost {
    pub(crate) rate: Rate,
    /// The input bytes that wait for their check, for each worker.
    pub(crate) backlog: Arc<AtomicU64>,
}

/// The candidates as seen from one node.
#[derive(Debug)]
struct View {
    /// Hardware by distance and rank, then servers, then the CPU.
    order: Vec<usize>,
    /// How many come first equal.
    nearest: usize,
}

impl Candidates {
    /// `contexts` has the CPU's last. Without a topology, all hardware is equally near.
    pub(crate) fn new(
        contexts: Vec<Arc<Context>>,
        mode: Mode,
        check_costs: Vec<Option<Arc<CheckCost>>>,
        topology: Option<&Topology>,
    ) -> Self {
        let is_cpu = |context: &Context| context.device().class == DeviceClass::Cpu;
        let view = |from: Option<(&Topology, u32)>| {
            let distance = |&index: &usize| match (from, contexts[index].device().node) {
                _ if is_cpu(&contexts[index]) => u32::MAX,
                _ if contexts[index].device().class == DeviceClass::Remote => u32::MAX - 1,
                (Some((topology, from)), node) => topology.distance(from, node.unwrap_or(from)),
                (None, _) => 0,
            };
            let distance =
                |index: &usize| (distance(index), Reverse(contexts[*index].device().rank));
            let mut order: Vec<usize> = (0..contexts.len()).collect();
            order.sort_by_cached_key(distance);
            let nearest =
                order.iter().take_while(|index| distance(index) == distance(&order[0])).count();
            View { order, nearest }
        };
        let nodes = topology.into_iter().flat_map(|topology| {
            let last = topology.nodes().last().map_or(0, |node| node.id);
            (0..=last).map(move |node| Some((topology, node)))
        });
        // A sync caller times the whole call, for this session's settings alone.
        let rate = |context: &Arc<Context>| match mode {
            Mode::Sync => Arc::default(),
            Mode::Async => context.rate.clone(),
        };
        let mut end = 0;
        let devices = contexts.chunk_by(|a, b| a.device() == b.device()).map(|group| {
            end += group.len();
            end - group.len()..end
        });
        Self {
            rates: contexts.iter().map(rate).collect(),
            first_cpu: contexts.iter().take_while(|context| !is_cpu(context)).count(),
            devices: devices.collect(),
            views: nodes.chain([None]).map(view).collect(),
            last_winner: AtomicUsize::new(0),
            check_costs,
            contexts,
        }
    }

    /// Those at `indices`, which share their measurements with these.
    pub(super) fn subset(&self, indices: &[usize], topology: &Topology) -> Self {
        fn pick<T: Clone>(all: &[T], indices: &[usize]) -> Vec<T> {
            indices.iter().map(|&index| all[index].clone()).collect()
        }
        let (contexts, costs) = (pick(&self.contexts, indices), pick(&self.check_costs, indices));
        let rates = pick(&self.rates, indices);
        Self { rates, ..Self::new(contexts, Mode::Async, costs, Some(topology)) }
    }

    #[inline]
    fn view(&self, node: u32) -> &View {
        &self.views[(node as usize).min(self.views.len() - 1)]
    }

    /// The indices of the hardware nearest to `node`; failing that, of the servers or else the CPU.
    #[inline]
    pub fn nearest(&self, node: u32) -> &[usize] {
        let view = self.view(node);
        &view.order[..view.nearest]
    }

    /// Every index: hardware by its distance from `node`, then servers, then the CPU.
    #[inline]
    pub fn by_distance(&self, node: u32) -> &[usize] {
        &self.view(node).order
    }

    /// The indices of the CPU's contexts.
    #[inline]
    pub fn cpu(&self) -> Range<usize> {
        self.first_cpu..self.contexts.len()
    }

    /// The indices of the named device's contexts.
    pub fn of_device(&self, name: &str) -> Range<usize> {
        let mut devices = self.devices.iter();
        devices.find(|range| self[range.start].has_device_name(name)).cloned().unwrap_or_default()
    }

    /// Nanoseconds until the context at `index` would have finished `request`, from its measured
    /// rate and its queue, with the [check](crate::Verify) of its result. It is 0 for an idle one that
    /// has not been measured, and `u64::MAX` for one that is full or out of service.
    #[inline(always)]
    pub fn expected_finish(&self, index: usize, request: &Placement) -> u64 {
        let context = &self.contexts[index];
        if !context.has_room() {
            return u64::MAX;
        }
        let work = self.rates[index].forecast(context.queued_bytes(), request.bytes);
        let Some(CheckCost { rate, backlog }) = self.check_costs[index].as_deref() else {
            return work;
        };
        // A sync caller checks its result itself, and waits for no worker.
        let backlog = if request.mode == Mode::Async { backlog.load(Ordering::Relaxed) } else { 0 };
        work + rate.forecast(backlog, request.bytes)
    }

    /// Now and then, an idle context that should have this request so that its rate stays known.
    #[inline]
    pub fn trial(&self, request: &Placement) -> Option<usize> {
        if !request.turn.is_multiple_of(TRIAL_PERIOD) || request.priority == Priority::High {
            return None;
        }
        let index = request.turn / TRIAL_PERIOD % self.len();
        (self[index].is_up() && self[index].in_flight() == 0).then(|| {
            self.rates[index].ask_for_sample();
            index
        })
    }

    #[inline]
    pub(crate) fn rate(&self, index: usize) -> &Rate {
        &self.rates[index]
    }

    pub(crate) fn check_rate(&self, index: usize) -> Option<&Rate> {
        Some(&self.check_costs[index].as_ref()?.rate)
    }
}

impl Deref for Candidates {
    type Target = [Arc<Context>];

    #[inline]
    fn deref(&self) -> &[Arc<Context>] {
        &self.contexts
    }
}
