//! Futures that need no particular runtime: a poller thread wakes them.

use std::{
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{self, Poll, Waker},
};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Operation, Request, Result};

use crate::{
    Channel, Completion, Full, Handle, Submitter, Terms, channel::INHERITED, fork::Birthplace,
    session,
};

/// A background channel, and the places where its completions wait for their futures.
pub(crate) struct Hub<O: Operation> {
    submitter: Submitter<O>,
    cells: Arc<Mutex<Cells<O>>>,
    birthplace: Birthplace,
}

struct Cells<O: Operation> {
    all: Vec<Cell<O>>,
    free: Vec<usize>,
}

enum Cell<O: Operation> {
    Waiting(Option<Waker>),
    Done(Completion<O>),
    /// Its future was dropped, or it is free.
    Unwanted,
}

/// The completion of a request that has been started.
///
/// Dropping it cancels the request. The buffers are freed once no device has them.
#[must_use = "dropping the future cancels its request"]
pub struct Pending<O: Operation>(State<O>);

enum State<O: Operation> {
    Started { hub: Hub<O>, cell: usize, handle: Handle, tag: u64 },
    Failed(Box<Completion<O>>),
    Taken,
}

impl<O: Operation> Hub<O> {
    pub(crate) fn open(session: Arc<session::Shared<O>>) -> Result<Self> {
        let cells = Arc::new(Mutex::new(Cells { all: Vec::new(), free: Vec::new() }));
        let (filed, birthplace) = (cells.clone(), session.birthplace);
        let submitter =
            Channel::growing(session).poll_in_background(move |done: Completion<O>| {
                let (mut cells, cell) = (filed.lock(), done.tag as usize);
                if let Cell::Unwanted = cells.all[cell] {
                    cells.free.push(cell);
                } else if let Cell::Waiting(Some(waker)) =
                    mem::replace(&mut cells.all[cell], Cell::Done(done))
                {
                    drop(cells);
                    waker.wake();
                }
            })?;
        Ok(Self { submitter, cells, birthplace })
    }

    pub(crate) fn submit(&self, mut request: Request<O>, terms: Terms) -> Pending<O> {
        let cell = self.cells.lock().take();
        let tag = mem::replace(&mut request.tag, cell as u64);
        match self.submitter.submit_with(request, terms) {
            Ok(handle) => {
                let hub =
                    Self { submitter: self.submitter.clone(), cells: self.cells.clone(), ..*self };
                Pending(State::Started { hub, cell, handle, tag })
            }
            Err(Full(request)) => {
                self.cells.lock().release(cell);
                let error =
                    Error::new(ErrorKind::Limit, "a session has at most 65536 futures unfinished");
                Pending::failed(request.tag(tag), error)
            }
        }
    }
}

impl<O: Operation> Cells<O> {
    fn take(&mut self) -> usize {
        let cell = self.free.pop().unwrap_or_else(|| {
            self.all.push(Cell::Unwanted);
            self.all.len() - 1
        });
        self.all[cell] = Cell::Waiting(None);
        cell
    }

    fn release(&mut self, cell: usize) -> Cell<O> {
        self.free.push(cell);
        mem::replace(&mut self.all[cell], Cell::Unwanted)
    }
}

impl<O: Operation> Pending<O> {
    pub(crate) fn failed(request: Request<O>, error: Error) -> Self {
        Self(State::Failed(Box::new(Completion::refused(request, error))))
    }

    /// Cancels the request as [`Submitter::cancel`] does. The future still yields its completion.
    pub fn cancel(&self) -> bool {
        matches!(&self.0, State::Started { hub, handle, .. } if hub.submitter.cancel(*handle))
    }
}

impl<O: Operation> Future for Pending<O> {
    type Output = Completion<O>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Completion<O>> {
        if let State::Started { hub, cell, .. } = &self.0
            && !hub.birthplace.is_an_ancestor()
        {
            let mut cells = hub.cells.lock();
            if let Cell::Waiting(waker) = &mut cells.all[*cell] {
                let old = waker.replace(context.waker().clone());
                // Dropping a waker may run anything, another future's drop included.
                drop((cells, old));
                return Poll::Pending;
            }
        }
        Poll::Ready(match mem::replace(&mut self.0, State::Taken) {
            State::Started { hub, tag, .. } if hub.birthplace.is_an_ancestor() => {
                Completion::withheld(tag, INHERITED)
            }
            State::Started { hub, cell, tag, .. } => match hub.cells.lock().release(cell) {
                Cell::Done(done) => Completion { tag, ..done },
                _ => unreachable!("a cell that is wanted and not waiting is done"),
            },
            State::Failed(done) => *done,
            State::Taken => panic!("a future was polled after it completed"),
        })
    }
}

impl<O: Operation> Unpin for Pending<O> {}

impl<O: Operation> Drop for Pending<O> {
    fn drop(&mut self) {
        let State::Started { hub, cell, handle, .. } = &self.0 else { return };
        if hub.birthplace.is_an_ancestor() {
            return;
        }
        let mut cells = hub.cells.lock();
        let last = mem::replace(&mut cells.all[*cell], Cell::Unwanted);
        if let Cell::Done(_) = last {
            cells.free.push(*cell);
        }
        drop((cells, last));
        hub.submitter.cancel(*handle);
    }
}

impl<O: Operation> fmt::Debug for Pending<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
