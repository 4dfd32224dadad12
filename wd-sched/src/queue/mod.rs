//! One queue of a device, shared by all sync calls and channels. Nothing that its driver reports is
//! trusted.
#![allow(unsafe_code)]

mod call;
mod jobs;
mod on_demand;
mod open_close;
mod panics;
mod presence;
mod recovery;
mod sampler;
mod watchdog;

use std::{
    os::fd::{AsRawFd, RawFd},
    sync::{Arc, Weak},
    time::Instant,
};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Compute, Device, Done, Job},
    fault,
    wait::{
        LONGEST_SLEEP, NAP, PollSet,
        sync::{Mutex, thread::JoinHandle},
    },
};

pub(crate) use self::panics::{OpenQueue, catch_panic};
use self::{
    call::SyncWaiter, jobs::JobTable, open_close::Transition, sampler::Sampler, watchdog::Watchdog,
};
use crate::{
    Context, Mode,
    compute::{Adapter, JobSource},
    engine,
    mailbox::Mailbox,
    pool::PoolDevice,
    sync::Staging,
};

const MAX_QUEUE_DEPTH: usize = 1024;
/// The most jobs for one doorbell, and for one call to the driver's `reap`.
pub(crate) const BATCH: usize = 64;

static SUBMIT: fault::Point = fault::Point::new("sched.submit", 1002);
static REAP: fault::Point = fault::Point::new("sched.reap", 1003);
const INJECTED: Error = broken("an injected fault");
const NOT_OPEN: Error = broken("its queue was idle, and has been given back");

/// A [`Context`] with the means to run requests on it. There are three kinds:
///
/// - a queue of a queue device, which can break and be reopened;
/// - for channels on a compute device, a queue that the worker pool serves;
/// - for sync calls on a compute device, no queue at all: they run [inline](Self::inline).
pub(crate) struct WorkQueue<O: Operation> {
    pub(crate) context: Arc<Context>,
    pub(crate) device: PoolDevice<O>,
    /// An index into [`Operation::LANES`].
    pub(crate) lane: usize,
    /// If the worker pool serves it, its jobs, which a waiting thread can help with.
    pub(crate) worker_jobs: Option<Arc<dyn JobSource>>,
    pub(crate) staging: Staging,
    /// Each stream that has begun here holds a clone, since its state may belong to the queue.
    pub(crate) streams: Arc<()>,
    this: Weak<Self>,
    state: Mutex<State<O>>,
}

struct State<O: Operation> {
    /// The driver's queue, or why there is none.
    driver: Result<OpenQueue<O>>,
    /// How many jobs that takes. It is 0 until the first is opened.
    depth: usize,
    outstanding: JobTable<O>,
    /// Room for what one call to the driver reaps.
    done: Box<[Done<O>; BATCH]>,
    /// How many threads sleep on the driver's descriptor.
    sleepers: usize,
    sampler: Sampler,
    watchdog: Watchdog,
    /// Whether a thread is opening or closing the driver's queue, which it does without the lock.
    is_in_transition: bool,
    may_start_thread: bool,
    /// A transition that its thread has not begun, and the last such thread.
    transition: Option<Transition<O>>,
    thread: Option<JoinHandle<()>>,
    /// Attempts in a row to open a queue that have found the device full.
    busy_opens: u32,
    opened_at: Instant,
    is_unused_since_opening: bool,
    /// Until when it takes no requests, so that another context can have its queue.
    drains_until: Option<Instant>,
    /// Failures since it last finished a job.
    failures: u32,
    /// A linked list of waiters that are kept between sync calls, so that those allocate nothing.
    spare_waiter: Option<Box<SyncWaiter<O>>>,
}

