//! How a collective call ends.

use std::{
    collections::BTreeMap,
    fmt,
    pin::Pin,
    sync::mpsc::Sender,
    task::{self, Poll, ready},
    time::Duration,
};

use futures_channel::oneshot;
use wd_core::{Error, ErrorKind, Result, wait::block_on};

use super::{fanout::Event, wire::Report};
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
    /// Builds the outcome from the final report, and marks each member's endpoint as dead or alive.
    pub(super) fn new(members: &[(Rank, Endpoint)], report: Report<O>) -> Self {
        let mut failures = BTreeMap::from_iter(report.failures);
        let (mut answered, mut failed) = (Vec::new(), BTreeMap::new());
        for (index, (rank, member)) in members.iter().enumerate() {
            let failure = failures.remove(&index);
            // The caller's own shutdown says nothing about a member.
            if failure.as_ref().is_none_or(|failure| failure.code != ErrorKind::Cancelled.code()) {
                member.set_dead(failure.as_ref().is_some_and(|failure| failure.is_dead));
            }
            let Some(failure) = failure else {
                answered.push(*rank);
                continue;
            };
            failed.insert(*rank, Error::from_peer(failure.code, "member", &failure.cause));
        }
        answered.sort_unstable();
        Self { aggregate: report.aggregate, answered, failed }
    }
}

type Callback<O> = Box<dyn FnOnce(Result<Outcome<O>>) + Send>;

/// A collective call under way. It is also a future, which any executor can poll. Dropping it cancels
/// the call.
#[must_use = "dropping a call cancels it"]
pub struct CollectiveCall<O> {
    /// The running call, or the error that it gives instead of an outcome.
    running: Result<RunningCall<O>>,
}

struct RunningCall<O> {
    outcome: oneshot::Receiver<Result<Outcome<O>>>,
    events: Sender<Event<O>>,
}

impl<O: Send + 'static> CollectiveCall<O> {
    pub(super) fn new(launch: impl FnOnce(Callback<O>) -> Result<Sender<Event<O>>>) -> Self {
        let (sender, outcome) = oneshot::channel();
        let events = launch(Box::new(move |outcome| drop(sender.send(outcome))));
        Self { running: events.map(|events| RunningCall { outcome, events }) }
    }

    /// Waits until the call is over.
    pub fn wait(mut self) -> Result<Outcome<O>> {
        self.wait_timeout(Duration::MAX).expect("a call has a deadline")
    }

    /// Waits for at most `timeout`. With `None` the call goes on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<Outcome<O>>> {
        block_on(self, timeout)
    }
}

impl<O> CollectiveCall<O> {
    /// Fails it as [`Cancelled`](ErrorKind::Cancelled), unless its last answer comes first. Returns
    /// false if it is over already. Handlers may still run.
    pub fn cancel(&self) -> bool {
        let event = Event::Aborted(Error::new(ErrorKind::Cancelled, "the call was cancelled"));
        self.running.as_ref().is_ok_and(|running| running.events.send(event).is_ok())
    }
}

impl<O: Send + 'static> Future for CollectiveCall<O> {
    type Output = Result<Outcome<O>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        let result = match &mut self.running {
            Ok(running) => ready!(Pin::new(&mut running.outcome).poll(context))
                .unwrap_or(Err(Error::new(ErrorKind::Panicked, "the call's thread panicked"))),
            Err(error) => Err(error.clone()),
        };
        self.running = Err(crate::request::COLLECTED);
        Poll::Ready(result)
    }
}

impl<O> Drop for CollectiveCall<O> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<O> fmt::Debug for CollectiveCall<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectiveCall").finish_non_exhaustive()
    }
}
