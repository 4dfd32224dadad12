//! The check of a channel's result, on a worker.
#![allow(unsafe_code)]

use std::sync::Arc;

use wd_core::{Operation, Outcome, Request, driver::Call};

use super::{list::Item, slot::Slot};
use crate::{compute::Check, mailbox::Mailbox, session};

/// Owns a filled slot until it has mailed the verdict on its result.
pub(crate) struct SlotCheck<O: Operation> {
    slot: Item<Slot<O>>,
    port: usize,
    outcome: Outcome<O>,
    session: Arc<session::Shared<O>>,
    mailbox: Arc<Mailbox<O>>,
}

impl<O: Operation> SlotCheck<O> {
    /// # Safety
    /// The slot is filled, and no device has its buffers.
    pub(super) unsafe fn new(
        slot: Item<Slot<O>>,
        port: usize,
        outcome: Outcome<O>,
        session: Arc<session::Shared<O>>,
        mailbox: Arc<Mailbox<O>>,
    ) -> Self {
        Self { slot, port, outcome, session, mailbox }
    }
}

impl<O: Operation> Check for SlotCheck<O> {
    fn bytes(&self) -> usize {
        self.outcome.consumed
    }

    fn run(self) {
        let Self { mut slot, port, outcome, session, mailbox } = self;
        // SAFETY: the promise made to `new`.
        let Request { task, src, dst, .. } = unsafe { slot.request_mut() };
        let band = session.async_routes[O::kind(*task)].band(src.len());
        let call = Call::new(&*session.setup, *task, src, dst.room_mut());
        let verdict = session.check(band, port, call, outcome);
        // The channel holds the session until it has the verdict. Afterwards this could be the last
        // reference to the engine, whose end waits for this thread.
        drop(session);
        mailbox.post(slot.into_token(), verdict);
    }
}
