//! How a collective call ends.

use std::{
    collections::BTreeMap,
    fmt,
    pin::Pin,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    task::{self, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Result};

use super::{round::Event, wire::Report};
use crate::{Endpoint, Rank};

/// Each rank that was called is in either `answered` or `failed`.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "some ranks may have failed"]
pub struct Outcome<O> {
    /// The outputs of `answered`, each counted once. `None` if there are none.
    pub aggregate: Option<O>,
    /// In rising order.
    pub answered: Vec<Rank>,
    /// The others, with their causes. Their handlers may have run.
    pub failed: BTreeMap<Rank, Error>,
}

impl<O> Outcome<O> {
    /// It also marks the members as dead or alive.
    pub(super) fn new(members: &[(Rank, Endpoint)], report: Report<O>) -> Self {
        let mut failures = BTreeMap::from_iter(report.failures);
        let (mut answered, mut failed) = (Vec::new(), BTreeMap::new());
        for (place, (rank, member)) in members.iter().enumerate() {
            let failure = failures.remove(&place);
            // The caller's own shutdown says nothing about a member.
            if failure.as_ref().is_none_or(|failure| failure.code != ErrorKind::Cancelled.code()) {
                member.set_dead(failure.as_ref().is_some_and(|failure| failure.is_dead));
            }
            let Some(failure) = failure else {
                answered.push(*rank);
                continue;
            };
            let cause = failure.cause.strip_prefix("at the server: ").unwrap_or(&failure.cause);
            failed.insert(*rank, Error::from_peer(failure.code, "member", cause));
        }
        answered.sort_unstable();
        Self { aggregate: report.aggregate, answered, failed }
    }
}

type Callback<O> = Box<dyn FnOnce(Result<Outcome<O>>) + Send>;

/// A collective call under way. It is also a future, which any executor can poll. Dropping it gives the
/// call up; handlers may still run.
#[must_use = "dropping a call gives it up"]
pub struct CollectiveCall<O> {
    result: Receiver<Result<Outcome<O>>>,
    waker: Arc<Mutex<Option<Waker>>>,
    events: Option<Sender<Event<O>>>,
}

impl<O: Send + 'static> CollectiveCall<O> {
    pub(super) fn new(launch: impl FnOnce(Callback<O>) -> Result<Sender<Event<O>>>) -> Self {
        let ((sender, result), waker) = (mpsc::channel(), Arc::new(Mutex::new(None::<Waker>)));
        let (refusal, sleeper) = (sender.clone(), waker.clone());
        let events = launch(Box::new(move |outcome| {
            drop((sender.send(outcome), sender));
            let sleeper = sleeper.lock().take();
            sleeper.into_iter().for_each(Waker::wake);
        }));
        Self { result, waker, events: events.map_err(|error| refusal.send(Err(error))).ok() }
    }

    /// Waits until the call is over.
    pub fn wait(mut self) -> Result<Outcome<O>> {
        self.wait_timeout(Duration::MAX).expect("a call has a deadline")
    }

    /// Waits for at most `timeout`. With `None` the call goes on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<Outcome<O>>> {
        let collected =
            Error::new(ErrorKind::InvalidSetting, "the call has been collected already");
        match self.result.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => None,
            result => Some(result.unwrap_or(Err(collected))),
        }
    }
}

impl<O: Send + 'static> Future for CollectiveCall<O> {
    type Output = Result<Outcome<O>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        *self.waker.lock() = Some(context.waker().clone());
        self.wait_timeout(Duration::ZERO).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<O> Drop for CollectiveCall<O> {
    fn drop(&mut self) {
        if let Some(events) = &self.events {
            let _ = events.send(Event::Broken(Error::new(ErrorKind::Cancelled, "it was dropped")));
        }
    }
}

impl<O> fmt::Debug for CollectiveCall<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectiveCall").finish_non_exhaustive()
    }
}
