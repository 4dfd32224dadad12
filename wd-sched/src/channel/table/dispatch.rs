//! From queued to running, with one doorbell for each queue.
#![allow(unsafe_code)]

use std::vec::Drain;

use wd_core::{
    Operation, Request,
    driver::{Call, Job},
};

use super::{Receiver, Slot, SlotState, Table, Token, is_unfinished, slot_of};
use crate::{
    Mode, Priority, Terms,
    channel::INHERITED,
    context::Admission,
    placement::{Place, PlacementRequest},
    queue::BATCH,
};

const MOST_URGENT_FIRST: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Background];

impl<O: Operation> Table<O> {
    /// Accepts `requests`, for which there must be room. As long as no request waits and there is no
    /// choice to make, they are staged without being queued first.
    #[inline(always)]
    pub(in crate::channel) fn accept_batch(&mut self, mut requests: Drain<'_, Request<O>>) {
        if !self.has_queued() && !self.session.fork.is_forked_child() {
            self.session.pool.maintain();
            while self.stage_run(&mut requests) {}
        }
        requests.for_each(|request| _ = self.accept(request, Terms::new(), Receiver::Callback));
    }

    /// Stages the first of `requests` that have the same route. Returns false if it stages none.
    #[inline(always)]
    fn stage_run(&mut self, requests: &mut Drain<'_, Request<O>>) -> bool {
        let (session, priority) = (&*self.session, self.session.options.priority);
        let Some(first) = requests.as_slice().first() else { return false };
        let kind = O::kind(first.task);
        let route = session.routes(Mode::Async, first.task).for_length(first.src.len());
        let run = requests.as_slice()[..requests.len().min(BATCH)].iter();
        let run = run.take_while(|it| O::kind(it.task) == kind && route.covers(it.src.len()));
        let (count, bytes) = run.fold((0, 0), |(count, bytes), it| {
            (count + 1, bytes + O::size(it.task, it.src.len(), it.dst.capacity()))
        });
        let Some(queue) = session.place_without_choice(route, count, bytes, priority) else {
            return false;
        };
        self.slots.reserve(count);
        let staged = &mut self.usage[queue].staged;
        if staged.is_empty() {
            self.staged_queues.push(queue);
        }
        staged.extend((0..count).map(|_| {
            let (token, slot) = self.slots.insert_with(|| {
                let request = requests.next().expect("the run has been counted");
                let slot = Slot::new(request, priority, Receiver::Callback);
                Slot { state: SlotState::Running, queue: Some(queue), ..slot }
            });
            let Request { task, src, dst, .. } = &mut slot.request;
            Job::new(token, Call::new(&*session.setup, *task, src, dst.room_mut()))
        }));
        self.accepted += count;
        self.classes[priority as usize].running += count;
        if staged.len() >= BATCH {
            self.submit_staged();
        }
        true
    }

    /// Starts as many queued requests as there is room for. Unless `may_wait`, a queue that is on
    /// standby is opened in the background, and its requests start at a later call.
    #[inline]
    pub(in crate::channel) fn dispatch(&mut self, may_wait: bool) {
        if self.has_queued() || self.session.fork.is_forked_child() {
            self.stage_queued(may_wait);
        }
        if !self.staged_queues.is_empty() {
            self.submit_staged();
        }
    }

    #[inline(never)]
    fn stage_queued(&mut self, may_wait: bool) {
        if self.session.fork.is_forked_child() {
            return self.fail_waiting(&INHERITED);
        }
        // A request that fails here may unblock one of a class that has had its turn.
        let mut finished = usize::MAX;
        while self.has_queued() && finished != self.finished_total {
            finished = self.finished_total;
            self.session.pool.maintain();
            for priority in MOST_URGENT_FIRST {
                while let Some(token) = self.first_queued(priority)
                    && self.stage(token, priority, may_wait)
                {}
            }
        }
    }

    /// The oldest request of a class that waits for a place.
    #[inline(always)]
    fn first_queued(&mut self, priority: Priority) -> Option<Token> {
        let class = &mut self.classes[priority as usize];
        while let Some(&token) = class.queued.front() {
            if is_unfinished(&self.slots, token) {
                return Some(token);
            }
            class.queued.pop_front();
        }
        class.wait.end();
        None
    }