impl<O: Operation> WorkQueue<O> {
    /// With no `mode`, it serves both. A queue device's starts on standby.
    pub(crate) fn new(
        engine: &engine::Shared,
        id: usize,
        device: PoolDevice<O>,
        (mode, lane): (Option<Mode>, usize),
    ) -> Arc<Self> {
        let (adapter, size) = match (&device.driver, mode) {
            (Device::Queue(_), _) => (None, (Some(MAX_QUEUE_DEPTH), 1)),
            (Device::Compute(_), Some(Mode::Sync)) => (None, (None, usize::MAX / 2)),
            (Device::Compute(compute), _) => {
                let adapter = Adapter::new(compute.clone(), &engine.workers);
                (Some(adapter), (Some(Adapter::<O>::DEPTH), engine.settings.threads))
            }
        };
        let info = device.driver.capabilities().info();
        let mut context = Context::new(id, info, (mode, O::LANES[lane]), size);
        if let Device::Queue(device) = &device.driver {
            context = context.with_presence(device.presence());
            if context.is_present() { context.set_standby() } else { context.set_down(None) }
        }
        let context = Arc::new(context);
        let worker_jobs = adapter.as_ref().map(Adapter::jobs);
        let driver = adapter.map(|adapter| OpenQueue::new(Box::new(adapter)));
        let depth = driver.as_ref().map_or(0, |driver| driver.depth());
        let state = Mutex::new(State {
            driver: driver.ok_or(NOT_OPEN),
            depth,
            outstanding: JobTable::with_capacity(depth),
            done: Box::new(std::array::from_fn(|_| Done::default())),
            sleepers: 0,
            sampler: Sampler::default(),
            watchdog: Watchdog::default(),
            is_in_transition: false,
            may_start_thread: engine.settings.queue_threads,
            transition: None,
            thread: None,
            busy_opens: 0,
            opened_at: Instant::now(),
            is_unused_since_opening: true,
            drains_until: None,
            failures: 0,
            spare_waiter: None,
        });
        let (staging, streams) = Default::default();
        Arc::new_cyclic(|this| {
            let this = this.clone();
            Self { context, device, lane, worker_jobs, staging, streams, this, state }
        })
    }

    /// The function to call, if its requests run on their callers' threads.
    #[inline]
    pub(crate) fn inline(&self) -> Option<&Arc<dyn Compute<O>>> {
        match &self.device.driver {
            Device::Compute(compute) if self.worker_jobs.is_none() => Some(compute),
            _ => None,
        }
    }

    /// Whether its queue is a queue device's own.
    #[inline]
    pub(crate) fn is_on_device(&self) -> bool {
        matches!(self.device.driver, Device::Queue(_))
    }

    /// Starts `jobs`, for each of which the caller has reserved a place. Each is reported once to
    /// `owner`, with its tag as the token.
    ///
    /// # Safety
    /// All that a job points to must stay valid and untouched until it is reported, and for ever if
    /// the report says that it is held.
    #[inline]
    pub(crate) unsafe fn submit(&self, owner: &Arc<Mailbox<O>>, jobs: &mut [Job<O>]) {
        // SAFETY: our caller's promise.
        unsafe { self.submit_locked(&mut self.state.lock(), owner, jobs) }
    }

    /// # Safety
    /// As for [`submit`](Self::submit).
    #[inline(always)]
    unsafe fn submit_locked(
        &self,
        state: &mut State<O>,
        owner: &Arc<Mailbox<O>>,
        jobs: &mut [Job<O>],
    ) {
        if state.outstanding.len() + jobs.len() > state.depth {
            return self.fail_excess_jobs(state, owner, jobs);
        }
        let bytes = state.outstanding.issue(owner, jobs);
        if state.sampler.is_due(&self.context, bytes)
            && let Some(last) = jobs.last()
        {
            let size = O::size(last.task, last.src.len(), last.dst.len());
            state.sampler.start(last.tag, size, self.context.queued_bytes());
        }
        state.is_unused_since_opening = false;
        let cause = match &mut state.driver {
            Ok(_) if SUBMIT.fires().is_some() && self.is_on_device() => INJECTED,
            // SAFETY: the queue has room, and our caller keeps the memory until the report, which
            // waits for the queue.
            Ok(queue) => match catch_panic(|| unsafe { queue.submit(jobs) }) {
                Ok(()) => return,
                Err(cause) => cause,
            },
            Err(cause) => cause.clone(),
        };
        self.fail_queue(state, cause, false);
    }

    /// They were admitted to a deeper queue, which has been closed since.
    #[cold]
    fn fail_excess_jobs(&self, state: &mut State<O>, owner: &Arc<Mailbox<O>>, jobs: &mut [Job<O>]) {
        state.outstanding.reserve(jobs.len());
        state.outstanding.issue(owner, jobs);
        self.fail_queue(state, broken("it was given too many jobs"), false);
    }

