//! A queue of jobs at one server.
#![allow(unsafe_code)]

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{self, Poll, Wake, Waker},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{
    Error, ErrorKind, Result,
    comp::Compression,
    driver::{Done, Job, Queue},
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
    bell: Arc<Bell>,
}

/// Rung when there may be something to reap.
struct Bell {
    descriptor: EventFd,
    has_rung: AtomicBool,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if !self.has_rung.swap(true, SeqCst) {
            // Fails only if the counter is full, and then the descriptor is readable anyway.
            let _ = self.descriptor.write(1);
        }
    }
}

impl RemoteQueue {
    pub(super) fn new(link: Arc<Link>, max_output: usize) -> Result<Self> {
        let descriptor = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map_err(|error| Error::from_io(ErrorKind::Io, "cannot make a queue", error.into()))?;
        let bell = Arc::new(Bell { descriptor, has_rung: false.into() });
        Ok(Self { link, max_output, flights: FuturesUnordered::new(), failure: None, bell })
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
        self.bell.clone().wake();
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        if !self.bell.has_rung.swap(false, SeqCst) {
            return Ok(0);
        }
        let (waker, mut count) = (Waker::from(self.bell.clone()), 0);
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
        let Bell { descriptor, has_rung } = &*self.bell;
        let _ = descriptor.read();
        if has_rung.load(SeqCst) {
            let _ = descriptor.write(1);
        }
        Some(descriptor.as_fd())
    }

    fn quiesce(&mut self) -> bool {
        if self.failure.is_some() || !self.flights.is_empty() {
            self.link.probe();
        }
        self.flights.clear();
        true
    }
}
