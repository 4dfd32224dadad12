//! From queued to running, with one doorbell for each queue.
#![allow(unsafe_code)]

use wd_core::{
    Operation, Request,
    driver::{Call, Job},
};

use super::{SlotState, Table, Token, is_unfinished};
use crate::{
    Mode, Priority,
    channel::INHERITED,
    context::Admission,
    placement::{Place, PlacementRequest},
};

const MOST_URGENT_FIRST: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Background];

impl<O: Operation> Table<O> {
    /// Starts as many queued requests as there is room for. Unless `may_wait`, a queue that is on
    /// standby is opened in the background, and its requests start at a later call.
    #[inline]
    pub(in crate::channel) fn dispatch(&mut self, may_wait: bool) {
        if self.session.fork.is_forked_child() {
            return self.fail_waiting(&INHERITED);
        }
        // A request that fails here may unblock one of a class that has had its turn.
        let mut finished = usize::MAX;
        while self.has_queued() && finished != self.finished.len() {
            finished = self.finished.len();
            self.session.pool.maintain();
            for priority in MOST_URGENT_FIRST {
                while let Some(token) = self.first_queued(priority)
                    && self.stage(token, priority, may_wait)
                {}
            }
        }
        self.submit_staged();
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
    #[inline(always)]
    fn stage(&mut self, token: Token, priority: Priority, may_wait: bool) -> bool {
        let (session, class) = (&*self.session, &mut self.classes[priority as usize]);
        let slot = &mut self.slots[token.key()];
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
        (class.running, *turn) = (class.running + 1, turn.wrapping_add(1));
        let job = Job::new(token.0, Call::new(&*session.setup, *task, src, dst.room_mut()));
        (slot.state, slot.queue) = (SlotState::Running, Some(queue));
        self.staged.push((queue, job));
        if self.outstanding[queue] == 0 {
            self.busy_queues.push(queue);
        }
        self.outstanding[queue] += 1;
        true
    }

    /// The queue of the most urgent job goes first.
    #[inline]
    fn submit_staged(&mut self) {
        // Taken out, so that no job is submitted a second time after a panic.
        let mut staged = std::mem::take(&mut self.staged);
        while let Some(&(queue, _)) = staged.first() {
            let mut others = 0;
            let jobs = staged.iter().filter_map(|&(other, job)| {
                others += usize::from(other != queue);
                (other == queue).then_some(job)
            });
            // SAFETY: a buffer's memory does not move, and a running slot's buffers are not used.
            // They leave it only for `withheld`. Both places keep them until the job is reported,
            // and leak them, with the setup, if it is held or if the table is dropped first.
            unsafe { self.session.pool.queues[queue].submit(&self.mailbox, jobs) };
            match others {
                0 => staged.clear(),
                _ => staged.retain(|&(other, _)| other != queue),
            }
        }
        self.staged = staged;
    }

    /// The queues that requests wait for may be full of results that their owners have not polled.
    pub(super) fn make_room(&mut self) {
        for priority in MOST_URGENT_FIRST {
            let Some(token) = self.first_queued(priority) else { continue };
            let Request { task, src, .. } = &self.slots[token.key()].request;
            let route = self.session.routes(Mode::Async, *task).for_length(src.len());
            for &index in route.queues().iter().chain(&route.fallback) {
                let queue = &self.session.pool.queues[index];
                if self.outstanding[index] == 0 && queue.context.in_flight() > 0 {
                    queue.reap();
                }
            }
        }
    }
}
