//! What follows from a verdict: the request is done, or it runs again.

use wd_core::{Error, ErrorKind, Operation, Outcome, Result, driver::Call};

use crate::{Fallback, mailbox::Verdict, route::Band, session};

/// A request that keeps breaking queues may be the cause, so it is given up.
const MOST_ATTEMPTS: u8 = 4;

const ROOM_WAS_ENOUGH: Error = Error::new(
    ErrorKind::Unavailable,
    "the device claimed too little room, although it had enough",
);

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
    /// `call` is the request as it was run. A success that was due for a check has had it.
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
            Verdict::Finished(Ok(outcome)) | Verdict::Verified(outcome) => {
                return Sequel::Done(Ok(outcome));
            }
            Verdict::Rejected => (Fallback::WrongOutput, self.reject(attempt.port)),
            Verdict::Finished(Err(error)) if error.kind() == ErrorKind::OutputFull => {
                match O::bound(call.setup, call.task, call.src.len()) {
                    Some(bound) if call.dst.len() >= bound && !port.is_trusted => {
                        (Fallback::Declined, ROOM_WAS_ENOUGH)
                    }
                    // Only doing the work can show whether the claim is true.
                    None if has_fallback && self.is_checked(attempt.port) => {
                        (Fallback::Declined, error)
                    }
                    _ => return Sequel::Done(Err(error)),
                }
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
}

fn is_final(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::TimedOut)
}
