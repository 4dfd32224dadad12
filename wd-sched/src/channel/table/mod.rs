//! A channel's requests, each in a slot from its submission until it has a result. A future
//! keeps its slot until it takes that.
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
    sync::{Arc, atomic::Ordering},
    task::Waker,
    time::Instant,
};

use wd_core::{
    Buffer, Error, ErrorKind, Operation, Outcome, Request, Result, driver::Job,
    wait::sync::AtomicUsize,
};

use self::cancel::most_entries;
use super::{Completion, Custody, Handle, Terms};
use crate::{
    Context, Priority,
    context::StarvationTimer,
    mailbox::{Mailbox, Report},
    queue::BATCH,
    session,
    tag_table::TagTable,
    this_thread,
};

const HAS_SLOT: &str = "a request keeps its slot until it has been taken";
const FOREIGN_HANDLE: Error =
    Error::new(ErrorKind::InvalidSetting, "`after` names a request of another channel");

pub(super) struct Table<O: Operation> {
    id: u64,
    depth: usize,
    /// How many requests have been accepted, have finished, and have been handed to their receivers.
    accepted: usize,
    finished_total: usize,
    delivered: Arc<AtomicUsize>,
    slots: TagTable<Slot<O>>,
    /// By priority.
    classes: [Class; 3],
    /// What the poller has not fetched yet.
    pub(super) deliveries: Vec<Delivery<O>>,
    futures: HashMap<Token, FutureState<O>>,
    /// It may name requests that have ended.
    deadlines: BinaryHeap<Reverse<(Instant, Token)>>,
    /// Requests whose deadline has just passed, and which get one more look for a result.
    overdue: BTreeSet<Token>,
    /// Each blocked request, after the one that it waits for. It may name requests that have ended.
    followers: BTreeSet<(Token, Token)>,
    /// The queue and buffers of each request that has ended while a device had it.
    withheld: HashMap<Token, (usize, Buffer, Buffer)>,
    /// By queue.
    usage: Box<[QueueUsage<O>]>,
    /// The queues that have jobs of ours.
    pub(super) busy_queues: Vec<usize>,
    /// The queues for which jobs are staged, that of the most urgent first.
    staged_queues: Vec<usize>,
    /// Room for the mailbox's content.
    reports: Vec<Report<O>>,
    /// By kind of task.
    turns: Box<[usize]>,
    mailbox: Arc<Mailbox<O>>,
    session: Arc<session::Shared<O>>,
}

/// A slot's key in the table, by which a queue's reports name it.
type Token = u64;

/// A channel's jobs at one queue.
struct QueueUsage<O: Operation> {
    /// Jobs that have a place reserved, and go in together.
    staged: Vec<Job<O>>,
    /// How many have gone in and not been reported.
    outstanding: usize,
}

struct Slot<O: Operation> {
    request: Request<O>,
    state: SlotState,
    receiver: Receiver,
    /// Where it runs, or last ran.
    queue: Option<usize>,
    priority: Priority,
    /// How often it has been run in vain.
    attempts: u8,
    /// Whether the deadline had passed when its result was reaped for a check. The poller was late,
    /// and the device may not have been, so it times out only if it must run again.
    was_reaped_late: bool,
    custody: Custody,
}

#[derive(Clone, Copy, PartialEq)]
enum SlotState {
    /// It waits for an earlier request.
    Blocked,
    /// It waits for a place.
    Queued,
    /// A device has its buffers, or a worker that checks its result.
    Running,
    /// Its result waits for its future.
    Finished,
}

/// Who gets a request's completion.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Receiver {
    Callback,
    Future,
}

/// How far a future has got, once it has been polled or has a result.
enum FutureState<O: Operation> {
    Waiting(Waker),
    Ready(Result<Outcome<O>>),
}

/// What a poller must do for a finished request, with the table unlocked.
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

/// Whether `token` names a request that has no result yet.
#[inline]
fn is_unfinished<O: Operation>(slots: &TagTable<Slot<O>>, token: Token) -> bool {
    slots.get(token).is_some_and(|slot| slot.state != SlotState::Finished)
}

/// The slot of a request that is known to have one.
#[inline(always)]
fn slot_of<O: Operation>(slots: &mut TagTable<Slot<O>>, token: Token) -> &mut Slot<O> {
    slots.get_mut(token).expect(HAS_SLOT)
}

impl<O: Operation> Slot<O> {
    #[inline(always)]
    fn new(request: Request<O>, priority: Priority, receiver: Receiver) -> Self {
        let (state, custody) = (SlotState::Queued, Custody::Returned);
        Self {
            request,
            state,
            receiver,
            queue: None,
            priority,
            attempts: 0,
            was_reaped_late: false,
            custody,
        }
    }

    /// The destination's length must have been set.
    #[inline(always)]
    fn into_completion(
        self,
        result: Result<Outcome<O>>,
        context: Option<&Context>,
    ) -> Completion<O> {
        let Self { request: Request { src, dst, tag, .. }, custody, .. } = self;
        let driver = context.map_or("none", |context| context.device().driver);
        Completion { tag, result, src, dst, custody, driver, context: context.map(Context::id) }
    }
}

