//! Calls that return when the work is done.

mod lending;
mod operands;
mod stream;

use std::{sync::Arc, thread, time::Instant};

pub(crate) use lending::Staging;
pub(crate) use operands::Operands;
pub use stream::Stream;
use wd_core::{
    Error, ErrorKind, Operation, Outcome, Request, Result,
    driver::{Call, Compute},
};

use crate::{
    Context, Mode, Session, Verify,
    context::{Admission, Wait},
    mailbox::Verdict,
    policy::Placement,
    pool::{Backend, Pool},
    retry::{Attempt, Sequel},
    ring::Ring,
    route::{Band, Place, Route},
    session::Shared,
    stats::Shard,
    this_thread,
    wake::NAP,
};

/// Where there is a choice, one call in this many is timed for the policy.
const TIMED_CALLS: usize = 16;

/// Where inputs of up to `longest` bytes go when there is no choice to make and nothing to verify.
pub(crate) enum Shortcut<O: Operation> {
    None,
    Inline { longest: usize, port: usize, context: Arc<Context>, compute: Arc<dyn Compute<O>> },
    Ring { longest: usize, port: usize, ring: Arc<Ring<O>> },
}

impl<O: Operation> Shortcut<O> {
    pub(crate) fn on(route: &Route, pool: &Pool<O>, verify: Verify) -> Self {
        let band = route.band(0);
        let (Some(port), longest) = (band.only_port(), band.longest) else { return Self::None };
        match &pool.ports[port].backend {
            _ if verify != Verify::Never && !pool.ports[port].is_trusted => Self::None,
            Backend::Inline(compute) => Self::Inline {
                longest,
                port,
                context: pool.ports[port].context.clone(),
                compute: compute.clone(),
            },
            Backend::Ring(ring) => Self::Ring { longest, port, ring: ring.clone() },
        }
    }
}

impl<O: Operation> Session<O> {
    /// Runs `task` and waits for it. CPU work runs on this thread.
    #[inline(always)]
    pub fn call(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        if let Shortcut::Inline { longest, context, compute, .. } =
            &self.shared.shortcuts[O::kind(task)]
            && src.len() <= *longest
            && let shard = context.counters.shard()
            && !shard.is_timing_due()
            && !self.shared.birthplace.is_an_ancestor()
        {
            return run_inline(shard, &**compute, Call::new(self.setup(), task, src, dst))
                .or_else(|error| self.shared.fall_back(task, src, dst, error));
        }
        self.call_borrowed(task, src, dst)
    }

    #[inline(never)]
    fn call_borrowed(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        let session = &self.live()?.shared;
        if let Shortcut::Inline { longest, context, compute, .. } =
            &session.shortcuts[O::kind(task)]
            && src.len() <= *longest
        {
            return run_timed(context, &**compute, Call::new(&*session.setup, task, src, dst))
                .or_else(|error| session.fall_back(task, src, dst, error));
        }
        Ok(session.call_anywhere(task, &mut Operands::Borrowed { src, dst, stream: None }, None)?.1)
    }

    /// Like [`call`](Self::call), but a device works straight on the request's buffers, with no
    /// copy. It sets the destination's length.
    ///
    /// If a device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    #[inline(always)]
    pub fn run(&self, request: &mut Request<O>) -> Result<Outcome<O>> {
        let (session, Request { task, src, dst, .. }) = (&*self.shared, &mut *request);
        if let Shortcut::Ring { longest, port, ring } = &session.shortcuts[O::kind(*task)]
            && src.len() <= *longest
            && !session.birthplace.is_an_ancestor()
            && ring.context.reserve_one(src.len(), session.options.priority.into())
        {
            return match session.lend(ring, *task, src, dst) {
                Ok(outcome) => Ok(outcome),
                Err(verdict) => self.run_anywhere(request, Some((*port, verdict))),
            };
        }
        self.run_anywhere(request, None)
    }

    #[inline(never)]
    fn run_anywhere(
        &self,
        request: &mut Request<O>,
        first: Option<(usize, Verdict<O>)>,
    ) -> Result<Outcome<O>> {
        let Request { task, src, dst, .. } = request;
        dst.set_len(0);
        let (_, outcome) =
            self.live()?.shared.call_anywhere(*task, &mut Operands::Owned { src, dst }, first)?;
        dst.set_len(outcome.produced);
        Ok(outcome)
    }
}

impl<O: Operation> Shared<O> {
    /// Carries on after the inline shortcut has failed: a plugin has the CPU driver behind it.
    #[cold]
    #[inline(never)]
    fn fall_back(
        self: &Arc<Self>,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
        error: Error,
    ) -> Result<Outcome<O>> {
        match self.shortcuts[O::kind(task)] {
            Shortcut::Inline { port, .. } if !self.pool.ports[port].is_trusted => {
                let operands = &mut Operands::Borrowed { src, dst, stream: None };
                Ok(self
                    .call_anywhere(task, operands, Some((port, Verdict::Finished(Err(error)))))?
                    .1)
            }
            _ => Err(error),
        }
    }

