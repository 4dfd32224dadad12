//! What follows from a verdict: the request is done, or it runs again.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::Ordering,
};

use wd_core::{Error, ErrorKind, Operation, Outcome, Result, driver::Call, fault};

use crate::{Fallback, Verify, mailbox::Verdict, route::Band, session};

/// A request that keeps breaking queues may be the cause, so it is given up.
const MOST_ATTEMPTS: u8 = 4;

static VERIFY: fault::Point = fault::Point::new("sched.verify", 1004);

pub(crate) enum Sequel<O: Operation> {
    Done(Result<Outcome<O>>),
    /// It goes to the band's fallback if there is one.
    Again,
}

/// One run of a request.
pub(crate) struct Attempt<'a> {
    pub(crate) band: &'a Band,
    pub(crate) port: usize,
    /// How many runs went before.
    pub(crate) number: u8,
}

impl<O: Operation> session::Shared<O> {
    /// `call` is the request as it was run, with its output in the destination.
    pub(crate) fn judge(
        &self,
        attempt: Attempt<'_>,
        call: Call<'_, O>,
        verdict: Verdict<O>,
    ) -> Sequel<O> {
        let port = &self.pool.ports[attempt.port];
        let has_fallback =
            attempt.band.fallback.is_some_and(|other| self.pool.ports[other].device != port.device);
        let (cause, error) = match verdict {
            Verdict::Finished(Ok(outcome)) if self.is_right(&attempt, call, &outcome) => {
                return Sequel::Done(Ok(outcome));
            }
            Verdict::Finished(Ok(_)) => {
                let error = Error::new(ErrorKind::Unavailable, "verification rejected its output");
                let queue = port.try_ring().filter(|ring| ring.stock.is_none());
                (Fallback::WrongOutput, queue.map_or(error.clone(), |ring| ring.take_out(error)))
            }
            // Devices may be wrong about the data, and seldom say what is wrong with it.
            Verdict::Finished(Err(error)) if has_fallback && !is_final(&error) => {
                (Fallback::Declined, error)
            }
            // A server may only be busy.
            Verdict::Finished(Err(error))
                if error.kind() == ErrorKind::Unavailable
                    && attempt.band.beyond_server(&self.pool, attempt.port).next().is_some() =>
            {
                (Fallback::Declined, error)
            }
            Verdict::Finished(result) => return Sequel::Done(result),
            Verdict::Lost { cause, .. } => (Fallback::Lost, cause),
        };
        if attempt.number + 1 >= MOST_ATTEMPTS {
            return Sequel::Done(Err(error));
        }
        port.context.counters.add_fallback(cause);
        Sequel::Again
    }

    fn is_right(&self, attempt: &Attempt<'_>, call: Call<'_, O>, outcome: &Outcome<O>) -> bool {
        let device_of = |port: usize| self.pool.ports[port].device;
        let is_last_resort = attempt.band.fallback.map(device_of) == Some(device_of(attempt.port));
        if is_last_resort || call.stream.is_some() {
            return true;
        }
        let is_due = match self.options.verify {
            Verify::Never => false,
            Verify::OneIn(period) => {
                self.unverified.fetch_add(1, Ordering::Relaxed).is_multiple_of(period.get().into())
            }
            Verify::Always => true,
        };
        let Some(reference) = self.pool.reference().filter(|_| is_due) else { return true };
        // Unwinding from here would lose the request.
        let verify = AssertUnwindSafe(|| O::verify(call, outcome, reference));
        VERIFY.fires().is_none() && catch_unwind(verify).unwrap_or(false)
    }
}

fn is_final(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::OutputFull | ErrorKind::Cancelled | ErrorKind::TimedOut)
}
