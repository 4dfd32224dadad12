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

use crate::{
    Verify, mailbox::JobStatus, queue::catch_panic, route::Route, session::Shared, sync::Operands,
};

/// One check in this many, starting with the first, gets no help from the device. That finds a
/// device which writes something that only it can read.
const UNAIDED_CHECKS: u64 = 32;

static VERIFY: fault::Point = fault::Point::new("sched.verify", 1004);

impl<O: Operation> Shared<O> {
    /// Whether any of `queue`'s results are checked.
    #[inline(always)]
    pub(crate) fn is_checked(&self, queue: usize) -> bool {
        self.options.verify != Verify::Never && !self.pool.queues[queue].device.is_trusted
    }

    /// Counts a result or a stream from `queue`, and returns whether it is to be checked.
    pub(crate) fn is_due_for_check(&self, queue: usize) -> bool {
        self.is_checked(queue)
            && self.options.verify.includes(self.untrusted_results.fetch_add(1, Ordering::Relaxed))
    }

    /// Checks what `queue` left in `call`'s destination, and tells the policies how long that took.
    pub(crate) fn check(
        self: &Arc<Self>,
        route: &Route,
        queue: usize,
        call: Call<'_, O>,
        outcome: Outcome<O>,
    ) -> JobStatus<O> {
        let (started, bytes) = (Instant::now(), O::size(call.task, call.src.len(), call.dst.len()));
        let Call { setup, task, src, dst, stream, .. } = call;
        let (is_stream, mut call) = (stream.is_some(), Call::new(setup, task, src, dst));
        call.stream = stream;
        // Unwinding from here would lose the request.
        let is_right = catch_unwind(AssertUnwindSafe(|| self.is_right(queue, call, &outcome)));
        if let Some(rate) = route.check_rate(queue) {
            let period =
                if let Verify::OneIn(period) = self.options.verify { period.get() } else { 1 };
            rate.record(bytes, bytes as u64, started.elapsed() / period, true);
        }
        match is_right {
            Ok(true) if VERIFY.fires().is_none() => JobStatus::Verified(outcome),
            Ok(false) if !is_stream => self.blame(Call::new(setup, task, src, dst)),
            _ => JobStatus::Rejected,
        }
    }

    /// Decoders differ in what damage they overlook, so corrupt input must not count against a device.
    #[cold]
    fn blame(&self, call: Call<'_, O>) -> JobStatus<O> {
        let decodes = O::bound(call.setup, call.task, call.src.len()).is_none();
        let reference = self.reference_for(&call).filter(|_| decodes);
        match reference.map(|reference| catch_panic(|| reference.run(call))) {
            Some(Err(error)) if error.kind() == ErrorKind::Corrupt => {
                JobStatus::Finished(Err(error))
            }
            _ => JobStatus::Rejected,
        }
    }

    /// The reference, if it takes `call`.
    fn reference_for(&self, call: &Call<'_, O>) -> Option<&dyn Compute<O>> {
        self.pool.reference().filter(|reference| {
            reference.accepts(call.setup, call.task).is_some_and(|it| it.contains(&call.src.len()))
        })
    }

    fn is_right(self: &Arc<Self>, queue: usize, call: Call<'_, O>, outcome: &Outcome<O>) -> bool {
        let queue = &self.pool.queues[queue];
        let device = UncheckedDevice { session: self.clone(), device: queue.device.index };
        let Some(reference) = self.reference_for(&call) else {
            return O::verify(call, outcome, &device);
        };
        // A server would cost two more transfers, and a compute device the CPU's time all the same.
        let may_help = queue.context.device().class == DeviceClass::Hardware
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

    /// Takes `queue`'s queue out of service for a wrong result, and returns the request's error.
    pub(crate) fn reject(&self, queue: usize) -> Error {
        let cause = match self.pool.reference() {
            Some(_) => "verification rejected its output",
            None => "it could not confirm its own output, and there is no CPU driver to check it",
        };
        let (queue, error) = (&self.pool.queues[queue], Error::new(ErrorKind::Unavailable, cause));
        if queue.is_on_device() {
            queue.take_out_of_service(error)
        } else {
            error.about(&queue.context.device().name)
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
        let route = session.sync_routes[O::kind(task)].for_length(src.len());
        let is_own = |&&queue: &&usize| session.pool.queues[queue].device.index == self.device;
        let queues = route.queues().iter().chain(&route.fallback).filter(is_own);
        // A stream must come back to the context that has its state.
        let load = |&&queue: &&usize| match stream {
            Some(_) => 0,
            None => session.pool.queues[queue].context.in_flight(),
        };
        let &queue = queues.min_by_key(load).ok_or(NO_CONTEXT)?;
        // A device that hangs keeps the state, so that must be on the heap.
        let mut state = stream.as_deref_mut().map(|state| Box::new(mem::take(state)));
        let operands = &mut Operands::Borrowed { src, dst, stream: state.as_mut() };
        let status = session.attempt_at(queue, task, operands);
        if let Some((stream, state)) = stream.zip(state) {
            *stream = *state;
        }
        match status {
            Some(JobStatus::Finished(result)) => result,
            _ => Err(NO_CONTEXT),
        }
    }
}