    /// Carries on from the `first` attempt, if there was one. Returns the port that succeeded too.
    #[inline(never)]
    fn call_anywhere(
        self: &Arc<Self>,
        task: O::Task,
        operands: &mut Operands<'_>,
        mut first: Option<(usize, Verdict<O>)>,
    ) -> Result<(usize, Outcome<O>)> {
        let route = &self.sync_routes[O::kind(task)];
        let (band, mut number) = (route.band(operands.src_len()), 0);
        loop {
            let attempt = match (first.take(), band.fallback) {
                (Some(attempt), _) => Some(attempt),
                (None, Some(port)) if band.only_port() == Some(port) => {
                    self.attempt_at(port, task, operands)
                }
                (None, _) => self.attempt_by_policy(band, task, operands),
            };
            let Some((port, verdict)) = attempt else {
                return Err(route.refusal(&self.pool, operands.src_len()));
            };
            let verdict = match verdict {
                Verdict::Finished(Ok(outcome))
                    if !operands.is_stream_step() && self.is_due_for_check(port) =>
                {
                    self.check(band, port, operands.call(&*self.setup, task), outcome)
                }
                verdict => verdict,
            };
            match self.judge(
                Attempt { band, port, number },
                operands.call(&*self.setup, task),
                verdict,
            ) {
                Sequel::Done(result) => return result.map(|outcome| (port, outcome)),
                Sequel::Again => first = self.attempt_again(band, port, task, operands),
            }
            number += 1;
        }
    }

    /// The attempt that follows a failure at `port`, unless it is the policy's to place.
    #[cold]
    #[inline(never)]
    fn attempt_again(
        &self,
        band: &Band,
        port: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Option<(usize, Verdict<O>)> {
        operands.restart_stream();
        let port = self.wait_for_place(|admission| {
            band.place_again(&self.pool, port, operands.src_len(), admission)
                .unwrap_or(Place::Nowhere)
        })?;
        Some((port, self.run_on(port, task, operands)))
    }

    pub(crate) fn attempt_at(
        &self,
        port: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Option<(usize, Verdict<O>)> {
        self.wait_for_place(|admission| {
            Place::at(&self.pool, port, operands.src_len(), admission)
        })?;
        Some((port, self.run_on(port, task, operands)))
    }

    fn attempt_by_policy(
        &self,
        band: &Band,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Option<(usize, Verdict<O>)> {
        let (engine, bytes, turn) =
            (&*self.engine.0, operands.src_len(), this_thread::next_turn(O::lane(task)));
        let request = Placement {
            bytes,
            mode: Mode::Sync,
            priority: self.options.priority,
            node: engine.current_node(),
            turn,
        };
        let mut chosen = 0;
        let port = self.wait_for_place(|admission| {
            let place;
            (place, chosen) = band.place(&self.pool, &***engine.policy.load(), &request, admission);
            place
        })?;
        let pace = band.candidates.pace(chosen);
        let is_timed = band.ports()[chosen] == port
            && (turn.is_multiple_of(TIMED_CALLS) || pace.wants_sample());
        let start = is_timed.then(|| (Instant::now(), band.candidates[chosen].queued_bytes()));
        let verdict = self.run_on(port, task, operands);
        if let (Some((started, queued)), Verdict::Finished(Ok(_))) = (start, &verdict) {
            pace.record(bytes, queued.max(bytes as u64), started.elapsed(), true);
        }
        Some((port, verdict))
    }

    /// Waits until `place` reserves a port. The callers that fill the ports will make room.
    #[inline]
    fn wait_for_place(&self, mut place: impl FnMut(Admission) -> Place) -> Option<usize> {
        let (mut admission, mut wait) = (self.options.priority.into(), Wait::default());
        loop {
            self.pool.tend();
            match place(admission) {
                Place::Port(port) => return Some(port),
                Place::Nowhere => return None,
                Place::Busy => {
                    self.pool.reap_shared_rings();
                    thread::sleep(NAP);
                }
            }
            if wait.is_overdue() {
                admission = Admission::Overdue;
            }
        }
    }

    /// A place must be reserved.
    fn run_on(&self, port: usize, task: O::Task, operands: &mut Operands<'_>) -> Verdict<O> {
        let port = &self.pool.ports[port];
        let result = match (&port.backend, operands) {
            (Backend::Inline(compute), operands) => {
                return Verdict::Finished(run_timed(
                    &port.context,
                    &**compute,
                    operands.call(&*self.setup, task),
                ));
            }
            (Backend::Ring(ring), Operands::Owned { src, dst }) => self.lend(ring, task, src, dst),
            (Backend::Ring(ring), Operands::Borrowed { src, dst, stream }) => {
                port.staging.run(self, ring, task, (src, dst), stream.as_deref_mut())
            }
        };
        result.map_or_else(|verdict| verdict, |outcome| Verdict::Finished(Ok(outcome)))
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
    match compute.run(call) {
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
