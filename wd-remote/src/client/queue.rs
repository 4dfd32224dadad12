//! A queue of jobs at one server.
#![allow(unsafe_code)]

use std::{
    os::fd::BorrowedFd,
    sync::Arc,
    task::{self, Poll, Waker},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use wd_core::{
    Error, ErrorKind, Result,
    comp::Compression,
    driver::{Done, Job, Queue},
    wait::Signal,
};

use super::{
    flight::{Flight, Landing},
    link::Link,
};

const DEPTH: usize = 32;

pub(super) struct RemoteQueue {
    link: Arc<Link>,
    max_output: usize,
    flights: FuturesUnordered<BoxFuture<'static, (Job<Compression>, Result<Landing>)>>,
    /// It is reported once no flight is left, since a draining server still answers those.
    failure: Option<Error>,
    /// Set when there may be something to reap.
    has_news: Arc<Signal>,
}

impl RemoteQueue {
    pub(super) fn new(link: Arc<Link>, max_output: usize) -> Result<Self> {
        let has_news = Arc::new(Signal::open()?);
        Ok(Self { link, max_output, flights: FuturesUnordered::new(), failure: None, has_news })
    }
}

// SAFETY: a job's memory is touched only inside `submit`, and inside the `reap` that reports it.
// Links and servers see copies.
unsafe impl Queue<Compression> for RemoteQueue {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        match self.failure.clone().map_or_else(|| self.link.peer(), Err) {
            Err(cause) => self.failure = Some(cause),
            Ok(peer) => self.flights.extend(jobs.iter().map(|&job| {
                // SAFETY: the job is outstanding, and the references end with this statement.
                match Flight::start(&self.link, &peer, &unsafe { job.call() }, self.max_output) {
                    Ok(flight) => flight.land().map(move |landing| (job, landing)).boxed(),
                    Err(error) => async move { (job, Ok(Err(error))) }.boxed(),
                }
            })),
        }
        // A flight wakes nobody until it has been polled.
        self.has_news.set();
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        if !self.has_news.take() {
            return Ok(0);
        }
        let (waker, mut count) = (Waker::from(self.has_news.clone()), 0);
        while count < done.len()
            && let Poll::Ready(Some((job, landing))) =
                self.flights.poll_next_unpin(&mut task::Context::from_waker(&waker))
        {
            match landing {
                Err(cause) => _ = self.failure.get_or_insert(cause),
                Ok(landing) => {
                    let result = landing.map(|(outcome, bytes)| {
                        // SAFETY: the job is outstanding until we return, and only we use its memory.
                        unsafe { job.call() }.dst[..bytes.len()].copy_from_slice(&bytes);
                        outcome
                    });
                    done[count] = Done::new(job.tag, result);
                    count += 1;
                }
            }
        }
        let failure = self.failure.clone().filter(|_| self.flights.is_empty());
        if count == done.len() || failure.is_some() {
            waker.wake();
        }
        match failure {
            Some(cause) if count == 0 => Err(cause.with_kind(ErrorKind::Unavailable)),
            _ => Ok(count),
        }
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.has_news.arm()
    }

    fn quiesce(&mut self) -> bool {
        if self.failure.is_some() || !self.flights.is_empty() {
            self.link.probe();
        }
        self.flights.clear();
        true
    }
}
