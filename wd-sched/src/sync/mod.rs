//! Calls that return when the work is done.

mod lending;
mod operands;
mod stream;

use std::{sync::Arc, time::Instant};

pub(crate) use lending::Staging;
pub(crate) use operands::Operands;
pub use stream::Stream;
use wd_core::{
    Error, ErrorKind, Operation, Outcome, Request, Result,
    driver::{Call, Compute},
    wait::nap,
};

use crate::{
    Context, Mode, Session, Verify,
    context::{Admission, StarvationTimer},
    mailbox::JobStatus,
    placement::{Place, PlacementRequest},
    pool::Pool,
    queue::catch_panic,
    retry::Attempt,
    route::RouteTable,
    session::Shared,
    stats::Shard,
    this_thread,
};

/// Where there is a choice, one call in this many is timed for the policy.
const TIMED_CALLS: usize = 16;

/// The function that takes inputs of up to `longest` bytes, where there is no choice to make and
/// nothing to verify. On a machine with no accelerator, that is every sync call.
pub(crate) struct InlineRoute<O: Operation> {
    longest: usize,
    queue: usize,
    context: Arc<Context>,
    compute: Arc<dyn Compute<O>>,
}

impl<O: Operation> InlineRoute<O> {
    pub(crate) fn of(table: &RouteTable, pool: &Pool<O>, verify: Verify) -> Option<Self> {
        let route = table.for_length(0);
        let (queue, context) = route.only.clone().filter(|&(queue, _)| {
            verify == Verify::Never || pool.queues[queue].device.is_trusted
        })?;
        let compute = pool.queues[queue].inline()?;
        Some(Self { longest: route.longest, queue, context, compute: compute.clone() })
    }
}

impl<O: Operation> Session<O> {
    /// Runs `task` and waits for it. CPU work runs on this thread.
    #[inline(always)]
    pub fn call(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        if let Some(route) = &self.shared.inline_routes[O::kind(task)]
            && src.len() <= route.longest
            && let shard = route.context.counters.shard()
            && !shard.is_timing_due()
            && !self.shared.fork.is_forked_child()
        {
            return run_inline(shard, &*route.compute, Call::new(self.setup(), task, src, dst))
                .or_else(|error| self.shared.retry_inline(route.queue, task, src, dst, error));
        }
        self.call_borrowed(task, src, dst)
    }

    #[inline(never)]
    fn call_borrowed(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        let operands = &mut Operands::Borrowed { src, dst, stream: None };
        Ok(self.live()?.shared.run_to_end(task, operands)?.1)
    }

    /// Like [`call`](Self::call), but a device works straight on the request's buffers, with no
    /// copy. It sets the destination's length.
    ///
    /// If a device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    pub fn run(&self, request: &mut Request<O>) -> Result<Outcome<O>> {
        let Request { task, src, dst, .. } = request;
        dst.set_len(0);
        let (_, outcome) =
            self.live()?.shared.run_to_end(*task, &mut Operands::Owned { src, dst })?;
        dst.set_len(outcome.produced);
        Ok(outcome)
    }
}

impl<O: Operation> Shared<O> {
    /// Carries on after an inline call has failed: a plugin has the CPU driver behind it.
    #[cold]
    #[inline(never)]
    fn retry_inline(
        self: &Arc<Self>,
        queue: usize,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
        error: Error,
    ) -> Result<Outcome<O>> {
        if self.pool.queues[queue].device.is_trusted {
            return Err(error);
        }
        let operands = &mut Operands::Borrowed { src, dst, stream: None };
        Ok(self.check_and_retry(task, operands, queue, JobStatus::Finished(Err(error)))?.1)
    }

