//! Futures that need no particular runtime. Each is a slot of a channel that a poller thread polls.

use std::{
    fmt, mem,
    pin::Pin,
    task::{self, Poll},
    time::Duration,
};

use wd_core::{Error, ErrorKind, Operation, Request, wait::block_on};

use super::{Completion, Full, Handle, INHERITED, Submitter, Terms, table::Receiver};

const COLLECTED: Error =
    Error::new(ErrorKind::InvalidSetting, "the request has been collected already");
const TOO_MANY: Error =
    Error::new(ErrorKind::Limit, "a session has at most 65536 futures unfinished");

/// A request under way. It is also a future, which any executor can poll.
///
/// Dropping it cancels the request. The buffers are freed once no device has them.
#[must_use = "dropping the future cancels its request"]
pub struct Pending<O: Operation>(State<O>);

enum State<O: Operation> {
    Started { channel: Submitter<O>, handle: Handle, tag: u64 },
    Failed(Box<Completion<O>>),
    Taken,
}

impl<O: Operation> Submitter<O> {
    pub(crate) fn submit_future(&self, request: Request<O>, terms: Terms) -> Pending<O> {
        let tag = request.tag;
        match self.submit_for(Receiver::Future, request, terms, false) {
            Ok(handle) => Pending(State::Started { channel: self.clone(), handle, tag }),
            Err(Full(request)) => Pending::failed(request, TOO_MANY),
        }
    }
}

impl<O: Operation> Pending<O> {
    pub(crate) fn failed(request: Request<O>, error: Error) -> Self {
        Self(State::Failed(Box::new(Completion::refused(request, error))))
    }

    /// Waits for the completion. A poller thread delivers it, so do not call this from a
    /// [background callback](crate::Channel::poll_in_background).
    pub fn wait(mut self) -> Completion<O> {
        self.wait_timeout(Duration::MAX).expect("that timeout never ends")
    }

    /// Like [`wait`](Self::wait), for at most `timeout`. With `None` the request goes on. Once the
    /// completion has been taken, any further one has [`ErrorKind::InvalidSetting`].
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Completion<O>> {
        block_on(self, timeout)
    }

    /// Cancels the request as [`Submitter::cancel`] does. The future still yields its completion.
    pub fn cancel(&self) -> bool {
        matches!(&self.0, State::Started { channel, handle, .. } if channel.cancel(*handle))
    }
}

impl<O: Operation> Future for Pending<O> {
    type Output = Completion<O>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Completion<O>> {
        if let State::Started { channel, handle, .. } = &self.0
            && !channel.0.session.fork.is_forked_child()
        {
            let waker = Some(context.waker().clone());
            // Dropping a waker may run anything, so the spare one outlives the lock.
            let (completion, _spare) = channel.0.table.lock().claim(*handle, waker);
            let Some(completion) = completion else { return Poll::Pending };
            self.0 = State::Taken;
            return Poll::Ready(completion);
        }
        Poll::Ready(match mem::replace(&mut self.0, State::Taken) {
            State::Started { tag, .. } => Completion::withheld(tag, INHERITED),
            State::Failed(completion) => *completion,
            State::Taken => Completion::withheld(0, COLLECTED),
        })
    }
}

impl<O: Operation> Unpin for Pending<O> {}

impl<O: Operation> Drop for Pending<O> {
    fn drop(&mut self) {
        if let State::Started { channel, handle, .. } = &self.0
            && !channel.0.session.fork.is_forked_child()
        {
            let (completion, _waker) = channel.0.table.lock().claim(*handle, None);
            if completion.is_none() {
                channel.cancel(*handle);
            }
        }
    }
}

impl<O: Operation> fmt::Debug for Pending<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
