//! Choosing the context for one run of a request. Sync calls and channels both come through here.

use std::time::{Duration, Instant};

use wd_core::{Operation, driver::DeviceClass};

use crate::{
    Fallback, Mode, Priority,
    context::Admission,
    policy::{Candidates, Placement, PresentCandidates},
    pool::Pool,
    route::Route,
    session,
};

/// A request with nowhere else to go waits this long for a context to be reopened.
const REOPEN_WAIT: Duration = Duration::from_millis(200);

/// A request that needs a place.
#[derive(Clone, Copy)]
pub(crate) struct PlacementRequest {
    pub(crate) bytes: usize,
    pub(crate) mode: Mode,
    pub(crate) priority: Priority,
    pub(crate) admission: Admission,
    /// A count of its submitter's requests, by which policies rotate.
    pub(crate) turn: usize,
    /// The queue at which its last run failed.
    pub(crate) failed_at: Option<usize>,
    /// Whether the caller may wait for a device to open a queue. A poll may not.
    pub(crate) may_wait: bool,
}

/// Where a request goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// To this queue, where a place is now reserved.
    Queue(usize),
    /// Nowhere yet: wait for room, or for a context to come back.
    Busy,
    /// Nowhere.
    Nowhere,
}

impl<O: Operation> session::Shared<O> {
    /// Reserves places for `requests` of `bytes` in all, if there is no choice to make and the one queue
    /// has room. If not, the caller goes on to [`place`](Self::place).
    #[inline(always)]
    pub(crate) fn place_without_choice(
        &self,
        route: &Route,
        requests: usize,
        bytes: usize,
        priority: Priority,
    ) -> Option<usize> {
        let (queue, context) = route.only.as_ref().filter(|_| !route.declines.is_any())?;
        context.admit_all(requests, bytes, priority.into()).then_some(*queue)
    }

    /// Asks the policy, if there is a choice, and reserves a place.
    pub(crate) fn place(&self, route: &Route, request: &PlacementRequest) -> Place {
        if let Some(queue) = request.failed_at
            && let Some(place) = self.place_retry(route, queue, request)
        {
            return place;
        }
        let chosen = if route.has_fixed_choice {
            self.ask_policy(&route.candidates, request)
        } else {
            route.present.as_ref().map_or(0, |present| self.ask_among(present, route, request))
        };
        if route.declines.is_any()
            && let Some(place) = self.place_past_decliner(route, request, chosen)
        {
            return place;
        }
        match route.candidates.get(chosen) {
            Some(context) if context.admit(request.bytes, request.admission) => {
                Place::Queue(route.queues()[chosen])
            }
            _ => self.place_elsewhere(route, request, chosen),
        }
    }

    /// The fallback's place, if the chosen context's device has declined too much to be asked now.
    #[cold]
    fn place_past_decliner(
        &self,
        route: &Route,
        request: &PlacementRequest,
        chosen: usize,
    ) -> Option<Place> {
        let (pool, PlacementRequest { bytes, admission, may_wait, .. }) = (&*self.pool, *request);
        let chosen = &pool.queues[route.queues()[chosen.checked_rem(route.queues().len())?]];
        let fallback = route.fallback.filter(|_| route.declines.skips(chosen.device.index))?;
        let place = Place::at(pool, fallback, bytes, admission, may_wait);
        if let Place::Queue(_) = place {
            chosen.context.counters.add_fallback(Fallback::Declined);
        }
        Some(place)
    }

    #[cold]
    fn ask_among(
        &self,
        present: &PresentCandidates,
        route: &Route,
        request: &PlacementRequest,
    ) -> usize {
        let all = (&route.candidates, self.pool.presence_changes());
        present.choose(all, self.engine.0.topology(), |present| self.ask_policy(present, request))
    }

    #[inline(always)]
    fn ask_policy(&self, candidates: &Candidates, request: &PlacementRequest) -> usize {
        let (engine, &PlacementRequest { bytes, mode, priority, turn, .. }) =
            (&self.engine.0, request);
        let request = Placement { bytes, mode, priority, node: engine.current_node(), turn };
        engine.policy.load().choose(&request, candidates)
    }

