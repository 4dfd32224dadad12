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
    /// The input of all outstanding jobs.
    held_bytes: u64,
}

// SAFETY: the only pointers are to mailboxes, which are `Sync`.
unsafe impl<O: Operation> Send for Tickets<O> {}

/// The address of an `Arc`'s mailbox. Its low bit, if set, makes even the owner's own reaping send
/// verdicts by mail, at no cost to those that do not need it.
pub(crate) struct Owner<O: Operation>(*const Mailbox<O>);

impl<O: Operation> Owner<O> {
    #[inline(always)]
    pub(crate) fn new(mailbox: &Arc<Mailbox<O>>, by_mail: bool) -> Self {
        Self(Arc::as_ptr(mailbox).map_addr(|address| address | usize::from(by_mail)))
    }
}

struct Ticket<O: Operation> {
    /// The job's tag. A free ticket holds its next job's, which no device has seen.
    tag: u64,
    /// From an [`Owner`], or null while the ticket is free.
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
        Self { all: (0..depth).map(ticket).collect(), first_free: 0, held_bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// Fills the start of `jobs` from `next`, with a ticket for each. Returns their number and
    /// their input bytes. `owner` must live until each has its verdict.
    #[inline(always)]
    pub(super) fn issue(
        &mut self,
        owner: &Owner<O>,
        jobs: &mut [MaybeUninit<Job<O>>],
        mut next: impl FnMut() -> Option<Errand<O>>,
    ) -> (usize, u64) {
        let (all, owner) = (&mut *self.all, owner.0);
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
        self.held_bytes += bytes;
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
                self.book(context, count, bytes_in, bytes_out);
            }
            let Some((other, rest)) = reports[count..].split_first() else { return Ok(()) };
            self.forward(context, other)?;
            reports = rest;
        }
    }

    /// Takes one report if it is a plain success of `reaper`'s own.
    #[inline(always)]
    pub(super) fn redeem_one<'a>(
        &mut self,
        context: &Context,
        done: &'a Done<O>,
        reaper: &Mailbox<O>,
    ) -> Option<&'a Outcome<O>> {
        let (_, outcome) = take_plain(&mut self.all, &mut self.first_free, done, reaper)?;
        self.book(context, 1, outcome.consumed as u64, outcome.produced as u64);
        Some(outcome)
    }

    #[inline(always)]
    fn book(&mut self, context: &Context, successes: usize, bytes_in: u64, bytes_out: u64) {
        self.held_bytes -= bytes_in;
        context.adjust_load(-(successes as isize), -(bytes_in as i64));
        context.counters.first_shard().add_successes(successes as u64, bytes_in, bytes_out);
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
            let Some((token, outcome)) = take_plain(all, &mut first_free, done, reaper) else {
                break;
            };
            receive(&mut gathered, token, *outcome);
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
                context.counters.first_shard().add_successes(
                    1,
                    outcome.consumed as u64,
                    outcome.produced as u64,
                );
            }
            Ok(_) => return Err("it reported impossible lengths"),
            Err(_) => context.counters.first_shard().add_error(),
        }
        self.post(context, index, Verdict::Finished(done.result.clone()));
        Ok(())
    }

    pub(super) fn is_outstanding(&self, tag: u64) -> bool {
        self.all[usize::from(tag as u16)].tag == tag
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.held_bytes
    }

    fn outstanding(&self) -> impl Iterator<Item = &Ticket<O>> {
        self.all.iter().filter(|ticket| !ticket.owner.is_null())
    }

    /// All the memory that the outstanding jobs name.
    pub(super) fn held_memory(&self) -> u64 {
        self.outstanding().map(|ticket| (ticket.src_len + ticket.dst_len) as u64).sum()
    }

    /// The most work that may come before the next completion, or `None` if there is no job. Long
    /// jobs may take turns, so they add up.
    pub(super) fn longest_wait_in_bytes(&self) -> Option<usize> {
        const LONG_JOB: usize = 4 << 20;
        // Room far beyond what any format expands to is not work.
        let sizes = || {
            self.outstanding().map(|t| t.src_len.max(t.dst_len.min(t.src_len.saturating_mul(1024))))
        };
        Some(sizes().max()?.max(sizes().filter(|&size| size > LONG_JOB).sum()))
    }

    /// Frees the ticket of `owner`'s job, with no verdict, if `withdraw` gets the job back.
    pub(super) fn cancel(
        &mut self,
        context: &Context,
        owner: &Mailbox<O>,
        token: usize,
        withdraw: impl FnOnce(u64) -> bool,
    ) -> bool {
        let found = self
            .all
            .iter()
            .position(|ticket| ticket.token == token && ptr::eq(ticket.mailbox(), owner));
        found
            .filter(|&index| withdraw(self.all[index].tag))
            .map(|index| self.free(context, index))
            .is_some()
    }

    /// Frees a ticket that is in use, and returns the owner's token.
    fn free(&mut self, context: &Context, index: usize) -> usize {
        let ticket = &mut self.all[index];
        self.held_bytes -= ticket.src_len as u64;
        context.adjust_load(-1, -(ticket.src_len as i64));
        ticket.release(mem::replace(&mut self.first_free, index))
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
        // SAFETY: the owner keeps its `Arc` until it has the verdict; this one is never dropped.
        let borrowed = ManuallyDrop::new(unsafe { Arc::from_raw(self.all[index].mailbox()) });
        let token = self.free(context, index);
        // The owner may leave as soon as the letter is in, before its bell has been rung.
        Arc::clone(&borrowed).post(token, verdict);
    }
}

/// If `done` is the success of a job of `reaper`'s that used all its input, frees the ticket and
/// returns the token.
#[inline(always)]
fn take_plain<'a, O: Operation>(
    all: &mut [Ticket<O>],
    first_free: &mut usize,
    done: &'a Done<O>,
    reaper: &Mailbox<O>,
) -> Option<(usize, &'a Outcome<O>)> {
    let index = usize::from(done.tag as u16);
    let (ticket, outcome) = (all.get_mut(index)?, done.result.as_ref().ok()?);
    if ticket.tag != done.tag
        || !ptr::eq(ticket.owner, reaper)
        || outcome.consumed != ticket.src_len
        || outcome.produced > ticket.dst_len
        || O::output_len(ticket.task, ticket.src_len, ticket.dst_len)
            .is_some_and(|len| len != outcome.produced)
    {
        return None;
    }
    Some((ticket.release(mem::replace(first_free, index)), outcome))
}

impl<O: Operation> Ticket<O> {
    fn mailbox(&self) -> *const Mailbox<O> {
        self.owner.map_addr(|address| address & !1)
    }

    /// Returns the owner's token.
    #[inline(always)]
    fn release(&mut self, next_free: usize) -> usize {
        (self.tag, self.owner) = (self.tag.wrapping_add(GENERATION), ptr::null());
        mem::replace(&mut self.token, next_free)
    }
}
