//! A driver's queue, shared by many owners. Nothing that the driver reports is trusted.
#![allow(unsafe_code)]

use std::{
    os::fd::{AsRawFd, RawFd},
    sync::Arc,
};

use parking_lot::Mutex;
use wd_core::{
    Error, ErrorKind, Operation,
    driver::{Done, Job, Queue},
};

use crate::{
    Context, Totals,
    compute::Stock,
    mailbox::{Mailbox, Verdict},
};

const MAX_DEPTH: usize = 1024;
const REAP_BATCH: usize = 32;
/// A tag holds its ticket's index in the low bits and a generation above.
const GENERATION: u64 = 1 << 16;

pub(crate) struct Ring<O: Operation> {
    pub(crate) context: Arc<Context>,
    /// For a compute device, the work that a waiting thread can help with.
    pub(crate) stock: Option<Arc<dyn Stock>>,
    state: Mutex<State<O>>,
}

struct State<O: Operation> {
    /// Or why it was closed.
    queue: Result<Box<dyn Queue<O>>, Error>,
    tickets: Box<[Ticket<O>]>,
    free: Vec<u16>,
    done: Box<[Done<O>; REAP_BATCH]>,
    sleepers: usize,
}

/// What is known about one outstanding job.
struct Ticket<O: Operation> {
    tag: u64,
    /// `None` while the ticket is free.
    owner: Option<Arc<Mailbox<O>>>,
    slot: u32,
    task: O::Task,
    src_len: usize,
    dst_len: usize,
}

impl<O: Operation> Ring<O> {
    pub(crate) fn new(
        queue: Box<dyn Queue<O>>,
        stock: Option<Arc<dyn Stock>>,
        describe: impl FnOnce(usize) -> Arc<Context>,
    ) -> Self {
        let depth = queue.depth().min(MAX_DEPTH);
        let task = O::KINDS[0];
        let ticket = |tag| Ticket { tag, owner: None, slot: 0, task, src_len: 0, dst_len: 0 };
        let state = State {
            queue: Ok(queue),
            tickets: (0..depth as u64).map(ticket).collect(),
            free: (0..depth as u16).rev().collect(),
            done: Box::default(),
            sleepers: 0,
        };
        Self { context: describe(depth), stock, state: Mutex::new(state) }
    }

    /// Starts `jobs`, whose tags are their owner's slot numbers, with one doorbell. Each gets one
    /// verdict, from [`reap`](Self::reap) or by mail. A place must be reserved for each.
    ///
    /// # Safety
    /// A job's memory must stay valid and untouched until its verdict, and for ever if that says
    /// that it is held.
    #[inline]
    pub(crate) unsafe fn submit(&self, owner: &Arc<Mailbox<O>>, jobs: &mut [Job<O>]) {
        let state = &mut *self.state.lock();
        let spare = state.free.len() - jobs.len();
        for (job, index) in jobs.iter_mut().zip(state.free.drain(spare..)) {
            let ticket = &mut state.tickets[usize::from(index)];
            ticket.tag = ticket.tag.wrapping_add(GENERATION);
            ticket.slot = std::mem::replace(&mut job.tag, ticket.tag) as u32;
            (ticket.task, ticket.src_len, ticket.dst_len) =
                (job.task, job.src.len(), job.dst.len());
            ticket.owner = Some(owner.clone());
        }
        let started = match &mut state.queue {
            // SAFETY: there was a ticket for each job, so the queue has room; our caller keeps
            // the memory until the verdict, which we give only once the queue has let go.
            Ok(queue) => unsafe { queue.submit(jobs) },
            Err(cause) => Err(cause.clone()),
        };
        if let Err(cause) = started {
            self.abandon(state, cause);
        }
    }

    /// Collects what has finished. `reaper`'s own results go to `receive`, all others by mail.
    #[inline]
    pub(crate) fn reap(&self, reaper: &Arc<Mailbox<O>>, mut receive: impl FnMut(u32, Verdict<O>)) {
        let state = &mut *self.state.lock();
        loop {
            let reaped = match self.reap_batch(state, reaper, &mut receive) {
                Ok(reaped) => reaped,
                Err(cause) => return self.abandon(state, cause),
            };
            match &mut state.queue {
                // Reaping may have used up the wake-up that a sleeper waits for.
                Ok(queue) if reaped > 0 && state.sleepers > 0 => _ = queue.arm(),
                _ if reaped < REAP_BATCH => return,
                _ => {}
            }
        }
    }

    #[inline]
    fn reap_batch(
        &self,
        state: &mut State<O>,
        reaper: &Arc<Mailbox<O>>,
        receive: &mut impl FnMut(u32, Verdict<O>),
    ) -> Result<usize, Error> {
        let Ok(queue) = &mut state.queue else { return Ok(0) };
        let count = queue.reap(&mut state.done[..])?;
        if count == 0 {
            return Ok(0);
        }
        let (mut totals, mut bytes) = (Totals::default(), 0);
        let mut checked = Ok(count);
        for done in state.done.get(..count).ok_or(broken("it reported more jobs than fit"))? {
            let index = done.tag as u16;
            let ticket = state.tickets.get_mut(usize::from(index));
            let Some(ticket) = ticket.filter(|ticket| ticket.tag == done.tag) else {
                checked = Err(broken("it reported a job that it was not given"));
                break;
            };
            if let Ok(outcome) = &done.result
                && !outcome.is_possible(ticket.task, ticket.src_len, ticket.dst_len)
            {
                checked = Err(broken("it reported impossible lengths"));
                break;
            }
            let Some(owner) = ticket.owner.take() else {
                checked = Err(broken("it reported a job twice"));
                break;
            };
            state.free.push(index);
            totals.count(&done.result);
            bytes += ticket.src_len as u64;
            let verdict = Verdict::Finished(done.result.clone());
            if Arc::ptr_eq(&owner, reaper) {
                receive(ticket.slot, verdict);
            } else {
                owner.post(ticket.slot, verdict);
            }
        }
        self.context.counters.add(&totals);
        self.context.release(totals.requests, bytes);
        checked
    }

    /// Closes a broken queue and tells the owner of every job in it.
    #[cold]
    fn abandon(&self, state: &mut State<O>, cause: Error) {
        self.context.set_up(false);
        let mut held = false;
        if let Ok(queue) = &mut state.queue {
            held = !queue.quiesce();
            let message = format!("{}: {}", self.context.device().name, cause.cause());
            log::warn!("context {} is out of service: {message}", self.context.id());
            state.queue = Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        let cause = state.queue.as_ref().err().unwrap_or(&cause);
        for ticket in &mut state.tickets {
            if let Some(owner) = ticket.owner.take() {
                state.free.push(ticket.tag as u16);
                self.context.release(1, ticket.src_len as u64);
                owner.post(ticket.slot, Verdict::Lost { cause: cause.clone(), held });
            }
        }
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

const fn broken(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}