    /// The chosen context is full, is out of service or has no queue yet.
    #[cold]
    fn place_elsewhere(&self, route: &Route, request: &PlacementRequest, chosen: usize) -> Place {
        let (engine, pool, queues) = (&self.engine.0, &*self.pool, route.queues());
        let PlacementRequest { bytes, admission, may_wait, .. } = *request;
        // A policy may give any index.
        let Some(chosen) = chosen.checked_rem(queues.len()) else { return Place::Nowhere };
        let was_on_standby = route.candidates[chosen].is_on_standby();
        match Place::at(pool, queues[chosen], bytes, admission, may_wait) {
            Place::Nowhere => {}
            // A context on standby is not full. Its queue is being opened.
            Place::Busy if engine.policy.load().may_overflow() && !was_on_standby => {}
            place => return place,
        }
        let first = &route.candidates[chosen];
        let cause = if first.is_up() { Fallback::Full } else { Fallback::Down };
        let mut nearest = route.candidates.by_distance(engine.current_node()).iter();
        let place = match nearest
            .find(|&&index| pool.admit(queues[index], bytes, admission, may_wait))
        {
            Some(&index) if index == chosen => return Place::Queue(queues[index]),
            Some(&index) => Place::Queue(queues[index]),
            None if route.candidates.iter().any(|context| context.is_up()) => Place::Busy,
            None => match route.fallback {
                Some(queue) => Place::at(pool, queue, bytes, admission, may_wait),
                None if self.waits_for_queue(route, may_wait) || is_back_soon(route) => Place::Busy,
                None => Place::Nowhere,
            },
        };
        if let Place::Queue(_) = place {
            first.counters.add_fallback(cause);
        }
        place
    }

    /// Where a request goes after `queue` has failed it. With `None` the policy chooses.
    #[cold]
    fn place_retry(
        &self,
        route: &Route,
        queue: usize,
        request: &PlacementRequest,
    ) -> Option<Place> {
        let (pool, PlacementRequest { bytes, admission, may_wait, .. }) = (&*self.pool, *request);
        if let Some(fallback) = route.fallback {
            return Some(Place::at(pool, fallback, bytes, admission, may_wait));
        }
        let mut others = self.after_server(route, queue);
        // The policy spreads the requests of a server that has gone.
        let next = others.clone().next().filter(|_| pool.queues[queue].context.is_up())?;
        let free = others.find(|&other| pool.admit(other, bytes, admission, may_wait));
        Some(free.map_or_else(|| Place::at(pool, next, bytes, admission, may_wait), Place::Queue))
    }

    /// Where a request may go that the server at `queue` has declined: the other devices' working
    /// queues, from the next one on. There are none if `queue` is no server's.
    pub(crate) fn after_server<'a>(
        &'a self,
        route: &'a Route,
        queue: usize,
    ) -> impl Iterator<Item = usize> + Clone + 'a {
        let server = &self.pool.queues[queue];
        let is_server = server.context.device().class == DeviceClass::Remote;
        let (before, after) =
            route.queues().split_at(route.queues().partition_point(|&it| it < queue));
        after.iter().chain(before).copied().filter(move |&other| {
            let other = &self.pool.queues[other];
            is_server && other.device.index != server.device.index && other.context.is_up()
        })
    }

    /// Whether a device is only full, and is still worth waiting for. Meanwhile our other
    /// contexts on that device are asked for their queue.
    fn waits_for_queue(&self, route: &Route, may_wait: bool) -> bool {
        let (pool, mut full_devices, mut waits) = (&*self.pool, Vec::new(), false);
        for &index in route.queues() {
            let queue = &pool.queues[index];
            if queue.device.health.is_retired() || !queue.context.is_device_full() {
                continue;
            }
            full_devices.push(queue.device.index);
            if queue.context.waits_for_queue() {
                pool.hand_over_to(index, may_wait);
                waits = true;
            }
        }
        if !waits {
            // All together, or a backlog would wait for one lane or device after another, without end.
            let on_those = pool.queues.iter().filter(|it| full_devices.contains(&it.device.index));
            on_those.for_each(|queue| queue.context.give_up_on_queue());
        }
        waits
    }
}

fn is_back_soon(route: &Route) -> bool {
    let limit = Instant::now() + REOPEN_WAIT;
    route
        .candidates
        .iter()
        .any(|context| context.back_at().is_some_and(|at| at <= limit) && !context.is_device_full())
}

impl Place {
    /// Where a request goes that only `queue` may run.
    pub(crate) fn at<O: Operation>(
        pool: &Pool<O>,
        queue: usize,
        bytes: usize,
        admission: Admission,
        may_wait: bool,
    ) -> Self {
        let context = &pool.queues[queue].context;
        if admission == Admission::Overdue {
            context.reserve_for_overdue();
        }
        match context {
            _ if pool.admit(queue, bytes, admission, may_wait) => Self::Queue(queue),
            _ if context.is_up() => Self::Busy,
            _ => Self::Nowhere,
        }
    }
}
