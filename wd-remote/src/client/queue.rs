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
    driver::{Done, Job, Queue},
    wait::Signal,
};

use super::{
    device::{RemoteDevice, offered_lengths},
    link::ServerLink,
    remote_job::{RemoteJob, RemoteResult},
};
use crate::operation::Served;

const DEPTH: usize = 32;
const NOT_OFFERED: Error = Error::new(ErrorKind::Unavailable, "the server does not offer this");

type JobUnderWay<O> = BoxFuture<'static, (Job<O>, Result<RemoteResult<O>>)>;

pub(super) struct RemoteQueue<O: Served> {
    device: Arc<RemoteDevice>,
    /// The one that was last used. Another server may take the device's place while this is idle.
    link: Arc<ServerLink>,
    in_flight: FuturesUnordered<JobUnderWay<O>>,
    /// The first failure of the link or the server. It is reported once no job is in flight, since
    /// a draining server still answers those.
    failure: Option<Error>,
    /// Set when there may be something to reap.
    ready: Arc<Signal>,
}

impl<O: Served> RemoteQueue<O> {
    pub(super) fn new(device: Arc<RemoteDevice>, link: Arc<ServerLink>) -> Result<Self> {
        let ready = Arc::new(Signal::open()?);
        Ok(Self { device, link, in_flight: FuturesUnordered::new(), failure: None, ready })
    }
}

// SAFETY: a job's memory is touched only inside `submit`, and inside the `reap` that reports it.
// Links and servers see copies.
unsafe impl<O: Served> Queue<O> for RemoteQueue<O> {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        self.device.link().into_iter().for_each(|link| self.link = link);
        let offers = self.device.offers();
        match self.failure.clone().map_or_else(|| self.link.peer(), Err) {
            Err(cause) => self.failure = Some(cause),
            Ok(peer) => self.in_flight.extend(jobs.iter().map(|&job| {
                // SAFETY: the job is outstanding, and the references end with this closure.
                let call = unsafe { job.call() };
                // The server may have come, or come back, after the session's routes were made.
                let lengths = offered_lengths::<O>(&offers, call.setup, call.task);
                let offered = lengths.filter(|it| it.contains(&call.src.len())).ok_or(NOT_OFFERED);
                let max_output = O::offer(&offers).max_output;
                match offered.and_then(|_| RemoteJob::start(&self.link, &peer, &call, max_output)) {
                    Ok(remote_job) => {
                        remote_job.finish().map(move |job_result| (job, job_result)).boxed()
                    }
                    Err(error) => async move { (job, Ok(Err(error))) }.boxed(),
                }
            })),
        }
        // A new job's future wakes nobody until it has been polled once, so ask for a reap.
        self.ready.set();
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        if !self.ready.take() {
            return Ok(0);
        }
        let (waker, mut count) = (Waker::from(self.ready.clone()), 0);
        while count < done.len()
            && let Poll::Ready(Some((job, job_result))) =
                self.in_flight.poll_next_unpin(&mut task::Context::from_waker(&waker))
        {
            match job_result {
                Err(cause) => _ = self.failure.get_or_insert(cause),
                Ok(job_result) => {
                    let result = job_result.map(|(outcome, bytes)| {
                        // SAFETY: the job is outstanding until we return, and only we use its memory.
                        unsafe { job.call() }.dst[..bytes.len()].copy_from_slice(&bytes);
                        outcome
                    });
                    done[count] = Done::new(job.tag, result);
                    count += 1;
                }
            }
        }
        let failure = self.failure.clone().filter(|_| self.in_flight.is_empty());
        if count == done.len() || failure.is_some() {
            waker.wake();
        }
        match failure {
            Some(cause) if count == 0 => Err(cause.with_kind(ErrorKind::Unavailable)),
            _ => Ok(count),
        }
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.ready.arm()
    }

    fn quiesce(&mut self) -> bool {
        if self.failure.is_some() || !self.in_flight.is_empty() {
            self.link.probe();
        }
        self.in_flight.clear();
        true
    }
}
