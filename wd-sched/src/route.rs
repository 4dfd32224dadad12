//! Which contexts may run a request, and which one gets it.

use std::ops::RangeInclusive;

use wd_core::{Error, ErrorKind, Operation, driver::Device};

use crate::{
    Context, Mode, Preference,
    policy::{Candidates, Placement, Policy},
    pool::Pool,
};

/// The contexts for one kind of task in one mode, worked out once per session.
pub(crate) struct Route {
    /// In rising order; the last reaches `usize::MAX`.
    bands: Vec<Band>,
}

/// The contexts for one range of input lengths.
pub(crate) struct Band {
    shortest: usize,
    pub(crate) longest: usize,
    candidates: Candidates,
    /// For each candidate, its index in the pool.
    ports: Vec<usize>,
    /// The port that takes over what another could not do.
    pub(crate) fallback: Option<usize>,
}

/// Where a request goes.
pub(crate) enum Place {
    /// To this port, where a place is now reserved if it has a ring.
    Port(usize),
    /// Nowhere yet: every context in service is full.
    Busy,
    /// Nowhere: no context is in service.
    Nowhere,
}

impl Route {
    pub(crate) fn new<O: Operation>(
        pool: &Pool<O>,
        setup: &O::Setup,
        task: O::Task,
        mode: Mode,
        preference: Preference,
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
                (port.context.mode(), port.lane) == (mode, O::lane(task))
                    && preference.allows(port.context.device().class)
                    && accepted[port.device].as_ref().is_some_and(|range| range.contains(&longest))
            };
            let ports: Vec<usize> = (0..pool.ports.len()).filter(eligible).collect();
            let is_compute =
                |&port: &usize| matches!(pool.devices[pool.ports[port].device], Device::Compute(_));
            let contexts = ports.iter().map(|&port| pool.ports[port].context.clone()).collect();
            let fallback = ports.iter().copied().rfind(is_compute);
            Band { shortest, longest, candidates: Candidates::new(contexts), ports, fallback }
        };
        Self { bands: edges.into_iter().map(band).collect() }
    }

    #[inline]
    pub(crate) fn band(&self, len: usize) -> &Band {
        let mut bands = self.bands.iter();
        bands.find(|band| len <= band.longest).expect("the last band has no upper end")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bands.iter().all(|band| band.ports.is_empty())
    }

    /// Why a request of `len` bytes has nowhere to go.
    #[cold]
    pub(crate) fn refusal<O: Operation>(&self, pool: &Pool<O>, len: usize) -> Error {
        let mut ports = self.band(len).ports.iter();
        if let Some(cause) = ports.find_map(|&port| pool.ports[port].ring().failure()) {
            return cause;
        }
        match self.bands.iter().rfind(|band| !band.ports.is_empty()) {
            Some(&Band { longest, .. }) if len > longest => Error::with_message(
                ErrorKind::Limit,
                format!("the input has {len} bytes, and no engine takes more than {longest}"),
            ),
            _ => {
                Error::new(ErrorKind::Unsupported, "no engine offers this task with these settings")
            }
        }
    }
}

impl Band {
    /// The only port, if there is no choice to make.
    #[inline]
    pub(crate) fn only_port(&self) -> Option<usize> {
        match self.ports[..] {
            [port] => Some(port),
            _ => None,
        }
    }

    pub(crate) fn ports(&self) -> &[usize] {
        &self.ports
    }

    #[inline]
    pub(crate) fn lengths(&self) -> Lengths {
        Lengths { shortest: self.shortest, span: self.longest - self.shortest }
    }

    #[inline(always)]
    pub(crate) fn place(&self, policy: &dyn Policy, request: &Placement) -> Place {
        let chosen = match self.candidates.len() {
            0 | 1 => 0,
            _ => policy.choose(request, &self.candidates),
        };
        match self.candidates.get(chosen) {
            Some(context) if admit(context, request.bytes) => Place::Port(self.ports[chosen]),
            _ => self.place_from(chosen, request.bytes),
        }
    }

    /// The first candidate with room, counting from `chosen`.
    #[cold]
    fn place_from(&self, chosen: usize, bytes: usize) -> Place {
        let count = self.candidates.len();
        let mut order = (0..count).map(|step| (chosen % count + step) % count);
        match order.find(|&index| admit(&self.candidates[index], bytes)) {
            Some(index) => Place::Port(self.ports[index]),
            None if self.candidates.iter().any(|context| context.is_up()) => Place::Busy,
            None => Place::Nowhere,
        }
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

#[inline(always)]
fn admit(context: &Context, bytes: usize) -> bool {
    context.depth() == Context::UNQUEUED || context.reserve_one(bytes)
}

impl Place {
    /// Where a request goes that only `port` may run.
    pub(crate) fn at<O: Operation>(pool: &Pool<O>, port: usize, bytes: usize) -> Self {
        match &pool.ports[port].context {
            context if admit(context, bytes) => Self::Port(port),
            context if context.is_up() => Self::Busy,
            _ => Self::Nowhere,
        }
    }
}

/// Whether the fallback should try a request that failed so on another device. Devices may be
/// wrong about the data and seldom say what is wrong with it; only a lack of room is taken as read.
pub(crate) fn deserves_second_try(error: &Error) -> bool {
    error.kind() != ErrorKind::OutputFull
}
