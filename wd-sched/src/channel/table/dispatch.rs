//! From backlog and agenda into rings, with one doorbell for each.

use std::mem::{self, ManuallyDrop};

use wd_core::{
    Operation, Request,
    driver::{Call, Job},
};

use super::{Table, band_of};
use crate::{
    Mode, Policy, Priority,
    channel::{
        INHERITED,
        list::{Item, List},
        slot::Slot,
    },
    context::Admission,
    policy::Placement,
    ring::{Errand, Owner},
    route::Place,
};

/// Requests that wait for places, in order.
#[derive(Clone, Copy)]
enum Line {
    Agenda(Priority),
    Backlog,
}

/// What stays the same while a round of requests is placed.
struct Round<'a> {
    policy: &'a dyn Policy,
    node: u32,
}

impl<O: Operation> Table<O> {
    /// Starts as many waiting requests as there is room for.
    #[inline(always)]
    pub(in crate::channel) fn dispatch(&mut self) {
        if self.session.birthplace.is_an_ancestor() {
            return self.fail_waiting(&INHERITED);
        }
        if self.agenda.as_ref().is_none_or(|agenda| !agenda.has_queued()) {
            while self.start_run() {
                if self.backlog.is_empty() {
                    return;
                }
            }
        }
        self.place_each();
    }

    /// Where there is no choice to make, sends a run of like requests from the backlog straight to
    /// their port. Returns whether any went.
    #[inline(always)]
    fn start_run(&mut self) -> bool {
        let Some(first) = self.backlog.front() else { return false };
        // SAFETY: slots in the backlog are filled.
        let (kind, band) = band_of(&self.session, unsafe { first.request() });
        let Some(port) = band.only_port().filter(|_| first.history.attempts == 0) else {
            return false;
        };
        let lengths = band.lengths();
        let places = self.session.pool.ports[port]
            .context
            .reserve(self.backlog.len(), self.session.options.priority.into());
        if places == 0 {
            return false;
        }
        let mut waiting = mem::take(&mut self.backlog);
        let (started, bytes) = self.start(port, places, &mut waiting, move |request| {
            O::kind(request.task) == kind && lengths.covers(request.src.len())
        });
        mem::forget(mem::replace(&mut self.backlog, waiting));
        self.session.pool.ports[port]
            .context
            .adjust_load(started as isize - places as isize, bytes as i64);
        self.waits[Line::Backlog.number()].end();
        started > 0
    }

    /// Asks the policy about each request, class by class.
    #[inline(never)]
    fn place_each(&mut self) {
        // The table holds the session, but is borrowed whole below.
        let session = self.session.clone();
        session.pool.tend();
        let policy = session.engine.0.policy.load();
        let round = Round { policy: &***policy, node: session.engine.0.current_node() };
        for priority in [Priority::High, Priority::Normal, Priority::Background] {
            if self.agenda.is_some() {
                while self.place_next(Line::Agenda(priority), priority, &round) {}
            }
            if priority == session.options.priority {
                while self.place_next(Line::Backlog, priority, &round) {}
            }
        }
        self.start_staged();
    }

    /// Stages or fails the line's first request. Returns false if there is none, or it has to wait.
    #[inline(always)]
    fn place_next(&mut self, line: Line, priority: Priority, round: &Round<'_>) -> bool {
        let Some((mut place, kind, bytes)) =
            self.find_place(line, priority, priority.into(), round)
        else {
            self.waits[line.number()].end();
            return false;
        };
        if let Place::Busy = place {
            place = self.place_if_overdue(line, priority, round);
        }
        let port = match place {
            Place::Port(port) => port,
            Place::Busy => return false,
            Place::Nowhere => usize::MAX,
        };
        // The slot leaves its line only now, in case the policy panics.
        let slot = match (line, &mut self.agenda) {
            (Line::Agenda(priority), Some(agenda)) => {
                agenda.start_front(priority, port, Item::token)
            }
            _ => self.backlog.pop_front(),
        };
        let Some(slot) = slot else { return false };
        self.waits[line.number()].end();
        if let Some(dealings) = self.dealings.get_mut(port) {
            self.turns[kind] = self.turns[kind].wrapping_add(1);
            if dealings.staged.is_empty() {
                self.staged_ports.push(port);
            }
            dealings.staged.push_back(slot);
        } else {
            let refusal = self.session.async_routes[kind].refusal(&self.session.pool, bytes);
            // SAFETY: the slot came from a line.
            unsafe { self.fail_unstarted(slot, refusal) };
        }
        true
    }

