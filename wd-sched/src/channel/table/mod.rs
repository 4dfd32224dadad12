//! A channel's requests, each in a slot from its submission to its delivery.
//!
//! ```text
//! Blocked -> Queued -> Running -> Finished
//!              ^----------' (retry)
//! ```

mod cancel;
mod complete;
mod dispatch;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap, VecDeque},
    mem,
    sync::Arc,
    task::Waker,
    time::Instant,
};

use slab::Slab;
use wd_core::{Buffer, Error, ErrorKind, Operation, Outcome, Request, Result, driver::Job};

use super::{Completion, Custody, Handle, Terms};
use crate::{
    Priority,
    context::StarvationTimer,
    mailbox::{Mailbox, Report},
    session, this_thread,
};

const FOREIGN_HANDLE: Error =
    Error::new(ErrorKind::InvalidSetting, "`after` names a request of another channel");

pub(super) struct Table<O: Operation> {
    id: u64,
    depth: usize,
    /// Requests accepted and not yet delivered.
    in_flight: usize,
    accepted: u64,
    slots: Slab<Slot<O>>,
    /// By priority.
    classes: [Class; 3],
    /// The keys of the finished slots, in order.
    finished: VecDeque<usize>,
    /// It may name requests that have ended.
    deadlines: BinaryHeap<Reverse<(Instant, Token)>>,
    /// Each blocked request, after the one that it waits for.
    followers: BTreeSet<(Token, Token)>,
    /// The queue and buffers of each request that has ended while a device had it.
    withheld: HashMap<Token, (usize, Buffer, Buffer)>,
    /// By queue, how many of our jobs have not been reported.
    outstanding: Box<[usize]>,
    /// The queues where that is not 0.
    pub(super) busy_queues: Vec<usize>,
    /// Jobs with a place reserved at a queue, which go in together.
    staged: Vec<(usize, Job<O>)>,
    /// Room for the mailbox's content.
    reports: Vec<Report<O>>,
    /// By kind of task.
    turns: Box<[usize]>,
    mailbox: Arc<Mailbox<O>>,
    session: Arc<session::Shared<O>>,
}

/// A slot's key, and above it the low half of its request's serial number, since keys are reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Token(u64);

struct Slot<O: Operation> {
    request: Request<O>,
    state: SlotState<O>,
    receiver: Receiver,
    serial: u64,
    /// Where it runs, or last ran.
    queue: Option<usize>,
    priority: Priority,
    /// How often it has been run in vain.
    attempts: u8,
    custody: Custody,
}

enum SlotState<O: Operation> {
    /// It waits for this earlier request.
    Blocked(Token),
    /// It waits for a place.
    Queued,
    /// A device has its buffers, or a worker that checks its result.
    Running,
    Finished(Result<Outcome<O>>),
}

/// Who gets a request's completion.
pub(super) enum Receiver {
    Callback,
    /// A future, with its waker once it has been polled.
    Future(Option<Waker>),
    /// A future that may now take its completion.
    Woken,
}

/// What a poller must do for a finished request, once it has unlocked the table.
pub(super) enum Delivery<O: Operation> {
    Call(Completion<O>),
    Wake(Option<Waker>),
}

/// The requests of one priority.
#[derive(Default)]
struct Class {
    /// It may name requests that have been cancelled.
    queued: VecDeque<Token>,
    running: usize,
    wait: StarvationTimer,
}

impl Token {
    #[inline]
    fn new(key: usize, serial: u64) -> Self {
        Self(serial << 32 | key as u64)
    }

