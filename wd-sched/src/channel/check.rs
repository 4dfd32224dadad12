//! The check of a channel's result, on a worker.

use std::sync::Arc;

use wd_core::{Operation, Outcome, Request, driver::Call};

use crate::{
    Mode,
    compute::Check,
    mailbox::{Mailbox, Report},
    session,
};

pub(crate) struct ResultCheck<O: Operation> {
    /// Its tag is the token under which the buffers go back.
    pub(super) request: Request<O>,
    pub(super) queue: usize,
    pub(super) outcome: Outcome<O>,
    pub(super) session: Arc<session::Shared<O>>,
    pub(super) mailbox: Arc<Mailbox<O>>,
}

impl<O: Operation> Check for ResultCheck<O> {
    fn bytes(&self) -> usize {
        O::size(self.request.task, self.request.src.len(), self.request.dst.capacity())
    }

    fn run(self) {
        let Self {
            request: Request { task, src, mut dst, tag, .. },
            queue,
            outcome,
            session,
            mailbox,
        } = self;
        let route = session.routes(Mode::Async, task).for_length(src.len());
        let status = session.check(
            route,
            queue,
            Call::new(&*session.setup, task, &src, dst.room_mut()),
            outcome,
        );
        // The channel holds the session until it has the report. Afterwards this could be the last
        // reference to the engine, whose end waits for this thread.
        drop(session);
        mailbox.post(Report { token: tag, status, buffers: Some((src, dst)) });
    }
}