    /// Places, runs and checks a request until it has a result, and returns the queue that gave it too.
    #[inline(always)]
    fn run_to_end(
        self: &Arc<Self>,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Result<(usize, Outcome<O>)> {
        self.pool.maintain();
        let route = self.routes(Mode::Sync, task).for_length(operands.src_len());
        let bytes = operands.size::<O>(task);
        let (queue, status) =
            match self.place_without_choice(route, 1, bytes, self.options.priority) {
                Some(queue) => match self.run_on(queue, task, operands) {
                    JobStatus::Finished(Ok(outcome)) if !self.is_checked(queue) => {
                        return Ok((queue, outcome));
                    }
                    status => (queue, status),
                },
                None => self.attempt(task, operands, None)?,
            };
        self.check_and_retry(task, operands, queue, status)
    }

    /// Carries on after a first run at `queue`.
    #[inline(never)]
    fn check_and_retry(
        self: &Arc<Self>,
        task: O::Task,
        operands: &mut Operands<'_>,
        mut queue: usize,
        mut status: JobStatus<O>,
    ) -> Result<(usize, Outcome<O>)> {
        let route = self.routes(Mode::Sync, task).for_length(operands.src_len());
        let mut number = 0;
        loop {
            if let JobStatus::Finished(Ok(outcome)) = status
                && !operands.is_stream_step()
                && self.is_due_for_check(queue)
            {
                status = self.check(route, queue, operands.call(&*self.setup, task), outcome);
            }
            let attempt = Attempt { mode: Mode::Sync, queue, number };
            if let Some(result) =
                self.final_result(attempt, operands.call(&*self.setup, task), status)
            {
                return result.map(|outcome| (queue, outcome));
            }
            operands.restart_stream();
            (queue, status) = self.attempt(task, operands, Some(queue))?;
            number += 1;
        }
    }

    /// One run, wherever it is placed. It fails if there is nowhere.
    #[inline(never)]
    fn attempt(
        &self,
        task: O::Task,
        operands: &mut Operands<'_>,
        failed_at: Option<usize>,
    ) -> Result<(usize, JobStatus<O>)> {
        let table = self.routes(Mode::Sync, task);
        let route = table.for_length(operands.src_len());
        let (bytes, priority) = (operands.size::<O>(task), self.options.priority);
        let has_choice = route.candidates.len() > 1;
        let turn = if has_choice { this_thread::next_turn(O::lane(task)) } else { 0 };
        let queue = self.wait_for_place(|admission| {
            self.place(
                route,
                &PlacementRequest {
                    bytes,
                    mode: Mode::Sync,
                    priority,
                    admission,
                    turn,
                    failed_at,
                    may_wait: true,
                },
            )
        });
        let queue = queue.ok_or_else(|| table.refusal(&self.pool, operands.src_len()))?;
        let rate =
            has_choice.then(|| route.index_of(queue)).flatten().map(|it| route.candidates.rate(it));
        let timing = rate
            .filter(|rate| turn.is_multiple_of(TIMED_CALLS) || rate.wants_sample())
            .map(|rate| (rate, Instant::now(), self.pool.queues[queue].context.queued_bytes()));
        let status = self.run_on(queue, task, operands);
        if let (Some((rate, started, queued)), JobStatus::Finished(Ok(_))) = (timing, &status) {
            rate.record(bytes, queued.max(bytes as u64), started.elapsed(), true);
        }
        Ok((queue, status))
    }

    /// One run at `queue`. `None` if that is out of service.
    pub(crate) fn attempt_at(
        &self,
        queue: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Option<JobStatus<O>> {
        let bytes = operands.size::<O>(task);
        self.wait_for_place(|admission| Place::at(&self.pool, queue, bytes, admission, true))?;
        Some(self.run_on(queue, task, operands))
    }

    /// Waits until `place` reserves a queue.
    fn wait_for_place(&self, mut place: impl FnMut(Admission) -> Place) -> Option<usize> {
        let (mut admission, mut wait) = (self.options.priority.into(), StarvationTimer::default());
        loop {
            self.pool.maintain();
            match place(admission) {
                Place::Queue(queue) => return Some(queue),
                Place::Nowhere => return None,
                Place::Busy => {
                    self.pool.reap_shared_queues();
                    nap();
                }
            }
            if wait.is_overdue() {
                admission = Admission::Overdue;
            }
        }
    }

    /// A place must be reserved.
    #[inline(always)]
    fn run_on(&self, queue: usize, task: O::Task, operands: &mut Operands<'_>) -> JobStatus<O> {
        let queue = &self.pool.queues[queue];
        match (queue.inline(), operands) {
            (Some(compute), operands) => {
                let call = operands.call(&*self.setup, task);
                JobStatus::Finished(run_timed(&queue.context, &**compute, call))
            }
            (None, Operands::Owned { src, dst }) => self.lend(queue, task, src, dst),
            (None, Operands::Borrowed { src, dst, stream }) => {
                queue.staging.run(self, queue, task, (src, dst), stream.as_deref_mut())
            }
        }
    }
}

#[inline(never)]
fn run_timed<O: Operation>(
    context: &Context,
    compute: &dyn Compute<O>,
    call: Call<'_, O>,
) -> Result<Outcome<O>> {
    let shard = context.counters.shard();
    let started = shard.is_timing_due().then(Instant::now);
    let result = run_inline(shard, compute, call);
    if let Some(started) = started {
        context.counters.latency.record(started.elapsed());
    }
    result
}

#[inline(always)]
fn run_inline<O: Operation>(
    shard: &Shard,
    compute: &dyn Compute<O>,
    call: Call<'_, O>,
) -> Result<Outcome<O>> {
    let (task, src_len, dst_len) = (call.task, call.src.len(), call.dst.len());
    match catch_panic(|| compute.run(call)) {
        Ok(outcome) if outcome.is_possible(task, src_len, dst_len) => {
            shard.add_successes(1, outcome.consumed as u64, outcome.produced as u64);
            Ok(outcome)
        }
        failure => Err(note_failure(shard, failure.err())),
    }
}

#[cold]
fn note_failure(shard: &Shard, error: Option<Error>) -> Error {
    shard.add_error();
    error.unwrap_or(Error::new(ErrorKind::Unavailable, "the driver reported impossible lengths"))
}
