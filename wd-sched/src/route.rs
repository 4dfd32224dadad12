//! Which contexts may run a request.

use std::{iter, ops::RangeInclusive, sync::Arc};

use wd_core::{Error, ErrorKind, Operation, driver::DeviceClass};

use crate::{
    Context, Mode, Preference, SessionOptions, Verify,
    context::Rate,
    declines::Declines,
    engine,
    policy::{Candidates, CheckCost, PresentCandidates},
    pool::Pool,
};

/// The contexts for one kind of task in one mode, worked out once per session.
pub(crate) struct RouteTable {
    /// For the shortest inputs. Often it is the only one.
    first: Route,
    /// In rising order. The last route of all reaches `usize::MAX`.
    others: Vec<Route>,
}

/// The contexts for one range of input lengths.
pub(crate) struct Route {
    shortest: usize,
    pub(crate) longest: usize,
    pub(crate) candidates: Candidates,
    /// Whether there are several candidates, and all are always there.
    pub(crate) has_fixed_choice: bool,
    /// If there are several and some come and go, those that the policy sees.
    pub(crate) present: Option<PresentCandidates>,
    /// For each candidate, its index in the pool.
    queues: Vec<usize>,
    /// The one candidate, if there is no choice to make.
    pub(crate) only: Option<(usize, Arc<Context>)>,
    /// The CPU queue that takes over what another could not do. It need not be a candidate.
    pub(crate) fallback: Option<usize>,
    /// They are kept only if there is a fallback.
    pub(crate) declines: Declines,
}

impl RouteTable {
    pub(crate) fn new<O: Operation>(
        engine: &engine::Shared,
        pool: &Pool<O>,
        (setup, task): (&O::Setup, O::Task),
        mode: Mode,
        SessionOptions { preference, verify, .. }: SessionOptions,
    ) -> Self {
        let accepted: Vec<Option<RangeInclusive<usize>>> =
            pool.devices.iter().map(|device| device.capabilities().accepts(setup, task)).collect();
        let edges =
            accepted.iter().flatten().flat_map(|r| [r.start().checked_sub(1), Some(*r.end())]);
        let mut edges: Vec<usize> = edges.flatten().chain([usize::MAX]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut next_shortest = 0;
        let route = |longest: usize| {
            let shortest = std::mem::replace(&mut next_shortest, longest.wrapping_add(1));
            let eligible = |&queue: &usize| {
                let queue = &pool.queues[queue];
                queue.context.mode().is_none_or(|only| only == mode)
                    && queue.lane == O::lane(task)
                    && preference.allows(queue.context.device().class)
                    && accepted[queue.device.index]
                        .as_ref()
                        .is_some_and(|range| range.contains(&longest))
            };
            let is_cpu =
                |&queue: &usize| pool.queues[queue].context.device().class == DeviceClass::Cpu;
            let (mut cpu, mut queues): (Vec<_>, Vec<_>) =
                (0..pool.queues.len()).filter(eligible).partition(is_cpu);
            let rank = |&queue: &usize| pool.queues[queue].context.device().rank;
            let fallback = cpu.iter().copied().rev().min_by_key(rank);
            // They share the same cores, so a lesser one has nothing to add.
            let highest = cpu.iter().map(rank).max();
            cpu.retain(|queue| Some(rank(queue)) == highest);
            if preference != Preference::PreferHardware || queues.is_empty() {
                queues.extend(cpu);
            }
            let contexts = queues.iter().map(|&queue| pool.queues[queue].context.clone()).collect();
            // Most machines have only the CPU, and need not read their topology.
            let topology = (queues.len() > 1).then(|| engine.topology());
            let check_cost = |&queue: &usize| {
                (verify != Verify::Never && !pool.queues[queue].device.is_trusted)
                    .then(|| CheckCost { rate: Rate::default(), backlog: pool.checks.backlog() })
                    .map(Arc::new)
            };
            let only = match queues[..] {
                [queue] => Some((queue, pool.queues[queue].context.clone())),
                _ => None,
            };
            let is_fixed = queues.iter().all(|&it| pool.queues[it].context.presence().is_none());
            Route {
                has_fixed_choice: queues.len() > 1 && is_fixed,
                present: (queues.len() > 1 && !is_fixed).then(PresentCandidates::default),
                only,
                shortest,
                longest,
                candidates: Candidates::new(
                    contexts,
                    mode,
                    queues.iter().map(check_cost).collect(),
                    topology,
                ),
                queues,
                fallback,
                declines: Declines::default(),
            }
        };
        let mut routes = edges.into_iter().map(route);
        Self { first: routes.next().expect("`usize::MAX` is an edge"), others: routes.collect() }
    }

    #[inline(always)]
    fn routes(&self) -> impl DoubleEndedIterator<Item = &Route> + Clone {
        iter::once(&self.first).chain(&self.others)
    }

    #[inline(always)]
    pub(crate) fn for_length(&self, len: usize) -> &Route {
        let mut routes = self.routes();
        routes.find(|route| len <= route.longest).expect("the last route has no upper end")
    }

    /// Every queue that it may use.
    pub(crate) fn queues(&self) -> impl Iterator<Item = usize> {
        self.routes().flat_map(|route| route.queues.iter().chain(&route.fallback)).copied()
    }

    /// The first unbroken range of lengths that have somewhere to go.
    pub(crate) fn lengths(&self) -> Option<RangeInclusive<usize>> {
        let served = self.routes().skip_while(|route| route.queues.is_empty());
        let shortest = served.clone().next()?.shortest;
        Some(shortest..=served.take_while(|route| !route.queues.is_empty()).last()?.longest)
    }

    /// Why a request of `len` bytes has nowhere to go.
    #[cold]
    pub(crate) fn refusal<O: Operation>(&self, pool: &Pool<O>, len: usize) -> Error {
        let mut queues = self.for_length(len).queues.iter().map(|&queue| &pool.queues[queue]);
        if let Some(cause) = queues.find_map(|queue| queue.failure()) {
            return cause;
        }
        if !self.for_length(len).queues.is_empty() {
            let cause = "every device that can do this is out of service";
            return Error::new(ErrorKind::Unavailable, cause);
        }
        let (kind, cause) = match self.routes().rfind(|route| !route.queues.is_empty()) {
            Some(&Route { longest, .. }) if len > longest => (
                ErrorKind::Limit,
                format!("the input has {len} bytes, and no engine takes more than {longest}"),
            ),
            _ => (
                ErrorKind::Unsupported,
                "no engine that may be used offers this task with these settings".into(),
            ),
        };
        let limits = pool.devices.iter().find_map(|it| it.capabilities().explain_limits());
        Error::with_message(kind, limits.map_or(cause.clone(), |it| format!("{cause}; {it}")))
    }
}

impl Route {
    #[inline]
    pub(crate) fn covers(&self, len: usize) -> bool {
        (self.shortest..=self.longest).contains(&len)
    }

    pub(crate) fn queues(&self) -> &[usize] {
        &self.queues
    }

    /// `queue`'s index among the candidates.
    pub(crate) fn index_of(&self, queue: usize) -> Option<usize> {
        self.queues.iter().position(|&other| other == queue)
    }

    /// Where the time that it takes to check `queue`'s results is kept.
    pub(crate) fn check_rate(&self, queue: usize) -> Option<&Rate> {
        self.candidates.check_rate(self.index_of(queue)?)
    }
}
