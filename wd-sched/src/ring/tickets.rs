//! What a ring knows of its outstanding jobs, against which it checks every report.
#![allow(unsafe_code)]

use std::{
    mem::{self, ManuallyDrop, MaybeUninit},
    ptr,
    sync::Arc,
};

use wd_core::{
    Operation, Outcome,
    driver::{Done, Job},
};

use super::Errand;
use crate::{
    Context,
    mailbox::{Mailbox, Verdict},
};

/// A tag holds its ticket's index in the low bits and a generation above.
const GENERATION: u64 = 1 << 16;

pub(super) struct Tickets<O: Operation> {
    all: Box<[Ticket<O>]>,
    /// Past the end of `all` if there is none.
    first_free: usize,
}

// SAFETY: the only pointers are to mailboxes, which are `Sync`.
unsafe impl<O: Operation> Send for Tickets<O> {}

struct Ticket<O: Operation> {
    /// The job's tag. A free ticket holds its next job's, which no device has seen.
    tag: u64,
    /// From `Arc::as_ptr`, or null while the ticket is free.
    owner: *const Mailbox<O>,
    /// The owner's token, or in a free ticket the index of the next free one.
    token: usize,
    src_len: usize,
    dst_len: usize,
    task: O::Task,
}

impl<O: Operation> Tickets<O> {
    pub(super) fn new(depth: usize) -> Self {
        let ticket = |index| Ticket {
            tag: GENERATION + index as u64,
            owner: ptr::null(),
            token: index + 1,
            src_len: 0,
            dst_len: 0,
            task: O::KINDS[0],
        };
        Self { all: (0..depth).map(ticket).collect(), first_free: 0 }
    }

    /// Fills the start of `jobs` from `next`, with a ticket for each. Returns their number and
    /// their input bytes. `owner` must live until each has its verdict.
    #[inline(always)]
    pub(super) fn issue(
        &mut self,
        owner: &Arc<Mailbox<O>>,
        jobs: &mut [MaybeUninit<Job<O>>],
        mut next: impl FnMut() -> Option<Errand<O>>,
    ) -> (usize, u64) {
        let (all, owner) = (&mut *self.all, Arc::as_ptr(owner));
        let (mut first_free, mut bytes) = (self.first_free, 0);
        let mut count = 0;
        for place in jobs {
            let Some(ticket) = all.get_mut(first_free) else { break };
            let Some(Errand { mut job, token }) = next() else { break };
            first_free = mem::replace(&mut ticket.token, token);
            (ticket.owner, ticket.task) = (owner, job.task);
            (ticket.src_len, ticket.dst_len) = (job.src.len(), job.dst.len());
            job.tag = ticket.tag;
            place.write(job);
            (count, bytes) = (count + 1, bytes + job.src.len() as u64);
        }
        self.first_free = first_free;
        (count, bytes)
    }

    /// Checks `reports` and passes them on: `reaper`'s own successes through `receive` into `own`,
    /// the rest by mail. It stops at the first that cannot be true, and says what is wrong with it.
    #[inline(always)]
    pub(super) fn redeem<T: Default>(
        &mut self,
        context: &Context,
        mut reports: &[Done<O>],
        reaper: &Mailbox<O>,
        own: &mut T,
        receive: &impl Fn(&mut T, usize, Outcome<O>),
    ) -> Result<(), &'static str> {
        loop {
            let (count, bytes_in, bytes_out) = self.redeem_own(reports, reaper, own, receive);
            if count > 0 {
                context.adjust_load(-(count as isize), -(bytes_in as i64));
                context.counters.add_successes(count as u64, bytes_in, bytes_out);
            }
            let Some((other, rest)) = reports[count..].split_first() else { return Ok(()) };
            self.forward(context, other)?;
            reports = rest;
        }
    }

    /// The usual case, in a loop with no calls: the reaper's own jobs that used all their input.
    /// Returns how many of `reports` were such, and their bytes in and out.
    #[inline(never)]
    fn redeem_own<T: Default>(
        &mut self,
        reports: &[Done<O>],
        reaper: &Mailbox<O>,
        own: &mut T,
        receive: &impl Fn(&mut T, usize, Outcome<O>),
    ) -> (usize, u64, u64) {
        let (all, mut first_free, mut gathered) = (&mut *self.all, self.first_free, mem::take(own));
        let (mut rest, mut bytes_in, mut bytes_out) = (reports.iter(), 0, 0);
        while let Some(done) = rest.clone().next() {
            let index = usize::from(done.tag as u16);
            let (Some(ticket), Ok(outcome)) = (all.get_mut(index), &done.result) else { break };
            if ticket.tag != done.tag
                || !ptr::eq(ticket.owner, reaper)
                || outcome.consumed != ticket.src_len
                || outcome.produced > ticket.dst_len
            {
                break;
            }
            receive(&mut gathered, ticket.release(mem::replace(&mut first_free, index)), *outcome);
            rest.next();
            bytes_in += outcome.consumed as u64;
            bytes_out += outcome.produced as u64;
        }
        (self.first_free, *own) = (first_free, gathered);
        (reports.len() - rest.len(), bytes_in, bytes_out)
    }

    #[inline(never)]
    fn forward(&mut self, context: &Context, done: &Done<O>) -> Result<(), &'static str> {
        let index = usize::from(done.tag as u16);
        let ticket = self.all.get(index).filter(|t| t.tag == done.tag && !t.owner.is_null());
        let ticket = ticket.ok_or("it reported a job that it does not have")?;
        match &done.result {
            Ok(outcome) if outcome.is_possible(ticket.task, ticket.src_len, ticket.dst_len) => {
                context.counters.add_successes(1, outcome.consumed as u64, outcome.produced as u64);
            }
            Ok(_) => return Err("it reported impossible lengths"),
            Err(_) => context.counters.add_error(),
        }
        self.post(context, index, Verdict::Finished(done.result.clone()));
        Ok(())
    }

    /// Gives every outstanding job a verdict.
    pub(super) fn void(&mut self, context: &Context, verdict: impl Fn() -> Verdict<O>) {
        for index in 0..self.all.len() {
            if !self.all[index].owner.is_null() {
                self.post(context, index, verdict());
            }
        }
    }

    /// Frees a ticket that is in use, and mails its verdict.
    fn post(&mut self, context: &Context, index: usize, verdict: Verdict<O>) {
        let ticket = &mut self.all[index];
        // SAFETY: the owner keeps its `Arc` until it has the verdict; this one is never dropped.
        let borrowed = ManuallyDrop::new(unsafe { Arc::from_raw(ticket.owner) });
        let token = ticket.release(mem::replace(&mut self.first_free, index));
        context.adjust_load(-1, -(ticket.src_len as i64));
        // The owner may leave as soon as the letter is in, before its bell has been rung.
        Arc::clone(&borrowed).post(token, verdict);
    }
}

impl<O: Operation> Ticket<O> {
    /// Returns the owner's token.
    #[inline(always)]
    fn release(&mut self, next_free: usize) -> usize {
        (self.tag, self.owner) = (self.tag.wrapping_add(GENERATION), ptr::null());
        mem::replace(&mut self.token, next_free)
    }
}
