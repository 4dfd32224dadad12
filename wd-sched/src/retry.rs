//! Deciding whether a request is done or runs again. Sync calls and channels both come through here.

use std::sync::atomic::Ordering::Relaxed;

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Call, DeviceClass},
};

use crate::{Fallback, Mode, mailbox::JobStatus, queue::WorkQueue, session};

/// A request that keeps breaking queues may be the cause, so it is given up.
const MOST_ATTEMPTS: usize = 4;

const ROOM_WAS_ENOUGH: Error = Error::new(
    ErrorKind::Unavailable,
    "the device claimed too little room, although it had enough",
);

/// One run of a request.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    pub(crate) mode: Mode,
    pub(crate) queue: usize,
    /// How many runs went before.
    pub(crate) number: u8,
}

impl<O: Operation> session::Shared<O> {
    /// The request's result, or `None` if it is to run again. `call` is the request as it was run. A
    /// success that was due for a check has had it.
    #[inline(always)]
    pub(crate) fn final_result(
        &self,
        attempt: Attempt,
        call: Call<'_, O>,
        status: JobStatus<O>,
    ) -> Option<Result<Outcome<O>>> {
        match status {
            JobStatus::Finished(Ok(outcome)) | JobStatus::Verified(outcome) => Some(Ok(outcome)),
            JobStatus::Finished(Err(error)) => self.final_error(attempt, call, error).map(Err),
            JobStatus::Rejected => {
                self.give_up(attempt, Fallback::WrongOutput, self.reject(attempt.queue)).map(Err)
            }
            JobStatus::Lost { cause, .. } => self.give_up(attempt, Fallback::Lost, cause).map(Err),
        }
    }

    /// Decides whether to believe a device's error.
    #[cold]
    fn final_error(&self, attempt: Attempt, call: Call<'_, O>, error: Error) -> Option<Error> {
        let route = self.routes(attempt.mode, call.task).for_length(call.src.len());
        let queue = &self.pool.queues[attempt.queue];
        let has_fallback = route
            .fallback
            .is_some_and(|it| self.pool.queues[it].device.index != queue.device.index);
        if has_fallback && (error.kind() == ErrorKind::Unsupported || error.is_busy()) {
            route.declines.note(queue.device.index);
        }
        let error = match error.kind() {
            ErrorKind::OutputFull => match O::bound(call.setup, call.task, call.src.len()) {
                Some(bound) if call.dst.len() >= bound && !queue.device.is_trusted => {
                    ROOM_WAS_ENOUGH
                }
                // Only doing the work can show whether the claim is true.
                None if has_fallback && self.is_checked(attempt.queue) => error,
                _ => return Some(error),
            },
            ErrorKind::Cancelled | ErrorKind::TimedOut => return Some(error),
            // Devices may be wrong about the data, and seldom say what is wrong with it.
            _ if has_fallback => error,
            // A server may only be busy.
            ErrorKind::Unavailable if self.after_server(route, attempt.queue).next().is_some() => {
                error
            }
            _ => return Some(error),
        };
        self.give_up(attempt, Fallback::Declined, error)
    }

    /// Returns `error` if this was the last attempt, and otherwise counts a fallback.
    #[cold]
    fn give_up(&self, attempt: Attempt, cause: Fallback, error: Error) -> Option<Error> {
        let most = (MOST_ATTEMPTS + self.other_servers(attempt.queue)).min(u8::MAX.into());
        if usize::from(attempt.number) + 1 >= most {
            return Some(error);
        }
        self.pool.queues[attempt.queue].context.counters.add_fallback(cause);
        None
    }

    /// If `queue` is a server's, how many other servers there have been. One cut in the network fails
    /// a request at each server behind it, so each earns it another attempt.
    fn other_servers(&self, queue: usize) -> usize {
        let queues = &self.pool.queues;
        let is_server = |queue: &WorkQueue<O>| queue.context.device().class == DeviceClass::Remote;
        if !is_server(&queues[queue]) {
            return 0;
        }
        let devices = queues.chunk_by(|a, b| a.device.index == b.device.index).map(|it| &it[0]);
        devices.filter(|it| is_server(it) && it.device.has_opened.load(Relaxed)).skip(1).count()
    }
}
