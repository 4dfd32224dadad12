//! Which contexts may run a request, and which one gets it.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Operation, driver::DeviceClass};

use crate::{
    Fallback, Mode, Preference, SessionOptions, Verify,
    context::{Admission, Pace},
    engine,
    policy::{Candidates, CheckCost, Placement, Policy},
    pool::Pool,
};

/// A request with nowhere else to go waits this long for a context to be reopened.
const REOPEN_PATIENCE: Duration = Duration::from_millis(200);

/// The contexts for one kind of task in one mode, worked out once per session.
pub(crate) struct Route {
    /// In rising order; the last reaches `usize::MAX`.
    bands: Vec<Band>,
}

/// The contexts for one range of input lengths.
pub(crate) struct Band {
    shortest: usize,
    pub(crate) longest: usize,
    pub(crate) candidates: Candidates,
    /// For each candidate, its index in the pool.
    ports: Vec<usize>,
    /// The CPU port that takes over what another could not do. It need not be a candidate.
    pub(crate) fallback: Option<usize>,
}

/// Where a request goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// To this port, where a place is now reserved if it has a ring.
    Port(usize),
    /// Nowhere yet: wait for room, or for a context to come back.
    Busy,
    /// Nowhere.
    Nowhere,
}

impl Route {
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
        let band = |longest: usize| {
            let shortest = std::mem::replace(&mut next_shortest, longest.wrapping_add(1));
            let eligible = |&port: &usize| {
                let port = &pool.ports[port];
                port.context.mode().is_none_or(|only| only == mode)
                    && port.lane == O::lane(task)
                    && preference.allows(port.context.device().class)
                    && accepted[port.device].as_ref().is_some_and(|range| range.contains(&longest))
            };
            let is_cpu =
                |&port: &usize| pool.ports[port].context.device().class == DeviceClass::Cpu;
            let (mut cpu, mut ports): (Vec<_>, Vec<_>) =
                (0..pool.ports.len()).filter(eligible).partition(is_cpu);
            let rank = |&port: &usize| pool.ports[port].context.device().rank;
            let fallback = cpu.iter().copied().rev().min_by_key(rank);
            // They share the same cores, so a lesser one has nothing to add.
            let highest = cpu.iter().map(rank).max();
            cpu.retain(|port| Some(rank(port)) == highest);
            if preference != Preference::PreferHardware || ports.is_empty() {
                ports.extend(cpu);
            }
            let contexts = ports.iter().map(|&port| pool.ports[port].context.clone()).collect();
            // Most machines have only the CPU, and need not read their topology.
            let topology = (ports.len() > 1).then(|| engine.topology());
            let check_cost = |&port: &usize| {
                (verify != Verify::Never && !pool.ports[port].is_trusted)
                    .then(|| CheckCost { pace: Pace::default(), backlog: pool.checks.backlog() })
            };
            Band {
                shortest,
                longest,
                candidates: Candidates::new(
                    contexts,
                    mode,
                    ports.iter().map(check_cost).collect(),
                    topology,
                ),
                ports,
                fallback,
            }
        };
        Self { bands: edges.into_iter().map(band).collect() }
    }

    #[inline(always)]
    pub(crate) fn band(&self, len: usize) -> &Band {
        let mut bands = self.bands.iter();
        bands.find(|band| len <= band.longest).expect("the last band has no upper end")
    }

    /// Every port that it may use.
    pub(crate) fn ports(&self) -> impl Iterator<Item = usize> {
        self.bands.iter().flat_map(|band| band.ports.iter().chain(&band.fallback)).copied()
    }

    /// The first unbroken range of lengths that have somewhere to go.
    pub(crate) fn lengths(&self) -> Option<RangeInclusive<usize>> {
        let served = self.bands.iter().skip_while(|band| band.ports.is_empty());
        let shortest = served.clone().next()?.shortest;
        Some(shortest..=served.take_while(|band| !band.ports.is_empty()).last()?.longest)
    }

    /// Why a request of `len` bytes has nowhere to go.
    #[cold]
    pub(crate) fn refusal<O: Operation>(&self, pool: &Pool<O>, len: usize) -> Error {
        let mut rings = self.band(len).ports.iter().filter_map(|&port| pool.ports[port].try_ring());
        if let Some(cause) = rings.find_map(|ring| ring.failure()) {
            return cause;
        }
        match self.bands.iter().rfind(|band| !band.ports.is_empty()) {
            _ if !self.band(len).ports.is_empty() => Error::new(
                ErrorKind::Unavailable,
                "every device that can do this is out of service",
            ),
            Some(&Band { longest, .. }) if len > longest => Error::with_message(
                ErrorKind::Limit,
                format!("the input has {len} bytes, and no engine takes more than {longest}"),
            ),
            _ => Error::new(
                ErrorKind::Unsupported,
                "no engine that may be used offers this task with these settings",
            ),
        }
    }
}

impl Band {
    /// The only port, if there is no choice to make.
    #[inline(always)]
    pub(crate) fn only_port(&self) -> Option<usize> {
        match self.ports[..] {
            [port] => Some(port),
            _ => None,
        }
    }

    pub(crate) fn ports(&self) -> &[usize] {
        &self.ports
    }

    /// Where the time that it takes to check `port`'s results is kept.
    pub(crate) fn check_pace(&self, port: usize) -> Option<&Pace> {
        self.candidates.check_pace(self.ports.iter().position(|&other| other == port)?)
    }

