//! A driver's queue, shared by many owners. Nothing that the driver reports is trusted.
#![allow(unsafe_code)]

mod tickets;

use std::{
    mem::MaybeUninit,
    os::fd::{AsRawFd, RawFd},
    slice,
    sync::Arc,
};

use parking_lot::Mutex;
use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Done, Job, Queue},
};

use self::tickets::Tickets;
use crate::{
    Context,
    compute::Stock,
    mailbox::{Mailbox, Verdict},
};

const MAX_DEPTH: usize = 1024;
/// Jobs per doorbell, and per look at the queue, at most.
const BATCH: usize = 64;

pub(crate) struct Ring<O: Operation> {
    pub(crate) context: Arc<Context>,
    /// For a compute device, the work that a waiting thread can help with.
    pub(crate) stock: Option<Arc<dyn Stock>>,
    state: Mutex<State<O>>,
}

struct State<O: Operation> {
    /// Or why it was closed.
    queue: Result<Box<dyn Queue<O>>>,
    tickets: Tickets<O>,
    jobs: [MaybeUninit<Job<O>>; BATCH],
    done: [Done<O>; BATCH],
    sleepers: usize,
}

/// A job, and the number by which its owner knows it.
pub(crate) struct Errand<O: Operation> {
    pub(crate) job: Job<O>,
    pub(crate) token: usize,
}

impl<O: Operation> Ring<O> {
    pub(crate) fn new(
        queue: Box<dyn Queue<O>>,
        stock: Option<Arc<dyn Stock>>,
        describe: impl FnOnce(usize) -> Arc<Context>,
    ) -> Self {
        let depth = queue.depth().min(MAX_DEPTH);
        let state = State {
            queue: Ok(queue),
            tickets: Tickets::new(depth),
            jobs: [MaybeUninit::uninit(); BATCH],
            done: std::array::from_fn(|_| Done::default()),
            sleepers: 0,
        };
        Self { context: describe(depth), stock, state: Mutex::new(state) }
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
        owner: &Arc<Mailbox<O>>,
        places: usize,
        source: &mut S,
        mut next: impl FnMut(&mut S) -> Option<Errand<O>>,
    ) -> (usize, u64) {
        let state = &mut *self.state.lock();
        let (mut started, mut bytes) = (0, 0);
        loop {
            let jobs = &mut state.jobs[..BATCH.min(places - started)];
            let (count, batch_bytes) = state.tickets.issue(owner, jobs, || next(source));
            let accepted = match &mut state.queue {
                _ if count == 0 => Ok(()),
                // SAFETY: `issue` wrote that many jobs. Each has a ticket, so the queue has room.
                // Our caller keeps the memory until the verdict, which waits for the queue.
                Ok(queue) => unsafe {
                    queue.submit(slice::from_raw_parts(jobs.as_ptr().cast(), count))
                },
                Err(cause) => Err(cause.clone()),
            };
            if let Err(cause) = accepted {
                state.abandon(&self.context, cause);
            }
            (started, bytes) = (started + count, bytes + batch_bytes);
            if count < BATCH {
                return (started, bytes);
            }
        }
    }

    /// [`submit`](Self::submit) for one errand.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub(crate) unsafe fn submit_one(&self, owner: &Arc<Mailbox<O>>, errand: Errand<O>) {
        // SAFETY: our caller's promise.
        unsafe { self.submit(owner, 1, &mut Some(errand), Option::take) };
    }

    /// Collects what has finished. `receive` gathers `reaper`'s own successes into the value that
    /// is returned; all other verdicts go by mail.
    #[inline(always)]
    pub(crate) fn reap<T: Default>(
        &self,
        reaper: &Mailbox<O>,
        receive: impl Fn(&mut T, usize, Outcome<O>),
    ) -> T {
        let (state, mut own) = (&mut *self.state.lock(), T::default());
        while let Ok(queue) = &mut state.queue {
            let reaped = queue.reap(&mut state.done);
            if let Ok(0) = reaped {
                break;
            }
            // Reaping may have used up the wake-up that a sleeper waits for.
            let rearmed = state.sleepers > 0 && reaped.is_ok() && queue.arm().is_some();
            let settled = reaped.and_then(|count| {
                let reports = state
                    .done
                    .get(..count)
                    .ok_or_else(|| broken("it reported more jobs than fit"))?;
                state
                    .tickets
                    .redeem(&self.context, reports, reaper, &mut own, &receive)
                    .map_err(broken)?;
                Ok(count)
            });
            match settled {
                Ok(count) if count < BATCH && !rearmed => break,
                Ok(_) => {}
                Err(cause) => state.abandon(&self.context, cause),
            }
        }
        own
    }

    /// Why the ring is out of service, if it is.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.state.lock().queue.as_ref().err().cloned()
    }

    /// Asks for a wake-up until [`unwatch`](Self::unwatch). Reap once more before sleeping.
    pub(crate) fn watch(&self) -> Option<RawFd> {
        let state = &mut *self.state.lock();
        state.sleepers += 1;
        state.queue.as_mut().ok()?.arm().map(|fd| fd.as_raw_fd())
    }

    pub(crate) fn unwatch(&self) {
        self.state.lock().sleepers -= 1;
    }
}

impl<O: Operation> State<O> {
    /// Closes a broken queue and tells the owner of every job in it.
    #[cold]
    fn abandon(&mut self, context: &Context, mut cause: Error) {
        let mut held = false;
        if let Ok(queue) = &mut self.queue {
            context.set_up(false);
            held = !queue.quiesce();
            let message = format!("{}: {}", context.device().name, cause.cause());
            log::warn!("context {} is out of service: {message}", context.id());
            cause = Error::with_message(ErrorKind::Unavailable, message);
            self.queue = Err(cause.clone());
        }
        self.tickets.void(context, || Verdict::Lost { cause: cause.clone(), held });
    }
}

const fn broken(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}