    /// Posts all that has finished to its owners, which frees its places.
    pub(crate) fn reap(&self) {
        self.reap_locked(&mut self.state.lock(), None, |_, _| false);
    }

    /// Like [`reap`](Self::reap), but each success of `owner`'s is first offered to `take`, with its
    /// token, and is posted only if that returns false. `take` runs with the queue locked.
    #[inline(always)]
    pub(crate) fn reap_for(
        &self,
        owner: &Arc<Mailbox<O>>,
        take: impl FnMut(u64, Outcome<O>) -> bool,
    ) {
        self.reap_locked(&mut self.state.lock(), Some(owner), take);
    }

    #[inline(always)]
    fn reap_locked(
        &self,
        state: &mut State<O>,
        owner: Option<&Arc<Mailbox<O>>>,
        mut take: impl FnMut(u64, Outcome<O>) -> bool,
    ) {
        while let Ok(queue) = &mut state.driver {
            let count = match catch_panic(|| queue.reap(&mut state.done[..])) {
                Ok(0) => {
                    self.check_for_hang(state);
                    break;
                }
                Ok(count @ ..=BATCH) if REAP.fires().is_none() || !self.is_on_device() => count,
                failure => {
                    self.fail_after_bad_reap(state, failure);
                    break;
                }
            };
            // Reaping may have used up the wake-up that a sleeper waits for. A job that finished
            // before the new one was asked for gives none, so the queue is then reaped again.
            let may_have_more = (state.sleepers > 0 && self.arm(state).is_some()) || count == BATCH;
            let done = &state.done[..count];
            if let Err(cause) = state.outstanding.complete(&self.context, done, owner, &mut take) {
                self.fail_queue(state, broken(cause), false);
            } else if state.watchdog.note_progress() {
                self.check_for_lost_job(state);
            } else if !may_have_more {
                break;
            }
        }
        if state.sampler.is_running() && state.sampler.check(&self.context, &state.outstanding) {
            state.failures = 0;
        }
    }

    #[cold]
    fn fail_after_bad_reap(&self, state: &mut State<O>, report: Result<usize>) {
        let cause = match report {
            Ok(..=BATCH) => INJECTED,
            Ok(_) => broken("it reported more jobs than fit"),
            Err(cause) => cause,
        };
        self.fail_queue(state, cause, false);
    }

    /// Takes `owner`'s job back if it has not begun. It is then never reported.
    pub(crate) fn withdraw(&self, owner: &Arc<Mailbox<O>>, token: u64) -> bool {
        let state = &mut *self.state.lock();
        let Ok(queue) = &mut state.driver else { return false };
        let withdraw = |tag| queue.withdraw(tag);
        let is_withdrawn =
            catch_panic(|| Ok(state.outstanding.cancel(&self.context, owner, token, withdraw)))
                .map_err(|cause| self.fail_queue(state, cause, false))
                .unwrap_or(false);
        if is_withdrawn {
            state.sampler.reset();
            // Or the time for which it then stands empty would count towards a hang.
            if state.outstanding.len() == 0 {
                state.watchdog = Watchdog::default();
            }
        }
        is_withdrawn
    }

    /// Makes `poll_set` wake when a job finishes, until [`unwatch`](Self::unwatch). Reap once more
    /// before sleeping.
    pub(crate) fn watch(&self, poll_set: &mut PollSet) {
        let state = &mut *self.state.lock();
        state.sleepers += 1;
        let fd = self.arm(state);
        // The jobs of a broken queue are posted to their owners, which wakes those.
        let Ok(queue) = &state.driver else { return };
        if fd.is_some() {
            return poll_set.add(fd);
        }
        let nap = catch_panic(|| Ok(queue.nap())).unwrap_or(NAP);
        poll_set.wake_by(Instant::now() + nap.min(LONGEST_SLEEP));
    }

    #[cold]
    #[inline(never)]
    fn arm(&self, state: &mut State<O>) -> Option<RawFd> {
        let queue = state.driver.as_mut().ok()?;
        let armed = catch_panic(|| Ok(queue.arm().map(|fd| fd.as_raw_fd())));
        armed.map_err(|cause| self.fail_queue(state, cause, false)).ok()?
    }

    pub(crate) fn unwatch(&self) {
        let mut state = self.state.lock();
        state.sleepers -= 1;
        state.sampler.note_polled();
    }
}

const fn broken(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}
