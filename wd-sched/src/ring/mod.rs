//! A driver's queue, shared by many owners. Nothing that the driver reports is trusted.
#![allow(unsafe_code)]

mod call;
mod on_demand;
mod panics;
mod probe;
mod recovery;
mod tickets;

use std::{
    mem::MaybeUninit,
    os::fd::{AsRawFd, RawFd},
    slice,
    sync::Arc,
    time::Instant,
};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Done, Job},
    fault,
};

use self::{
    call::Seat,
    panics::{OpenQueue, contain},
    probe::Prober,
    tickets::Tickets,
};
pub(crate) use self::{recovery::Source, tickets::Owner};
use crate::{
    Context,
    compute::{Adapter, Stock},
    context::Label,
    mailbox::Mailbox,
    primitives::Mutex,
};

const MAX_DEPTH: usize = 1024;
/// Jobs per doorbell, and per look at the queue, at most.
const BATCH: usize = 64;

static SUBMIT: fault::Point = fault::Point::new("sched.submit", 1002);
static REAP: fault::Point = fault::Point::new("sched.reap", 1003);
const INJECTED: Error = broken("an injected fault");
const NOT_OPEN: Error = broken("its queue was idle, and has been given back");

pub(crate) struct Ring<O: Operation> {
    pub(crate) context: Arc<Context>,
    /// For a compute device, the work that a waiting thread can help with.
    pub(crate) stock: Option<Arc<dyn Stock>>,
    /// For any other, the way to a new queue.
    source: Option<Source<O>>,
    /// Each stream that has begun here holds a clone, since its state may belong to the queue.
    pub(crate) streams: Arc<()>,
    state: Mutex<State<O>>,
}

struct State<O: Operation> {
    /// Or why it was closed.
    queue: Result<OpenQueue<O>>,
    tickets: Tickets<O>,
    jobs: [MaybeUninit<Job<O>>; BATCH],
    done: [Done<O>; BATCH],
    sleepers: usize,
    prober: Prober,
    /// Since when it has had jobs and finished none.
    stalled_since: Option<Instant>,
    /// Attempts in a row to open a queue that have found the device full.
    busy_opens: u32,
    opened_at: Instant,
    /// Until when it takes no requests, so that another context can have its queue.
    drains_until: Option<Instant>,
    /// Failures since it last did its job.
    failures: u32,
    /// Where the next sync call's verdict goes.
    next_seat: Seat<O>,
    spare_seats: Vec<Seat<O>>,
}

/// A job, and the number by which its owner knows it.
pub(crate) struct Errand<O: Operation> {
    pub(crate) job: Job<O>,
    pub(crate) token: usize,
}

impl<O: Operation> Ring<O> {
    /// With no `queue`, it opens one for its first request.
    pub(crate) fn on_device(label: Label, source: Source<O>, queue: Option<OpenQueue<O>>) -> Self {
        Self { source: Some(source), ..Self::new(label, queue, 1) }
    }

    pub(crate) fn on_workers(label: Label, adapter: Adapter<O>, threads: usize) -> Self {
        Self {
            stock: Some(adapter.stock()),
            ..Self::new(label, Some(OpenQueue::new(Box::new(adapter))), threads)
        }
    }

    fn new(label: Label, queue: Option<OpenQueue<O>>, width: usize) -> Self {
        let depth = queue.as_ref().map(|queue| queue.depth().min(MAX_DEPTH));
        let context = Arc::new(Context::queued(label, depth.unwrap_or(MAX_DEPTH), width));
        if queue.is_none() {
            context.gate.stand_by();
        }
        let state = State {
            queue: queue.ok_or(NOT_OPEN),
            tickets: Tickets::new(depth.unwrap_or(0)),
            jobs: [MaybeUninit::uninit(); BATCH],
            done: std::array::from_fn(|_| Done::default()),
            sleepers: 0,
            prober: Prober::default(),
            stalled_since: None,
            busy_opens: 0,
            opened_at: Instant::now(),
            drains_until: None,
            failures: 0,
            next_seat: Seat::new(),
            spare_seats: Vec::new(),
        };
        Self {
            context,
            stock: None,
            source: None,
            streams: Arc::default(),
            state: Mutex::new(state),
        }
    }

    /// Starts the errands that `next` takes from `source`, up to the `places` that the caller has
    /// reserved. Each gets one verdict, from [`reap`](Self::reap) or by mail. Returns their number
    /// and their input bytes.
    ///
    /// # Safety
    /// `owner`, and all that a job points to, must stay valid and untouched until the verdict. The
    /// latter must stay so for ever if the verdict says that it is held.
    #[inline(always)]
    pub(crate) unsafe fn submit<S>(
        &self,
        owner: Owner<O>,
        places: usize,
        source: &mut S,
        next: impl FnMut(&mut S) -> Option<Errand<O>>,
    ) -> (usize, u64) {
        // SAFETY: our caller's promise.
        unsafe { self.submit_locked(&mut self.state.lock(), owner, places, source, next) }
    }

