//! Where results wait that another thread reaped on their owner's behalf.

use std::{collections::VecDeque, sync::atomic::Ordering};

use wd_core::{Error, Operation, Outcome, Result};

use crate::{
    primitives::{AtomicBool, Mutex},
    wake::Bell,
};

/// How a request left a ring, or the check that follows.
pub(crate) enum Verdict<O: Operation> {
    /// The device is done with it.
    Finished(Result<Outcome<O>>),
    /// Its result has passed the check.
    Verified(Outcome<O>),
    /// Its result has failed the check.
    Rejected,
    /// The ring broke. If `held`, the device may still use the request's memory.
    Lost { cause: Error, held: bool },
}

/// The return address of a channel or a sync call.
pub(crate) struct Mailbox<O: Operation> {
    letters: Mutex<VecDeque<(usize, Verdict<O>)>>,
    has_letters: AtomicBool,
    pub(crate) bell: Bell,
}

impl<O: Operation> Mailbox<O> {
    pub(crate) fn new(slots: usize) -> Self {
        Self {
            letters: Mutex::new(VecDeque::with_capacity(slots)),
            has_letters: AtomicBool::new(false),
            bell: Bell::default(),
        }
    }

    pub(crate) fn post(&self, token: usize, verdict: Verdict<O>) {
        let mut letters = self.letters.lock();
        letters.push_back((token, verdict));
        self.has_letters.store(true, Ordering::Relaxed);
        drop(letters);
        self.bell.ring();
    }

    #[inline(always)]
    pub(crate) fn has_letters(&self) -> bool {
        self.has_letters.load(Ordering::Relaxed)
    }

    /// The oldest verdict, with its token.
    #[inline]
    pub(crate) fn take(&self) -> Option<(usize, Verdict<O>)> {
        if !self.has_letters() {
            return None;
        }
        let mut letters = self.letters.lock();
        self.has_letters.store(letters.len() > 1, Ordering::Relaxed);
        letters.pop_front()
    }
}