    /// The place for the line's first request, with its kind and length.
    #[inline(always)]
    fn find_place(
        &mut self,
        line: Line,
        priority: Priority,
        admission: Admission,
        round: &Round<'_>,
    ) -> Option<(Place, usize, usize)> {
        let slot = match line {
            Line::Agenda(priority) => self.agenda.as_mut()?.front(priority)?,
            Line::Backlog => self.backlog.front()?,
        };
        // SAFETY: slots in a line are filled.
        let request = unsafe { slot.request() };
        let ((kind, band), bytes, pool) =
            (band_of(&self.session, request), request.src.len(), &*self.session.pool);
        let again = match slot.history.attempts {
            0 => None,
            // SAFETY: a slot that has run has an origin.
            _ => band.place_again(pool, unsafe { slot.origin() }.port, bytes, admission),
        };
        let place = match again {
            Some(place) => place,
            None => {
                let placement = Placement {
                    bytes,
                    mode: Mode::Async,
                    priority,
                    node: round.node,
                    turn: self.turns[kind],
                };
                band.place(pool, round.policy, &placement, admission).0
            }
        };
        Some((place, kind, bytes))
    }

    /// A line that has had nothing running for too long may take any free place.
    #[cold]
    fn place_if_overdue(&mut self, line: Line, priority: Priority, round: &Round<'_>) -> Place {
        let with_terms =
            |priority| self.agenda.as_ref().map_or(0, |agenda| agenda.running(priority));
        let running = match line {
            Line::Agenda(priority) => with_terms(priority),
            Line::Backlog => {
                let ports = self.busy_ports.iter().map(|&port| self.dealings[port].outstanding);
                let staged = self.staged_ports.iter().map(|&port| self.dealings[port].staged.len());
                let others =
                    [Priority::High, Priority::Normal, Priority::Background].map(with_terms);
                ports.chain(staged).sum::<usize>().saturating_sub(others.iter().sum())
            }
        };
        let wait = &mut self.waits[line.number()];
        if running > 0 {
            wait.end();
        } else if wait.is_overdue()
            && let Some((place, ..)) = self.find_place(line, priority, Admission::Overdue, round)
        {
            return place;
        }
        Place::Busy
    }

    #[inline]
    pub(super) fn start_staged(&mut self) {
        // In order, so that the most urgent class rings first.
        self.staged_ports.reverse();
        while let Some(port) = self.staged_ports.pop() {
            let mut staged = mem::take(&mut self.dealings[port].staged);
            self.start(port, staged.len(), &mut staged, |_| true);
        }
    }

    /// Puts the filled slots at the front of `waiting` into `port`'s ring, while `belongs` agrees
    /// and the reserved `places` last. Returns their number and their input bytes.
    #[inline(always)]
    fn start(
        &mut self,
        port: usize,
        places: usize,
        waiting: &mut List<Slot<O>>,
        belongs: impl Fn(&Request<O>) -> bool,
    ) -> (usize, u64) {
        let (session, origin) = (&*self.session, &self.origins[port]);
        let setup = &*session.setup;
        let next = move |waiting: &mut ManuallyDrop<List<Slot<O>>>| {
            // SAFETY: the slots are filled.
            waiting.front().filter(|slot| belongs(unsafe { slot.request() }))?;
            let mut slot = waiting.pop_front()?;
            slot.origin = origin;
            // SAFETY: as above.
            let Request { task, src, dst, .. } = unsafe { slot.request_mut() };
            let job = Job::new(0, Call::new(setup, *task, src, dst.room_mut()));
            Some(Errand { job, token: slot.into_token() })
        };
        // The quick way back skips both the agenda and verification.
        let by_mail =
            self.agenda.as_ref().is_some_and(|agenda| agenda.len() > 0) || session.is_checked(port);
        let (owner, ring) = (Owner::new(&self.mailbox, by_mail), session.pool.ports[port].ring());
        let dealings = &mut self.dealings[port];
        if !mem::replace(&mut dealings.is_busy, true) {
            self.busy_ports.push(port);
        }
        // Counted ahead, so that `Drop` knows of them if the driver panics.
        dealings.outstanding += places;
        let mut rest = ManuallyDrop::new(mem::take(waiting));
        // SAFETY: only the verdict brings a slot back, and `settle` leaks the buffers and the setup
        // if it says that they are held. `Drop` leaks mailbox and setup if a verdict is missing.
        let started = unsafe { ring.submit(owner, places, &mut rest, next) };
        mem::forget(mem::replace(waiting, ManuallyDrop::into_inner(rest)));
        dealings.outstanding -= places - started.0;
        started
    }
}

impl Line {
    #[inline(always)]
    fn number(self) -> usize {
        match self {
            Self::Agenda(priority) => priority as usize,
            Self::Backlog => 3,
        }
    }
}