    /// # Safety
    /// As for [`submit`](Self::submit).
    #[inline(always)]
    unsafe fn submit_locked<S>(
        &self,
        state: &mut State<O>,
        owner: Owner<O>,
        places: usize,
        source: &mut S,
        mut next: impl FnMut(&mut S) -> Option<Errand<O>>,
    ) -> (usize, u64) {
        let (mut started, mut bytes) = (0, 0);
        loop {
            let jobs = &mut state.jobs[..BATCH.min(places - started)];
            let (count, batch_bytes) = state.tickets.issue(&owner, jobs, || next(source));
            // SAFETY: `issue` wrote that many jobs.
            let jobs: &[Job<O>] = unsafe { slice::from_raw_parts(jobs.as_ptr().cast(), count) };
            let Some(last) = jobs.last() else { return (started, bytes) };
            if state.prober.is_due(&self.context, batch_bytes) {
                state.prober.start(last.tag, last.src.len(), state.tickets.held_bytes());
            }
            let accepted = match &mut state.queue {
                Ok(_) if SUBMIT.fires().is_some() && self.source.is_some() => Err(INJECTED),
                // SAFETY: each job has a ticket, so the queue has room. Our caller keeps the memory
                // until the verdict, which waits for the queue.
                Ok(queue) => contain(|| unsafe { queue.submit(jobs) }),
                Err(cause) => Err(cause.clone()),
            };
            if let Err(cause) = accepted {
                self.abandon(state, cause, false);
            }
            (started, bytes) = (started + count, bytes + batch_bytes);
            if count < BATCH {
                return (started, bytes);
            }
        }
    }

    /// Collects what has finished. `receive` gathers `reaper`'s own successes into the value that
    /// is returned; all other verdicts go by mail.
    #[inline(always)]
    pub(crate) fn reap<T: Default>(
        &self,
        reaper: &Mailbox<O>,
        receive: impl Fn(&mut T, usize, Outcome<O>),
    ) -> T {
        self.reap_locked(&mut self.state.lock(), None, reaper, receive)
    }

    /// `report` is the answer to a first look, if one has been taken.
    #[inline(always)]
    fn reap_locked<T: Default>(
        &self,
        state: &mut State<O>,
        mut report: Option<Result<usize>>,
        reaper: &Mailbox<O>,
        receive: impl Fn(&mut T, usize, Outcome<O>),
    ) -> T {
        let mut own = T::default();
        while let Ok(queue) = &mut state.queue {
            let count = match report
                .take()
                .unwrap_or_else(|| contain(|| queue.reap(&mut state.done)))
            {
                Ok(0) => {
                    self.check_for_hang(state);
                    break;
                }
                Ok(count @ ..=BATCH) if REAP.fires().is_none() || self.source.is_none() => count,
                failure => {
                    self.refuse_report(state, failure);
                    break;
                }
            };
            // Reaping may have used up the wake-up that a sleeper waits for.
            let rearmed = state.sleepers > 0 && self.arm(state).is_some();
            state.stalled_since = None;
            if let Err(cause) = state.tickets.redeem(
                &self.context,
                &state.done[..count],
                reaper,
                &mut own,
                &receive,
            ) {
                self.abandon(state, broken(cause), false);
            } else if count < BATCH && !rearmed {
                break;
            }
        }
        if state.prober.is_running() && state.prober.check(&self.context, &state.tickets) {
            state.failures = 0;
        }
        own
    }

    #[cold]
    fn refuse_report(&self, state: &mut State<O>, report: Result<usize>) {
        let cause = match report {
            Ok(..=BATCH) => INJECTED,
            Ok(_) => broken("it reported more jobs than fit"),
            Err(cause) => cause,
        };
        self.abandon(state, cause, false);
    }

    /// Takes `owner`'s job back if it has not begun. It then gets no verdict.
    pub(crate) fn withdraw(&self, owner: &Mailbox<O>, token: usize) -> bool {
        let state = &mut *self.state.lock();
        let Ok(queue) = &mut state.queue else { return false };
        let withdraw = |tag| queue.withdraw(tag);
        let is_withdrawn =
            contain(|| Ok(state.tickets.cancel(&self.context, owner, token, withdraw)))
                .map_err(|cause| self.abandon(state, cause, false))
                .unwrap_or(false);
        if is_withdrawn {
            state.prober.reset();
            // Or the time for which it then stands empty would count towards a hang.
            state.stalled_since.take_if(|_| self.context.in_flight() == 0);
        }
        is_withdrawn
    }

    /// Asks for a wake-up until [`unwatch`](Self::unwatch). Reap once more before sleeping.
    pub(crate) fn watch(&self) -> Option<RawFd> {
        let state = &mut *self.state.lock();
        state.sleepers += 1;
        self.arm(state)
    }

    #[cold]
    #[inline(never)]
    fn arm(&self, state: &mut State<O>) -> Option<RawFd> {
        let queue = state.queue.as_mut().ok()?;
        let armed = contain(|| Ok(queue.arm().map(|fd| fd.as_raw_fd())));
        armed.map_err(|cause| self.abandon(state, cause, false)).ok()?
    }

    pub(crate) fn unwatch(&self) {
        let mut state = self.state.lock();
        state.sleepers -= 1;
        state.prober.note_attention();
    }
}

const fn broken(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}