impl<O: Operation> Table<O> {
    /// It has memory for `prepared` requests now, and grows to `depth` as needed.
    pub(super) fn new(
        session: Arc<session::Shared<O>>,
        mailbox: Arc<Mailbox<O>>,
        delivered: Arc<AtomicUsize>,
        depth: usize,
        prepared: usize,
    ) -> Self {
        let (queues, mut classes) = (session.pool.queues.len(), <[Class; 3]>::default());
        classes[session.options.priority as usize].queued.reserve(prepared);
        Self {
            id: session::unique_id(),
            depth,
            accepted: 0,
            finished_total: 0,
            delivered,
            slots: TagTable::with_capacity(prepared),
            classes,
            deliveries: Vec::with_capacity(prepared),
            futures: HashMap::new(),
            deadlines: BinaryHeap::new(),
            overdue: BTreeSet::new(),
            followers: BTreeSet::new(),
            withheld: HashMap::new(),
            usage: (0..queues)
                .map(|_| QueueUsage {
                    staged: Vec::with_capacity(prepared.min(BATCH)),
                    outstanding: 0,
                })
                .collect(),
            busy_queues: Vec::with_capacity(queues),
            staged_queues: Vec::with_capacity(queues),
            reports: Vec::with_capacity(prepared),
            turns: vec![this_thread::seed(); O::KINDS.len()].into(),
            mailbox,
            session,
        }
    }

    /// In a forked child, the requests that had not finished are the parent's, and do not count.
    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        if self.session.fork.is_forked_child() {
            return self.undelivered();
        }
        self.accepted - self.delivered.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.depth.saturating_sub(self.in_flight())
    }

    /// How many requests have finished, and wait to be delivered.
    #[inline]
    pub(super) fn undelivered(&self) -> usize {
        self.finished_total - self.delivered.load(Ordering::Relaxed)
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
    pub(super) fn accept(
        &mut self,
        request: Request<O>,
        terms: Terms,
        receiver: Receiver,
    ) -> Handle {
        let priority = terms.priority.unwrap_or(self.session.options.priority);
        self.accepted += 1;
        self.slots.reserve(1);
        let is_unconditional = terms.after.is_none() && terms.deadline.is_none();
        let place = is_unconditional.then(|| self.place_unqueued(&request, priority)).flatten();
        let (token, _) = self.slots.insert_with(|| Slot::new(request, priority, receiver));
        match (place, terms.after) {
            (Some(queue), _) => self.stage_at(queue, token),
            (None, Some(earlier)) => self.queue_after(token, earlier),
            (None, None) => self.classes[priority as usize].queued.push_back(token),
        }
        if let Some(deadline) = terms.deadline {
            self.add_deadline(token, deadline);
        }
        Handle { channel: self.id, token }
    }

    fn queue_after(&mut self, token: Token, earlier: Handle) {
        if earlier.channel != self.id {
            return self.finish(token, Err(FOREIGN_HANDLE));
        }
        let is_blocked = is_unfinished(&self.slots, earlier.token);
        let slot = slot_of(&mut self.slots, token);
        if is_blocked {
            slot.state = SlotState::Blocked;
            if self.followers.len() > most_entries(self.slots.len()) {
                self.followers.retain(|&(_, token)| is_unfinished(&self.slots, token));
            }
            self.followers.insert((earlier.token, token));
        } else {
            self.classes[slot.priority as usize].queued.push_back(token);
        }
    }

    /// Gives a request its result. No device may have its buffers.
    fn finish(&mut self, token: Token, result: Result<Outcome<O>>) {
        let slot = slot_of(&mut self.slots, token);
        self.finished_total += 1;
        slot.request.dst.set_len(result.as_ref().map_or(0, |outcome| outcome.produced));
        slot.state = SlotState::Finished;
        let delivery = match slot.receiver {
            Receiver::Callback => Delivery::Call(self.remove(token, result)),
            Receiver::Future => match self.futures.insert(token, FutureState::Ready(result)) {
                Some(FutureState::Waiting(waker)) => Delivery::Wake(Some(waker)),
                _ => Delivery::Wake(None),
            },
        };
        self.deliveries.push(delivery);
        let followers = (token, 0)..=(token, u64::MAX);
        while let Some(&(_, follower)) = self.followers.range(followers.clone()).next() {
            self.followers.remove(&(token, follower));
            if let Some(slot) = self.slots.get_mut(follower)
                && slot.state == SlotState::Blocked
            {
                slot.state = SlotState::Queued;
                self.classes[slot.priority as usize].queued.push_back(follower);
            }
        }
    }

    /// Returns the completion of a future's request if it has one. If not, `waker` will be woken, or
    /// with none the completion goes to the callback. The waker that this replaces is returned.
    pub(super) fn claim(
        &mut self,
        handle: Handle,
        waker: Option<Waker>,
    ) -> (Option<Completion<O>>, Option<Waker>) {
        let replaced = match self.futures.remove(&handle.token) {
            Some(FutureState::Ready(result)) => {
                return (Some(self.remove(handle.token, result)), waker);
            }
            Some(FutureState::Waiting(replaced)) => Some(replaced),
            None => None,
        };
        match waker {
            Some(waker) => _ = self.futures.insert(handle.token, FutureState::Waiting(waker)),
            None => slot_of(&mut self.slots, handle.token).receiver = Receiver::Callback,
        }
        (None, replaced)
    }

    fn remove(&mut self, token: Token, result: Result<Outcome<O>>) -> Completion<O> {
        let slot = self.slots.remove(token).expect(HAS_SLOT);
        let context = slot.queue.map(|queue| &*self.session.pool.queues[queue].context);
        slot.into_completion(result, context)
    }
}

impl<O: Operation> Drop for Table<O> {
    fn drop(&mut self) {
        // The channel waits for its jobs first, so there are some only after a fork or a panic. In a
        // forked child, freeing a buffer may also need a lock that another thread held at the fork.
        if !self.busy_queues.is_empty() || self.session.fork.is_forked_child() {
            let buffers = (
                self.slots.take_all(),
                mem::take(&mut self.deliveries),
                mem::take(&mut self.withheld),
            );
            mem::forget((buffers, self.mailbox.clone(), self.session.setup.clone()));
        }
    }
}
