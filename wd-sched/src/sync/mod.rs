//! Calls that return when the work is done.

mod booth;

use std::{sync::Arc, thread};

pub(crate) use booth::Booths;
use wd_core::{
    Buffer, Error, ErrorKind, Operation, Outcome, Request, Result,
    driver::{Call, Compute, StreamState},
};

use crate::{
    Context, Mode, Session,
    mailbox::Verdict,
    policy::Placement,
    pool::{Backend, Pool},
    route::{self, Place, Route},
    this_thread,
    wake::NAP,
};

/// A sequence of steps that share a driver's state, and therefore one context.
#[derive(Debug, Default)]
pub struct Stream {
    state: Box<StreamState>,
    /// The session's address and the port, once the first step has run.
    home: Option<(usize, usize)>,
    failure: Option<Error>,
}

/// Where short inputs go when there is no choice to make and no queue on the way.
pub(crate) struct Shortcut<O: Operation> {
    longest: usize,
    context: Arc<Context>,
    compute: Arc<dyn Compute<O>>,
}

impl<O: Operation> Shortcut<O> {
    pub(crate) fn on(route: &Route, pool: &Pool<O>) -> Option<Self> {
        let band = route.band(0);
        let port = &pool.ports[band.only_port()?];
        let Backend::Inline(compute) = &port.backend else { return None };
        Some(Self {
            longest: band.longest,
            context: port.context.clone(),
            compute: compute.clone(),
        })
    }
}

/// The memory of a sync call.
enum Operands<'a> {
    Borrowed {
        src: &'a [u8],
        dst: &'a mut [u8],
        stream: Option<&'a mut Box<StreamState>>,
    },
    /// A device may work on these directly, because they can be replaced.
    Owned {
        src: &'a mut Buffer,
        dst: &'a mut Buffer,
    },
}

impl Operands<'_> {
    #[inline(always)]
    fn src_len(&self) -> usize {
        match self {
            Self::Borrowed { src, .. } => src.len(),
            Self::Owned { src, .. } => src.len(),
        }
    }

    #[inline(always)]
    fn call<'a, O: Operation>(&'a mut self, setup: &'a O::Setup, task: O::Task) -> Call<'a, O> {
        match self {
            Self::Borrowed { src, dst, stream } => {
                let mut call = Call::new(setup, task, src, dst);
                call.stream = stream.as_deref_mut().map(|state| &mut **state);
                call
            }
            Self::Owned { src, dst } => Call::new(setup, task, src, dst.room_mut()),
        }
    }
}

impl<O: Operation> Session<O> {
    /// Runs `task` and waits for it. CPU work runs on this thread.
    #[inline(always)]
    pub fn call(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        match &self.0.shortcuts[O::kind(task)] {
            Some(Shortcut { longest, context, compute }) if src.len() <= *longest => {
                run_inline(context, &**compute, Call::new(self.setup(), task, src, dst))
            }
            _ => self.call_anywhere(task, &mut Operands::Borrowed { src, dst, stream: None }).1,
        }
    }

    /// Like [`call`](Self::call), but a device works straight on the request's buffers, with no
    /// copy. It sets the destination's length.
    ///
    /// If a device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    #[inline]
    pub fn run(&self, request: &mut Request<O>) -> Result<Outcome<O>> {
        let Request { task, src, dst, .. } = request;
        let result = self.call_anywhere(*task, &mut Operands::Owned { src, dst }).1;
        dst.set_len(result.as_ref().map_or(0, |outcome| outcome.produced));
        result
    }

    /// Runs the next step of `stream`. After an error, every later step gives the same error.
    pub fn step(
        &self,
        stream: &mut Stream,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<O>> {
        if let Some(failure) = &stream.failure {
            return Err(failure.clone());
        }
        let identity = Arc::as_ptr(&self.0).addr();
        let operands = &mut Operands::Borrowed { src, dst, stream: Some(&mut stream.state) };
        let (port, result) = match stream.home {
            None => self.call_anywhere(task, operands),
            Some((session, port)) if session == identity && port < self.0.pool.ports.len() => {
                let result = match wait_for_place(|| Place::at(&self.0.pool, port, src.len())) {
                    Some(_) => self.run_on(port, task, operands),
                    None => Err(Error::new(ErrorKind::Unavailable, "the stream's device is gone")),
                };
                (port, result)
            }
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::InvalidSetting,
                    "the stream is another session's",
                ));
            }
        };
        stream.home = Some((identity, port));
        stream.failure = result.as_ref().err().cloned();
        result
    }

    /// Returns the port that had the last word, with the result.
    #[inline(never)]
    fn call_anywhere(
        &self,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> (usize, Result<Outcome<O>>) {
        let (pool, bytes) = (&*self.0.pool, operands.src_len());
        let band = self.0.sync_routes[O::kind(task)].band(bytes);
        let turn = this_thread::next_turn(O::lane(task));
        let request = Placement { bytes, mode: Mode::Sync, turn };
        loop {
            let place = || band.place(&***self.0.engine.0.policy.load(), &request);
            let Some(port) = wait_for_place(place) else {
                return (0, Err(self.0.sync_routes[O::kind(task)].refusal(pool, bytes)));
            };
            let result = self.run_on(port, task, operands);
            if !result.as_ref().is_err_and(route::deserves_second_try) {
                return (port, result);
            }
            if let Operands::Borrowed { stream: Some(state), .. } = operands {
                ***state = StreamState::default();
            }
            match band.fallback {
                Some(fallback) if pool.ports[fallback].device != pool.ports[port].device => {
                    return (fallback, self.run_on(fallback, task, operands));
                }
                // Each turn of the loop has one context fewer to choose from.
                None if !pool.ports[port].context.is_up() => {}
                _ => return (port, result),
            }
        }
    }

    #[inline(always)]
    fn run_on(
        &self,
        port: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Result<Outcome<O>> {
        let port = &self.0.pool.ports[port];
        match &port.backend {
            Backend::Inline(compute) => {
                run_inline(&port.context, &**compute, operands.call(self.setup(), task))
            }
            Backend::Ring(ring) => match port.booths.run(ring, &self.0.setup, task, operands) {
                Verdict::Finished(result) => result,
                Verdict::Lost { cause, .. } => Err(cause),
            },
        }
    }
}

/// Waits until `place` reserves a port. The callers that fill the ports will make room.
#[inline]
fn wait_for_place(place: impl Fn() -> Place) -> Option<usize> {
    loop {
        match place() {
            Place::Port(port) => return Some(port),
            Place::Busy => thread::sleep(NAP),
            Place::Nowhere => return None,
        }
    }
}

#[inline(always)]
fn run_inline<O: Operation>(
    context: &Context,
    compute: &dyn Compute<O>,
    call: Call<'_, O>,
) -> Result<Outcome<O>> {
    let (task, src_len, dst_len) = (call.task, call.src.len(), call.dst.len());
    match compute.run(call) {
        Ok(outcome) if outcome.is_possible(task, src_len, dst_len) => {
            context.counters.add_successes(1, outcome.consumed as u64, outcome.produced as u64);
            Ok(outcome)
        }
        failure => Err(note_failure(context, failure.err())),
    }
}

#[cold]
fn note_failure(context: &Context, error: Option<Error>) -> Error {
    context.counters.add_error();
    error.unwrap_or(Error::new(ErrorKind::Unavailable, "the driver reported impossible lengths"))
}
