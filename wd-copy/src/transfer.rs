//! The handle of a transfer under way.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use wd_core::Result;

use crate::{Peer, Region, peer::Progress};

/// A send, receive or pull under way. It is also a future, which any executor can poll.
///
/// It goes on whether or not anybody waits. [Callbacks](crate::Destination::on_chunk) run inside this
/// handle's calls, or else on workers, and the sender finishes only after the last. Dropping the handle
/// cancels the transfer and frees its regions; to keep them, [`cancel`](Self::cancel) and then wait.
#[must_use = "dropping a transfer cancels it"]
pub struct Transfer {
    pub(crate) peer: Peer,
    pub(crate) progress: Arc<Progress>,
}

/// Cancels a [`Transfer`] for which another thread waits. Like the transfer, it keeps the connection open.
#[derive(Clone)]
pub struct Canceller {
    peer: Peer,
    progress: Arc<Progress>,
}

/// How a transfer ended. Nothing touches its memory any more, unless that is [withheld](Self::withheld)
/// or [lost](Self::is_memory_lost).
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the result may be an error"]
pub struct Finished {
    /// For a sender, success means that the receiver has every byte, and its callbacks have succeeded.
    pub result: Result<Summary>,
    /// A destination's regions, whatever the result, unless they are withheld or lost.
    pub regions: Vec<Region>,
    /// Whether a broken link may still use its memory, or a failed device may still write it. That memory
    /// is then never returned or released.
    pub is_memory_lost: bool,
    /// For a transfer that has timed out while a silent peer may still use its memory. This handle finishes
    /// once that is safe, and gives the regions. If it is dropped, they are freed then.
    pub withheld: Option<Transfer>,
}

impl Finished {
    pub(crate) fn new(result: Result<Summary>, regions: Vec<Region>) -> Self {
        Self { result, regions, is_memory_lost: false, withheld: None }
    }
}

/// What a transfer moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its length.
    pub bytes: u64,
    /// How many chunks it had.
    pub chunks: u64,
    /// Its length on the link, after compression.
    pub wire_bytes: u64,
}

impl Transfer {
    /// Waits until it has finished. In its own callback that would never end, so there it gives an error,
    /// and itself as [withheld](Finished::withheld).
    pub fn wait(self) -> Finished {
        if let Err(error) = self.progress.check_may_wait() {
            return Finished { withheld: Some(self), ..Finished::new(Err(error), Vec::new()) };
        }
        self.complete(self.progress.wait(None))
            .expect("a wait with no deadline ends only with the transfer")
    }

    /// Waits for at most `timeout`, and for a callback that it has begun. With `None` the transfer
    /// goes on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Finished> {
        self.complete(self.progress.wait(Instant::now().checked_add(timeout)))
    }

    /// Runs the callbacks that are due, and does not wait.
    pub fn poll(&mut self) -> Option<Finished> {
        self.complete(self.progress.poll(None))
    }

    /// Fails it on both sides, unless it is complete; one that has not been matched is only withdrawn.
    /// It finishes once the peer has confirmed that, or has been given up for dead. Returns false if
    /// it has finished or been cancelled already.
    pub fn cancel(&self) -> bool {
        self.peer.cancel(&self.progress)
    }

    /// A handle with which another thread can cancel it.
    pub fn canceller(&self) -> Canceller {
        Canceller { peer: self.peer.clone(), progress: self.progress.clone() }
    }

    /// How many bytes have reached the receiver.
    pub fn bytes_done(&self) -> u64 {
        self.progress.bytes()
    }

    fn complete(&self, finished: Option<Finished>) -> Option<Finished> {
        let handle = |progress| Self { peer: self.peer.clone(), progress };
        finished.map(|finished| Finished {
            withheld: self.progress.take_successor().map(handle),
            ..finished
        })
    }
}

impl Canceller {
    /// Acts as [`Transfer::cancel`].
    pub fn cancel(&self) -> bool {
        self.peer.cancel(&self.progress)
    }

    /// Fails in the transfer's own callback. Call it before taking a lock around the transfer, since the
    /// thread that runs the callback may hold that.
    pub fn check_may_wait(&self) -> Result<()> {
        self.progress.check_may_wait()
    }
}

impl Future for Transfer {
    type Output = Finished;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Finished> {
        self.complete(self.progress.poll(Some(context.waker()))).map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.cancel();
        self.progress.abandon();
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer").field("bytes_done", &self.bytes_done()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