    #[inline]
    pub(crate) fn lengths(&self) -> Lengths {
        Lengths { shortest: self.shortest, span: self.longest - self.shortest }
    }

    /// Returns the place, and the candidate that the policy chose.
    #[inline(always)]
    pub(crate) fn place<O: Operation>(
        &self,
        pool: &Pool<O>,
        policy: &dyn Policy,
        request: &Placement,
        admission: Admission,
    ) -> (Place, usize) {
        let chosen = match self.candidates.len() {
            0 | 1 => 0,
            _ => policy.choose(request, &self.candidates),
        };
        match self.candidates.get(chosen) {
            Some(context) if context.admit(request.bytes, admission) => {
                (Place::Port(self.ports[chosen]), chosen)
            }
            _ => {
                let chosen = chosen.checked_rem(self.candidates.len()).unwrap_or(0);
                (self.place_elsewhere(pool, policy, request, admission, chosen), chosen)
            }
        }
    }

    #[cold]
    fn place_elsewhere<O: Operation>(
        &self,
        pool: &Pool<O>,
        policy: &dyn Policy,
        request: &Placement,
        admission: Admission,
        chosen: usize,
    ) -> Place {
        let Some(first) = self.candidates.get(chosen) else { return Place::Nowhere };
        // Its index may have been out of range, its gate may just have relaxed, or it may have had
        // no queue yet.
        match Place::at(pool, self.ports[chosen], request.bytes, admission) {
            Place::Nowhere => {}
            Place::Busy if policy.may_overflow() => {}
            place => return place,
        }
        let cause = if first.is_up() { Fallback::Full } else { Fallback::Down };
        let mut order = self.candidates.by_distance(request.node).iter();
        let place =
            match order.find(|&&index| pool.admit(self.ports[index], request.bytes, admission)) {
                Some(&index) if index == chosen => return Place::Port(self.ports[index]),
                Some(&index) => Place::Port(self.ports[index]),
                None if self.candidates.iter().any(|context| context.is_up()) => Place::Busy,
                None => match self.fallback {
                    Some(port) => Place::at(pool, port, request.bytes, admission),
                    None if self.waits_for_queue(pool) || self.is_back_soon() => Place::Busy,
                    None => Place::Nowhere,
                },
            };
        if let Place::Port(_) = place {
            first.counters.add_fallback(cause);
        }
        place
    }

    /// Where a request may go that the server at `port` has declined: the other devices' working
    /// ports, from the next one on. There are none if `port` is no working server's.
    pub(crate) fn beyond_server<'a, O: Operation>(
        &'a self,
        pool: &'a Pool<O>,
        port: usize,
    ) -> impl Iterator<Item = usize> + Clone + 'a {
        let server = &pool.ports[port];
        let is_server =
            server.context.device().class == DeviceClass::Remote && server.context.is_up();
        let (before, after) =
            self.ports.split_at(self.ports.partition_point(|&other| other < port));
        after.iter().chain(before).copied().filter(move |&other| {
            let other = &pool.ports[other];
            is_server && other.device != server.device && other.context.is_up()
        })
    }

    /// Where a request goes after `port` has failed it. With `None` the policy chooses.
    #[cold]
    pub(crate) fn place_again<O: Operation>(
        &self,
        pool: &Pool<O>,
        port: usize,
        bytes: usize,
        admission: Admission,
    ) -> Option<Place> {
        if let Some(fallback) = self.fallback {
            return Some(Place::at(pool, fallback, bytes, admission));
        }
        let mut others = self.beyond_server(pool, port);
        let next = others.clone().next()?;
        let free = others.find(|&other| pool.admit(other, bytes, admission));
        Some(free.map_or_else(|| Place::at(pool, next, bytes, admission), Place::Port))
    }

    /// Whether a device is only full, and is still worth waiting for. We share our own queues.
    fn waits_for_queue<O: Operation>(&self, pool: &Pool<O>) -> bool {
        let waiting =
            self.ports.iter().filter(|&&port| pool.ports[port].context.gate.waits_for_queue());
        waiting.inspect(|&&port| pool.free_a_queue_for(port)).count() > 0
    }

    fn is_back_soon(&self) -> bool {
        let limit = Instant::now() + REOPEN_PATIENCE;
        self.candidates.iter().any(|context| {
            context.gate.back_at().is_some_and(|at| at <= limit)
                && !context.gate.open_failure().is_some_and(|cause| cause.is_busy())
        })
    }
}

/// A range of input lengths, in the form that is quickest to test.
#[derive(Clone, Copy)]
pub(crate) struct Lengths {
    shortest: usize,
    span: usize,
}

impl Lengths {
    #[inline(always)]
    pub(crate) fn covers(self, len: usize) -> bool {
        len.wrapping_sub(self.shortest) <= self.span
    }
}

impl Place {
    /// Where a request goes that only `port` may run.
    pub(crate) fn at<O: Operation>(
        pool: &Pool<O>,
        port: usize,
        bytes: usize,
        admission: Admission,
    ) -> Self {
        let context = &pool.ports[port].context;
        if admission == Admission::Overdue {
            context.gate.claim_a_place();
        }
        match context {
            _ if pool.admit(port, bytes, admission) => Self::Port(port),
            _ if context.is_up() => Self::Busy,
            _ => Self::Nowhere,
        }
    }
}
