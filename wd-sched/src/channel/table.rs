//! A channel's fixed table of requests, and each one's way from backlog to ring to ready.
#![allow(unsafe_code)]

use std::{collections::VecDeque, mem, sync::Arc};

use wd_core::{
    Buffer, Error, Operation, Outcome, Request, Result,
    driver::{Call, Job},
};

use super::{Completion, Custody};
use crate::{
    Mode, Session,
    mailbox::{Mailbox, Verdict},
    policy::Placement,
    route::{self, Place},
    this_thread,
};

const NO_PORT: u32 = u32::MAX;
/// Jobs per doorbell, at most.
const SUBMIT_BATCH: usize = 64;

pub(super) struct Table<O: Operation> {
    session: Session<O>,
    mailbox: Arc<Mailbox<O>>,
    slots: Slots<O>,
    /// By port: how many of our requests it holds.
    outstanding: Box<[u32]>,
    /// The ports that hold any.
    pub(super) busy_ports: Vec<u32>,
    /// Placed but not yet submitted, as port and slot.
    staged: Vec<(u32, u32)>,
    jobs: Vec<Job<O>>,
    /// By kind of task.
    turns: Box<[usize]>,
}

/// Every slot is in exactly one of `free`, `backlog` and `ready`, or else in a ring.
struct Slots<O: Operation> {
    all: Box<[Slot<O>]>,
    free: Vec<u32>,
    backlog: VecDeque<u32>,
    ready: VecDeque<u32>,
}

struct Slot<O: Operation> {
    request: Option<Request<O>>,
    result: Result<Outcome<O>>,
    custody: Custody,
    /// Where it runs or last ran.
    port: u32,
}

impl<O: Operation> Table<O> {
    pub(super) fn new(session: Session<O>, mailbox: Arc<Mailbox<O>>, depth: usize) -> Self {
        let ports = session.0.pool.ports.len();
        let slot = |_| Slot {
            request: None,
            result: Ok(Outcome::new(0, 0)),
            custody: Custody::Returned,
            port: NO_PORT,
        };
        Self {
            session,
            mailbox,
            slots: Slots {
                all: (0..depth).map(slot).collect(),
                free: (0..depth as u32).rev().collect(),
                backlog: VecDeque::with_capacity(depth),
                ready: VecDeque::with_capacity(depth),
            },
            outstanding: vec![0; ports].into(),
            busy_ports: Vec::with_capacity(ports),
            staged: Vec::with_capacity(SUBMIT_BATCH),
            jobs: Vec::with_capacity(SUBMIT_BATCH),
            turns: vec![this_thread::seed(); O::KINDS.len()].into(),
        }
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.slots.free.len()
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.slots.all.len() - self.room()
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.slots.ready.len()
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.slots.backlog.is_empty()
    }

    /// There must be room.
    #[inline]
    pub(super) fn accept(&mut self, request: Request<O>) {
        let index = self.slots.free.pop().expect("the caller checked for room");
        let slot = &mut self.slots.all[index as usize];
        (slot.custody, slot.port) = (Custody::Returned, NO_PORT);
        // A free slot holds no request, so there is nothing to drop.
        mem::forget(slot.request.replace(request));
        self.slots.backlog.push_back(index);
    }

    /// Moves as much of the backlog into rings as they have room for.
    #[inline]
    pub(super) fn dispatch(&mut self) {
        while self.has_backlog() {
            let all_placed = self.stage();
            self.submit_staged();
            if !all_placed {
                return;
            }
        }
    }

    /// Returns false if it stopped at a request that has to wait.
    fn stage(&mut self) -> bool {
        let session = &*self.session.0;
        let (pool, policy) = (&*session.pool, session.engine.0.policy.load());
        while self.staged.len() < SUBMIT_BATCH
            && let Some(&index) = self.slots.backlog.front()
        {
            let slot = &mut self.slots.all[index as usize];
            let request = slot.request.as_ref().expect("a waiting slot holds a request");
            let (kind, bytes) = (O::kind(request.task), request.src.len());
            let band = session.async_routes[kind].band(bytes);
            let place = match band.fallback {
                Some(fallback) if slot.port != NO_PORT => route::reserve(pool, fallback, bytes),
                _ => {
                    let placement = Placement { bytes, mode: Mode::Async, turn: self.turns[kind] };
                    band.place(pool, &***policy, &placement)
                }
            };
            match place {
                Place::Port(port) => {
                    slot.port = port as u32;
                    self.staged.push((slot.port, index));
                    self.turns[kind] = self.turns[kind].wrapping_add(1);
                }
                Place::Busy => return false,
                Place::Nowhere => {
                    slot.result = Err(session.async_routes[kind].refusal(pool, bytes));
                    self.slots.ready.push_back(index);
                }
            }
            self.slots.backlog.pop_front();
        }
        true
    }

