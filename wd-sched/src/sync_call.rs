//! Calls that return when the work is done.
#![allow(unsafe_code)]

use std::{
    mem::{self, ManuallyDrop},
    os::fd::AsRawFd,
    sync::Arc,
    thread,
    time::Instant,
};

use wd_core::{
    Buffer, Error, ErrorKind, Operation, Outcome, Result,
    driver::{Call, Compute, Job, StreamState},
};

use crate::{
    Context, Mode, Session,
    mailbox::{Mailbox, Verdict},
    policy::Placement,
    pool::{Backend, Pool},
    ring::{Errand, Ring},
    route::{self, Place, Route},
    this_thread,
    wake::{LONGEST_SLEEP, NAP, SPIN, Watchlist},
};

/// Larger staging buffers are freed after their call.
const KEPT_STAGING: usize = 16 << 20;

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

/// What a caller needs to wait on a ring. A device works on the staging buffers and never on the
/// caller's slices, so the call can return even if the device hangs.
pub(crate) struct Booth<O: Operation> {
    mailbox: Arc<Mailbox<O>>,
    watchlist: Watchlist,
    src: Buffer,
    dst: Buffer,
}

impl<O: Operation> Session<O> {
    /// Runs `task` and waits for it. CPU work runs on this thread.
    #[inline(always)]
    pub fn call(&self, task: O::Task, src: &[u8], dst: &mut [u8]) -> Result<Outcome<O>> {
        match &self.0.shortcuts[O::kind(task)] {
            Some(Shortcut { longest, context, compute }) if src.len() <= *longest => {
                run_inline(context, &**compute, Call::new(self.setup(), task, src, dst))
            }
            _ => self.call_anywhere(task, src, dst, None).1,
        }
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
        let state = Some(&mut stream.state);
        let (port, result) = match stream.home {
            None => self.call_anywhere(task, src, dst, state),
            Some((session, port)) if session == identity && port < self.0.pool.ports.len() => {
                let result = match wait_for_place(|| Place::at(&self.0.pool, port, src.len())) {
                    Some(_) => self.run_on(port, task, src, dst, state),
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
        src: &[u8],
        dst: &mut [u8],
        mut state: Option<&mut Box<StreamState>>,
    ) -> (usize, Result<Outcome<O>>) {
        let pool = &*self.0.pool;
        let band = self.0.sync_routes[O::kind(task)].band(src.len());
        let turn = this_thread::next_turn(O::lane(task));
        let request = Placement { bytes: src.len(), mode: Mode::Sync, turn };
        loop {
            let place = || band.place(&***self.0.engine.0.policy.load(), &request);
            let Some(port) = wait_for_place(place) else {
                return (0, Err(self.0.sync_routes[O::kind(task)].refusal(pool, src.len())));
            };
            let result = self.run_on(port, task, src, dst, state.as_deref_mut());
            if !result.as_ref().is_err_and(route::deserves_second_try) {
                return (port, result);
            }
            if let Some(state) = &mut state {
                ***state = StreamState::default();
            }
            match band.fallback {
                Some(fallback) if pool.ports[fallback].device != pool.ports[port].device => {
                    return (fallback, self.run_on(fallback, task, src, dst, state));
                }
                // Each turn of the loop has one context fewer to choose from.
                None if !pool.ports[port].context.is_up() => {}
                _ => return (port, result),
            }
        }
    }

    #[inline]
    fn run_on(
        &self,
        port: usize,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
        state: Option<&mut Box<StreamState>>,
    ) -> Result<Outcome<O>> {
        let port = &self.0.pool.ports[port];
        match &port.backend {
            Backend::Inline(compute) => {
                let mut call = Call::new(self.setup(), task, src, dst);
                call.stream = state.map(|state| &mut **state);
                run_inline(&port.context, &**compute, call)
            }
            Backend::Ring(ring) => self.run_staged(ring, task, src, dst, state),
        }
    }

    fn run_staged(
        &self,
        ring: &Ring<O>,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
        mut state: Option<&mut Box<StreamState>>,
    ) -> Result<Outcome<O>> {
        let mut booth = self.0.idle_booths.lock().pop().unwrap_or_else(Booth::new);
        booth.stage(src, dst.len());
        // If a driver panics, all that the job points to leaks instead of being freed under it.
        let lent = (booth, state.as_deref_mut().map(mem::take), self.0.setup.clone());
        let mut lent = ManuallyDrop::new(lent);
        let (booth, lent_state, setup) = &mut *lent;
        let mut call =
            Call::new(&**setup, task, &booth.src, &mut booth.dst.room_mut()[..dst.len()]);
        call.stream = lent_state.as_deref_mut();
        let mut errand = Some(Errand { job: Job::new(0, call), token: 0 });
        // SAFETY: `lent` owns the mailbox and all that the job points to, and is not dropped unless
        // the verdict says that the device has let go.
        unsafe { ring.submit(&booth.mailbox, 1, &mut errand, Option::take) };
        let result = match booth.await_verdict(ring) {
            Verdict::Finished(result) => result,
            Verdict::Lost { cause, held: false } => Err(cause),
            Verdict::Lost { cause, held: true } => return Err(cause),
        };
        let (mut booth, lent_state, _) = ManuallyDrop::into_inner(lent);
        if let Some((state, lent_state)) = state.zip(lent_state) {
            *state = lent_state;
        }
        if let Ok(Outcome { produced, .. }) = result {
            dst[..produced].copy_from_slice(&booth.dst.room_mut()[..produced]);
        }
        if booth.src.capacity().max(booth.dst.capacity()) <= KEPT_STAGING {
            self.0.idle_booths.lock().push(booth);
        }
        result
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

impl<O: Operation> Booth<O> {
    fn new() -> Self {
        let (mailbox, watchlist) = (Arc::new(Mailbox::new(1)), Watchlist::with_capacity(2));
        Self { mailbox, watchlist, src: Buffer::default(), dst: Buffer::default() }
    }

    fn stage(&mut self, src: &[u8], room: usize) {
        for (buffer, len) in [(&mut self.src, src.len()), (&mut self.dst, room)] {
            if buffer.capacity() < len {
                *buffer = Buffer::with_capacity(len);
            }
        }
        self.src.set_len(src.len());
        self.src.copy_from_slice(src);
    }

    #[inline]
    fn look(&self, ring: &Ring<O>) -> Option<Verdict<O>> {
        let own = ring.reap(&self.mailbox, |own: &mut Option<_>, _, outcome| *own = Some(outcome));
        let mut found = own.map(|outcome| Verdict::Finished(Ok(outcome)));
        self.mailbox.collect(|_, verdict| found = Some(verdict));
        found
    }

    #[inline]
    fn await_verdict(&mut self, ring: &Ring<O>) -> Verdict<O> {
        let mut started = None;
        loop {
            if let Some(verdict) = self.look(ring) {
                return verdict;
            }
            if started.get_or_insert_with(Instant::now).elapsed() < SPIN {
                std::hint::spin_loop();
            } else if let Some(verdict) = self.sleep(ring) {
                return verdict;
            }
        }
    }

    fn sleep(&mut self, ring: &Ring<O>) -> Option<Verdict<O>> {
        self.watchlist.clear();
        self.watchlist.add(self.mailbox.bell.arm().map(|fd| fd.as_raw_fd()));
        self.watchlist.add(ring.watch());
        let verdict = self.look(ring);
        if verdict.is_none() {
            self.watchlist.sleep(Some(LONGEST_SLEEP));
        }
        ring.unwatch();
        self.mailbox.bell.disarm();
        verdict
    }
}
