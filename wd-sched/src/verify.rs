//! Checking a device's results: against the reference, or with the device's own help.

use std::{
    mem,
    ops::RangeInclusive,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Call, Capabilities, Compute, DeviceClass, DeviceInfo},
    fault,
};

use crate::{Verify, mailbox::Verdict, route::Band, session::Shared, sync::Operands};

/// One check in this many, starting with the first, gets no help from the device. That finds a
/// device which writes something that only it can read.
const UNAIDED_CHECKS: u64 = 32;

static VERIFY: fault::Point = fault::Point::new("sched.verify", 1004);

impl<O: Operation> Shared<O> {
    /// Whether any of `port`'s results are checked.
    #[inline(always)]
    pub(crate) fn is_checked(&self, port: usize) -> bool {
        self.options.verify != Verify::Never && !self.pool.ports[port].is_trusted
    }

    /// Counts a result or a stream from `port`, and returns whether it is to be checked.
    pub(crate) fn is_due_for_check(&self, port: usize) -> bool {
        self.is_checked(port)
            && self.options.verify.includes(self.untrusted_results.fetch_add(1, Ordering::Relaxed))
    }

    /// Checks what `port` left in `call`'s destination, and tells the policies how long that took.
    pub(crate) fn check(
        self: &Arc<Self>,
        band: &Band,
        port: usize,
        call: Call<'_, O>,
        outcome: Outcome<O>,
    ) -> Verdict<O> {
        let (started, bytes) = (Instant::now(), call.src.len());
        // Unwinding from here would lose the request.
        let is_right = catch_unwind(AssertUnwindSafe(|| self.is_right(port, call, &outcome)));
        if let Some(pace) = band.check_pace(port) {
            let period =
                if let Verify::OneIn(period) = self.options.verify { period.get() } else { 1 };
            pace.record(bytes, bytes as u64, started.elapsed() / period, true);
        }
        match is_right {
            Ok(true) if VERIFY.fires().is_none() => Verdict::Verified(outcome),
            _ => Verdict::Rejected,
        }
    }

    fn is_right(self: &Arc<Self>, port: usize, call: Call<'_, O>, outcome: &Outcome<O>) -> bool {
        let (port, len) = (&self.pool.ports[port], call.src.len());
        let device = UncheckedDevice { session: self.clone(), device: port.device };
        let reference = self.pool.reference().filter(|reference| {
            reference.accepts(call.setup, call.task).is_some_and(|lengths| lengths.contains(&len))
        });
        let Some(reference) = reference else { return O::verify(call, outcome, &device) };
        // A server would cost two more transfers, and a compute device the CPU's time all the same.
        let may_help = port.context.device().class == DeviceClass::Hardware
            && call.stream.is_none()
            && !self.hardware_checks.fetch_add(1, Ordering::Relaxed).is_multiple_of(UNAIDED_CHECKS);
        (may_help
            && O::verify_on_device(
                Call::new(call.setup, call.task, call.src, call.dst),
                outcome,
                &device,
            ))
            || O::verify(call, outcome, reference)
    }

    /// Takes `port`'s queue out of service for a wrong result, and returns the request's error.
    pub(crate) fn reject(&self, port: usize) -> Error {
        let cause = match self.pool.reference() {
            Some(_) => "verification rejected its output",
            None => "it could not confirm its own output, and there is no CPU driver to check it",
        };
        let (port, error) = (&self.pool.ports[port], Error::new(ErrorKind::Unavailable, cause));
        match port.try_ring().filter(|ring| ring.stock.is_none()) {
            Some(ring) => ring.take_out(error),
            None => error.about(&port.context.device().name),
        }
    }
}

/// One device's sync contexts as a function, with no check and no retry. It runs every call with the
/// session's own settings.
struct UncheckedDevice<O: Operation> {
    session: Arc<Shared<O>>,
    device: usize,
}

impl<O: Operation> Capabilities<O> for UncheckedDevice<O> {
    fn info(&self) -> DeviceInfo {
        self.session.pool.devices[self.device].capabilities().info()
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.session.pool.devices[self.device].capabilities().accepts(setup, task)
    }
}

impl<O: Operation> Compute<O> for UncheckedDevice<O> {
    fn run(&self, call: Call<'_, O>) -> Result<Outcome<O>> {
        const NO_CONTEXT: Error =
            Error::new(ErrorKind::Unavailable, "the device has no context for this check");
        let (session, Call { task, src, dst, mut stream, .. }) = (&*self.session, call);
        let band = session.sync_routes[O::kind(task)].band(src.len());
        let is_own = |&&port: &&usize| session.pool.ports[port].device == self.device;
        let ports = band.ports().iter().chain(&band.fallback).filter(is_own);
        // A stream must come back to the context that has its state.
        let load = |&&port: &&usize| match stream {
            Some(_) => 0,
            None => session.pool.ports[port].context.in_flight(),
        };
        let &port = ports.min_by_key(load).ok_or(NO_CONTEXT)?;
        // A device that hangs keeps the state, so that must be on the heap.
        let mut state = stream.as_deref_mut().map(|state| Box::new(mem::take(state)));
        let operands = &mut Operands::Borrowed { src, dst, stream: state.as_mut() };
        let verdict = session.attempt_at(port, task, operands).map(|(_, verdict)| verdict);
        if let Some((stream, state)) = stream.zip(state) {
            *stream = *state;
        }
        match verdict {
            Some(Verdict::Finished(result)) => result,
            _ => Err(NO_CONTEXT),
        }
    }
}