    /// Rings one doorbell per port.
    fn submit_staged(&mut self) {
        let session = &*self.session.0;
        while let Some(&(port, _)) = self.staged.first() {
            self.jobs.clear();
            self.staged.retain(|&(target, index)| {
                if target == port {
                    let request = self.slots.all[index as usize].request.as_mut();
                    let Request { task, src, dst, .. } = request.expect("a staged slot holds one");
                    let call = Call::new(&*session.setup, *task, src, dst.room_mut());
                    self.jobs.push(Job::new(index.into(), call));
                }
                target != port
            });
            let outstanding = &mut self.outstanding[port as usize];
            if !self.busy_ports.contains(&port) {
                self.busy_ports.push(port);
            }
            *outstanding += self.jobs.len() as u32;
            // SAFETY: a slot's buffers are left alone until `settle` gets its verdict, which leaks
            // them and the setup if they are held. `Drop` leaks whatever has no verdict yet.
            unsafe {
                session.pool.ports[port as usize].ring().submit(&self.mailbox, &mut self.jobs)
            };
        }
    }

    /// Collects verdicts and refills the rings.
    #[inline]
    pub(super) fn advance(&mut self) {
        let Self { session, mailbox, slots, outstanding, busy_ports, .. } = self;
        let mut settle = |index: u32, verdict| {
            outstanding[slots.all[index as usize].port as usize] -= 1;
            slots.settle(session, index, verdict);
        };
        for &port in &*busy_ports {
            session.0.pool.ports[port as usize].ring().reap(mailbox, &mut settle);
        }
        mailbox.collect(&mut settle);
        if let Some(&index) = slots.backlog.front() {
            self.make_room_for(index);
            self.dispatch();
        }
        self.busy_ports.retain(|&port| self.outstanding[port as usize] > 0);
    }

    /// The rings that a request waits for may be full of results that their owners have not polled.
    #[cold]
    fn make_room_for(&mut self, index: u32) {
        for &port in self.ports_for(index) {
            if self.outstanding[port] == 0 {
                let ring = self.session.0.pool.ports[port].ring();
                ring.reap(&self.mailbox, |_, _| unreachable!("the ring holds nothing of ours"));
            }
        }
    }

    fn ports_for(&self, index: u32) -> &[usize] {
        let request = self.slots.all[index as usize].request.as_ref();
        let request = request.expect("a waiting slot holds a request");
        self.session.0.async_routes[O::kind(request.task)].band(request.src.len()).ports()
    }

    /// Frees the oldest ready slot.
    #[inline]
    pub(super) fn take_ready(&mut self) -> Option<Completion<O>> {
        let index = self.slots.ready.pop_front()?;
        self.slots.free.push(index);
        let slot = &mut self.slots.all[index as usize];
        let Request { src, mut dst, tag, .. } = slot.request.take()?;
        let result = mem::replace(&mut slot.result, Ok(Outcome::new(0, 0)));
        dst.set_len(result.as_ref().map_or(0, |outcome| outcome.produced));
        let (engine, context) = match self.session.0.pool.ports.get(slot.port as usize) {
            Some(port) => (port.context.device().driver, Some(port.context.id())),
            None => ("none", None),
        };
        Some(Completion { tag, result, src, dst, custody: slot.custody, engine, context })
    }

    /// Forgets the requests that no device has.
    pub(super) fn discard_waiting(&mut self) {
        let Slots { all, free, backlog, ready } = &mut self.slots;
        for index in backlog.drain(..).chain(ready.drain(..)) {
            all[index as usize].request = None;
            free.push(index);
        }
    }
}

impl<O: Operation> Slots<O> {
    #[inline]
    fn settle(&mut self, session: &Session<O>, index: u32, verdict: Verdict<O>) {
        match verdict {
            Verdict::Finished(Ok(outcome)) => {
                self.all[index as usize].result = Ok(outcome);
                self.ready.push_back(index);
            }
            Verdict::Finished(Err(error)) => self.settle_failure(session, index, error, None),
            Verdict::Lost { cause, held } => self.settle_failure(session, index, cause, Some(held)),
        }
    }

    /// `lost` says, for a request whose ring broke, whether the device may still hold its memory.
    #[cold]
    fn settle_failure(
        &mut self,
        session: &Session<O>,
        index: u32,
        error: Error,
        lost: Option<bool>,
    ) {
        let (session, slot) = (&*session.0, &mut self.all[index as usize]);
        let request = slot.request.as_mut().expect("a running slot holds a request");
        if lost == Some(true) {
            let mut src = Buffer::with_capacity(request.src.capacity());
            src.set_len(request.src.len());
            src.copy_from_slice(&request.src);
            let dst = Buffer::with_capacity(request.dst.capacity());
            let held = (mem::replace(&mut request.src, src), mem::replace(&mut request.dst, dst));
            mem::forget((held, session.setup.clone()));
            slot.custody = Custody::Replaced;
        }
        let device = |port: usize| session.pool.ports[port].device;
        let band = session.async_routes[O::kind(request.task)].band(request.src.len());
        let has_fallback =
            band.fallback.is_some_and(|port| device(port) != device(slot.port as usize));
        if lost.is_some() || (has_fallback && route::deserves_second_try(&error)) {
            self.backlog.push_front(index);
        } else {
            slot.result = Err(error);
            self.ready.push_back(index);
        }
    }
}

impl<O: Operation> Drop for Table<O> {
    fn drop(&mut self) {
        // The channel waits for its requests first, so this happens only if a driver panicked.
        if self.outstanding.iter().any(|&count| count > 0) {
            mem::forget((mem::take(&mut self.slots.all), self.session.0.setup.clone()));
        }
    }
}
