//! From running to finished, to a check, or back to queued.

use std::{iter, mem};

use wd_core::{Buffer, Operation, Request, driver::Call};

use super::{Delivery, Receiver, SlotState, Table, cancel::TIMED_OUT, slot_of};
use crate::{
    Custody, Mode,
    channel::ResultCheck,
    mailbox::{JobStatus, Report},
    retry::Attempt,
};

impl<O: Operation> Table<O> {
    /// Reaps our queues, takes in what has been reported, and refills the queues.
    #[inline(never)]
    pub(in crate::channel) fn advance(&mut self) {
        if self.session.fork.is_forked_child() {
            return;
        }
        // From the end, since a queue leaves the list with its last job.
        for index in (0..self.busy_queues.len()).rev() {
            self.reap(self.busy_queues[index]);
        }
        if self.has_queued() {
            self.make_room();
        }
        self.find_overdue();
        if self.mailbox.has_reports() {
            self.take_reports();
        }
        self.expire();
        self.dispatch(false);
    }

    /// A success that needs no check and only goes to the callback is finished here. All else
    /// comes by way of the mailbox.
    #[inline(always)]
    fn reap(&mut self, index: usize) {
        let Self { session, mailbox, slots, classes, deliveries, .. } = self;
        let (queue, before) = (&session.pool.queues[index], deliveries.len());
        if session.is_checked(index) || !self.followers.is_empty() {
            return queue.reap();
        }
        let context = &*queue.context;
        queue.reap_for(mailbox, |token, outcome| {
            let Some(mut entry) = slots.occupied(token) else { return false };
            let slot = entry.get_mut();
            if (slot.state, slot.receiver) != (SlotState::Running, Receiver::Callback) {
                return false;
            }
            slot.request.dst.set_len(outcome.produced);
            classes[slot.priority as usize].running -= 1;
            // Unlike `push`, this builds the completion in place.
            let complete = || entry.remove().into_completion(Ok(outcome), Some(context));
            deliveries.extend(iter::once_with(complete).map(Delivery::Call));
            true
        });
        let count = self.deliveries.len() - before;
        self.finished_total += count;
        self.leave_queue(index, count);
    }

    fn take_reports(&mut self) {
        let mut reports = mem::take(&mut self.reports);
        self.mailbox.take_all(&mut reports);
        for report in reports.drain(..) {
            self.complete(report);
        }
        self.reports = reports;
    }

    fn complete(&mut self, Report { token, status, buffers }: Report<O>) {
        if !self.withheld.is_empty()
            && let Some((queue, src, dst)) = self.withheld.remove(&token)
        {
            return self.free_withheld(queue, (src, dst), &status);
        }
        let (session, slot) = (&self.session, slot_of(&mut self.slots, token));
        let queue = slot.queue.expect("a request that is reported has run");
        let Request { task, src, dst, .. } = &mut slot.request;
        if let Some(buffers) = buffers {
            (*src, *dst) = buffers;
        }
        match status {
            JobStatus::Finished(Ok(outcome)) if session.is_due_for_check(queue) => {
                slot.was_reaped_late = self.overdue.remove(&token);
                // It stays running, since the worker reports it again.
                let check = ResultCheck {
                    request: Request::new(*task, mem::take(src), mem::take(dst)).tag(token),
                    queue,
                    outcome,
                    session: session.clone(),
                    mailbox: self.mailbox.clone(),
                };
                return session.pool.checks.push(check, &session.engine.0.workers);
            }
            JobStatus::Lost { held: true, .. } => {
                session.quarantine(&session.pool.queues[queue], src, dst);
                slot.custody = Custody::Replaced;
            }
            _ => {}
        }
        let class = &mut self.classes[slot.priority as usize];
        class.running -= 1;
        let attempt = Attempt { mode: Mode::Async, queue, number: slot.attempts };
        let call = Call::new(&*session.setup, *task, src, dst.room_mut());
        match session.final_result(attempt, call, status) {
            Some(result) => self.finish(token, result),
            None if slot.was_reaped_late => self.finish(token, Err(TIMED_OUT)),
            None => {
                (slot.state, slot.attempts) = (SlotState::Queued, slot.attempts + 1);
                class.queued.push_front(token);
            }
        }
        self.leave_queue(queue, 1);
    }

    /// The request has ended already, so only what its job says about the device matters.
    #[cold]
    fn free_withheld(
        &mut self,
        queue: usize,
        (mut src, mut dst): (Buffer, Buffer),
        status: &JobStatus<O>,
    ) {
        match status {
            JobStatus::Lost { held: true, .. } => {
                self.session.quarantine(&self.session.pool.queues[queue], &mut src, &mut dst);
            }
            JobStatus::Rejected => _ = self.session.reject(queue),
            _ => {}
        }
        self.leave_queue(queue, 1);
    }

    #[inline(always)]
    pub(super) fn leave_queue(&mut self, queue: usize, jobs: usize) {
        self.usage[queue].outstanding -= jobs;
        if self.usage[queue].outstanding == 0 {
            self.busy_queues.retain(|&other| other != queue);
        }
    }
}
