//! Where results wait that another thread reaped on their owner's behalf.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use wd_core::{Error, Operation, Outcome, Result};

use crate::wake::Bell;

/// How a request left a ring.
pub(crate) enum Verdict<O: Operation> {
    /// The device is done with it.
    Finished(Result<Outcome<O>>),
    /// The ring broke. If `held`, the device may still use the request's memory.
    Lost { cause: Error, held: bool },
}

/// The return address of a channel or a sync call.
pub(crate) struct Mailbox<O: Operation> {
    letters: Mutex<Vec<(usize, Verdict<O>)>>,
    has_letters: AtomicBool,
    pub(crate) bell: Bell,
}

impl<O: Operation> Mailbox<O> {
    pub(crate) fn new(slots: usize) -> Self {
        Self {
            letters: Mutex::new(Vec::with_capacity(slots)),
            has_letters: AtomicBool::new(false),
            bell: Bell::default(),
        }
    }

    pub(crate) fn post(&self, token: usize, verdict: Verdict<O>) {
        let mut letters = self.letters.lock();
        letters.push((token, verdict));
        self.has_letters.store(true, Ordering::Relaxed);
        drop(letters);
        self.bell.ring();
    }

    #[inline]
    pub(crate) fn collect(&self, mut receive: impl FnMut(usize, Verdict<O>)) {
        if self.has_letters.load(Ordering::Relaxed) {
            let mut letters = self.letters.lock();
            self.has_letters.store(false, Ordering::Relaxed);
            letters.drain(..).for_each(|(token, verdict)| receive(token, verdict));
        }
    }
}