    #[inline]
    fn key(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Whether `token` names a request that has no result yet.
#[inline]
fn is_unfinished<O: Operation>(slots: &Slab<Slot<O>>, token: Token) -> bool {
    slots.get(token.key()).is_some_and(|slot| {
        Token::new(token.key(), slot.serial) == token
            && !matches!(slot.state, SlotState::Finished(_))
    })
}

impl<O: Operation> Table<O> {
    /// It has memory for `prepared` requests now, and grows to `depth` as needed.
    pub(super) fn new(
        session: Arc<session::Shared<O>>,
        mailbox: Arc<Mailbox<O>>,
        depth: usize,
        prepared: usize,
    ) -> Self {
        let (queues, mut classes) = (session.pool.queues.len(), <[Class; 3]>::default());
        classes[session.options.priority as usize].queued.reserve(prepared);
        Self {
            id: session::unique_id(),
            depth,
            in_flight: 0,
            accepted: 0,
            slots: Slab::with_capacity(prepared),
            classes,
            finished: VecDeque::with_capacity(prepared),
            deadlines: BinaryHeap::new(),
            followers: BTreeSet::new(),
            withheld: HashMap::new(),
            outstanding: vec![0; queues].into(),
            busy_queues: Vec::with_capacity(queues),
            staged: Vec::with_capacity(prepared),
            reports: Vec::with_capacity(prepared),
            turns: vec![this_thread::seed(); O::KINDS.len()].into(),
            mailbox,
            session,
        }
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.depth - self.in_flight
    }

    /// How many requests wait to be delivered.
    #[inline]
    pub(super) fn finished(&self) -> usize {
        self.finished.len()
    }

    /// Whether any request waits for a place.
    #[inline]
    fn has_queued(&self) -> bool {
        self.classes.iter().any(|class| !class.queued.is_empty())
    }

    /// Whether a request waits for room that only other channels' requests can make.
    pub(super) fn is_waiting_for_others(&self) -> bool {
        self.has_queued()
            && (self.busy_queues.is_empty() || self.classes.iter().any(|it| it.wait.is_running()))
    }

    /// There must be [room](Self::room).
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        request: Request<O>,
        terms: Terms,
        receiver: Receiver,
    ) -> Handle {
        (self.in_flight, self.accepted) = (self.in_flight + 1, self.accepted + 1);
        let (serial, priority) =
            (self.accepted, terms.priority.unwrap_or(self.session.options.priority));
        let key = self.slots.insert(Slot {
            request,
            state: SlotState::Queued,
            receiver,
            serial,
            queue: None,
            priority,
            attempts: 0,
            custody: Custody::Returned,
        });
        let token = Token::new(key, serial);
        match terms.after {
            None => self.classes[priority as usize].queued.push_back(token),
            Some(earlier) => self.queue_after(token, earlier),
        }
        if let Some(deadline) = terms.deadline {
            self.add_deadline(token, deadline);
        }
        Handle { channel: self.id, serial, key }
    }

    fn queue_after(&mut self, token: Token, earlier: Handle) {
        match self.find(earlier) {
            _ if earlier.channel != self.id => self.finish(token, Err(FOREIGN_HANDLE)),
            Some(earlier) => {
                self.slots[token.key()].state = SlotState::Blocked(earlier);
                self.followers.insert((earlier, token));
            }
            None => self.classes[self.slots[token.key()].priority as usize].queued.push_back(token),
        }
    }

    /// The token of `handle`'s request, if that is ours and has no result yet.
    fn find(&self, handle: Handle) -> Option<Token> {
        let token = Token::new(handle.key, handle.serial);
        let is_unfinished = handle.channel == self.id && is_unfinished(&self.slots, token);
        (is_unfinished && self.slots[handle.key].serial == handle.serial).then_some(token)
    }

    /// Gives a request its result. No device may have its buffers.
    #[inline(always)]
    fn finish(&mut self, token: Token, result: Result<Outcome<O>>) {
        let slot = &mut self.slots[token.key()];
        slot.request.dst.set_len(result.as_ref().map_or(0, |outcome| outcome.produced));
        slot.state = SlotState::Finished(result);
        self.finished.push_back(token.key());
        if !self.followers.is_empty() {
            self.unblock_followers(token);
        }
    }

    #[inline(never)]
    fn unblock_followers(&mut self, earlier: Token) {
        let all = (earlier, Token(0))..=(earlier, Token(u64::MAX));
        while let Some(&(_, token)) = self.followers.range(all.clone()).next() {
            self.followers.remove(&(earlier, token));
            let slot = &mut self.slots[token.key()];
            slot.state = SlotState::Queued;
            self.classes[slot.priority as usize].queued.push_back(token);
        }
    }

    /// Takes the oldest finished request, whose place is free from now on.
    #[inline(always)]
    pub(super) fn take_finished(&mut self) -> Option<Delivery<O>> {
        let key = self.finished.pop_front()?;
        self.in_flight -= 1;
        let receiver = &mut self.slots[key].receiver;
        let Receiver::Future(waker) = receiver else {
            return Some(Delivery::Call(self.remove(key)));
        };
        let waker = waker.take();
        *receiver = Receiver::Woken;
        Some(Delivery::Wake(waker))
    }

    /// Names the receiver of a future's request. Returns its completion if that is due, and else the
    /// receiver that it had.
    pub(super) fn claim(
        &mut self,
        handle: Handle,
        receiver: Receiver,
    ) -> (Option<Completion<O>>, Receiver) {
        match &mut self.slots[handle.key].receiver {
            Receiver::Woken => (Some(self.remove(handle.key)), receiver),
            old => (None, mem::replace(old, receiver)),
        }
    }

    #[inline(always)]
    fn remove(&mut self, key: usize) -> Completion<O> {
        let Slot { request: Request { src, dst, tag, .. }, state, queue, custody, .. } =
            self.slots.remove(key);
        let SlotState::Finished(result) = state else { unreachable!("only results are delivered") };
        let context = queue.map(|queue| &*self.session.pool.queues[queue].context);
        let driver = context.map_or("none", |context| context.device().driver);
        Completion { tag, result, src, dst, custody, driver, context: context.map(|it| it.id()) }
    }
}

impl<O: Operation> Drop for Table<O> {
    fn drop(&mut self) {
        // The channel waits for its jobs first, so there are some only after a fork or a panic. In a
        // forked child, freeing a buffer may also need a lock that another thread held at the fork.
        if !self.busy_queues.is_empty() || self.session.fork.is_forked_child() {
            let buffers = (mem::take(&mut self.slots), mem::take(&mut self.withheld));
            mem::forget((buffers, self.mailbox.clone(), self.session.setup.clone()));
        }
    }
}