    /// Reserves a place for the first request of a class, or fails it. Returns false if it must wait.
    fn stage(&mut self, token: Token, priority: Priority, may_wait: bool) -> bool {
        let (session, class) = (&*self.session, &mut self.classes[priority as usize]);
        let slot = slot_of(&mut self.slots, token);
        let Request { task, src, dst, .. } = &mut slot.request;
        let (table, turn) = (session.routes(Mode::Async, *task), &mut self.turns[O::kind(*task)]);
        let route = table.for_length(src.len());
        let request = PlacementRequest {
            bytes: O::size(*task, src.len(), dst.capacity()),
            mode: Mode::Async,
            priority,
            admission: priority.into(),
            turn: *turn,
            failed_at: slot.queue,
            may_wait,
        };
        // The request stays queued until it has a place, in case the policy panics.
        let mut place = session.place(route, &request);
        if let Place::Busy = place {
            // So that no class starves, one that has had nothing running for a while ignores its limit.
            if class.running > 0 {
                class.wait.end();
            } else if class.wait.is_overdue() {
                place = session
                    .place(route, &PlacementRequest { admission: Admission::Overdue, ..request });
            }
        }
        let queue = match place {
            Place::Queue(queue) => queue,
            Place::Busy => return false,
            Place::Nowhere => {
                let refusal = table.refusal(&session.pool, src.len());
                class.queued.pop_front();
                class.wait.end();
                self.finish(token, Err(refusal));
                return true;
            }
        };
        class.queued.pop_front();
        class.wait.end();
        *turn = turn.wrapping_add(1);
        self.stage_at(queue, token);
        true
    }

    /// Reserves a place for a new request, if no other waits and there is no choice to make.
    #[inline]
    pub(super) fn place_unqueued(&self, request: &Request<O>, priority: Priority) -> Option<usize> {
        let (session, Request { task, src, dst, .. }) = (&*self.session, request);
        if self.has_queued() || session.fork.is_forked_child() {
            return None;
        }
        session.pool.maintain();
        let route = session.routes(Mode::Async, *task).for_length(src.len());
        session.place_without_choice(route, 1, O::size(*task, src.len(), dst.capacity()), priority)
    }

    /// Makes the job of a request that has a place reserved at `queue`.
    #[inline]
    pub(super) fn stage_at(&mut self, queue: usize, token: Token) {
        let slot = slot_of(&mut self.slots, token);
        (slot.state, slot.queue) = (SlotState::Running, Some(queue));
        self.classes[slot.priority as usize].running += 1;
        let Request { task, src, dst, .. } = &mut slot.request;
        let staged = &mut self.usage[queue].staged;
        if staged.is_empty() {
            self.staged_queues.push(queue);
        }
        staged.push(Job::new(token, Call::new(&*self.session.setup, *task, src, dst.room_mut())));
        if staged.len() >= BATCH {
            self.submit_staged();
        }
    }

    #[inline(never)]
    pub(super) fn submit_staged(&mut self) {
        for queue in self.staged_queues.drain(..) {
            let usage = &mut self.usage[queue];
            if usage.outstanding == 0 {
                self.busy_queues.push(queue);
            }
            usage.outstanding += usage.staged.len();
            // SAFETY: a buffer's memory does not move, and a running slot's buffers are not used.
            // They leave it only for `withheld`. Both places keep them until the job is reported,
            // and leak them, with the setup, if it is held or if the table is dropped first.
            unsafe { self.session.pool.queues[queue].submit(&self.mailbox, &mut usage.staged) };
            usage.staged.clear();
        }
    }

    /// The queues that requests wait for may be full of results that their owners have not polled.
    pub(super) fn make_room(&mut self) {
        for priority in MOST_URGENT_FIRST {
            let Some(token) = self.first_queued(priority) else { continue };
            let Request { task, src, .. } = &slot_of(&mut self.slots, token).request;
            let route = self.session.routes(Mode::Async, *task).for_length(src.len());
            for &index in route.queues().iter().chain(&route.fallback) {
                let queue = &self.session.pool.queues[index];
                if self.usage[index].outstanding == 0 && queue.context.in_flight() > 0 {
                    queue.reap();
                }
            }
        }
    }
}
