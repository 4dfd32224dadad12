//! Channels that a poller thread looks after: to run their callback, or to light a descriptor.

use std::{
    os::fd::{AsFd, BorrowedFd},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{Error, ErrorKind, Operation, Result};

use super::{
    Channel, Completion, Poller, Shared, Submitter, delivery::ROUND, table::Table, waiting::Watch,
};
use crate::{
    pollers::{Tended, Tending},
    wake::Watchlist,
};

impl<O: Operation> Channel<O> {
    /// Leaves the polling to one of the engine's poller threads, which runs `callback` for each
    /// completion. Keep the callback short: the thread serves other channels too.
    ///
    /// Requests in flight still complete after the last [`Submitter`] is dropped.
    pub fn poll_in_background(
        self,
        callback: impl FnMut(Completion<O>) + Send + 'static,
    ) -> Result<Submitter<O>> {
        let (submitter, poller) = self.split();
        let tended = Delivering { poller, watch: Watch::default(), callback };
        submitter.0.session.engine.0.tend_in_background(Box::new(tended))?;
        Ok(submitter)
    }

    /// See [`Poller::descriptor`].
    pub fn descriptor(&mut self) -> Result<BorrowedFd<'_>> {
        self.poller.descriptor()
    }
}

impl<O: Operation> Poller<O> {
    /// A descriptor for the caller's own `epoll` or `poll` loop. It is readable while completions
    /// are waiting for [`poll`](Self::poll), which also clears it; never read it.
    ///
    /// The first call starts a poller thread, which watches the devices and the deadlines.
    pub fn descriptor(&mut self) -> Result<BorrowedFd<'_>> {
        let beacon = match &mut self.beacon {
            Some(beacon) => beacon,
            none => {
                let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
                    .map_err(|errno| {
                        Error::from_io(ErrorKind::Limit, "cannot make a descriptor", errno.into())
                    })?;
                let beacon =
                    Arc::new(Beacon { event, is_lit: false.into(), is_wanted: true.into() });
                let tended = Signalling {
                    channel: self.shared.clone(),
                    watch: Watch::default(),
                    beacon: beacon.clone(),
                };
                self.shared.session.engine.0.tend_in_background(Box::new(tended))?;
                none.insert(beacon)
            }
        };
        Ok(beacon.event.as_fd())
    }
}

pub(super) struct Beacon {
    event: EventFd,
    /// Changed only with the table locked.
    is_lit: AtomicBool,
    is_wanted: AtomicBool,
}

impl Beacon {
    /// Makes the descriptor agree with the table. Returns whether that lit it.
    pub(super) fn update<O: Operation>(&self, table: &Table<O>) -> bool {
        // Neither call can fail: the counter only goes between 0 and 1.
        match (self.is_lit.swap(table.has_ready(), Ordering::Relaxed), table.has_ready()) {
            (false, true) => self.event.write(1).is_ok(),
            (true, false) => self.event.read().is_err(),
            _ => false,
        }
    }

    pub(super) fn retire(&self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }
}

struct Delivering<O: Operation, F> {
    poller: Poller<O>,
    watch: Watch,
    callback: F,
}

impl<O: Operation, F: FnMut(Completion<O>) + Send> Tended for Delivering<O, F> {
    fn tend(&mut self) -> Tending {
        // The panic has been reported, and the other completions come with the next call.
        let polled = catch_unwind(AssertUnwindSafe(|| self.poller.poll(ROUND, &mut self.callback)));
        let (channel, table) = (&self.poller.shared, self.poller.shared.table.lock());
        match (polled, table.in_flight(channel.delivered())) {
            (Ok(0), 0) if channel.has_submitters() => Tending::Idle,
            (Ok(0), 0) => Tending::Finished,
            (Ok(0), _) => Tending::Waiting,
            _ => Tending::Worked,
        }
    }

    fn watch(&mut self, watchlist: &mut Watchlist) {
        let channel = &*self.poller.shared;
        let is_over = |table: &Table<O>| {
            table.has_ready()
                || (table.in_flight(channel.delivered()) == 0 && !channel.has_submitters())
        };
        self.watch.begin(channel, watchlist, is_over);
    }

    fn unwatch(&mut self) {
        self.watch.end(&self.poller.shared);
    }
}

struct Signalling<O: Operation> {
    channel: Arc<Shared<O>>,
    watch: Watch,
    beacon: Arc<Beacon>,
}

impl<O: Operation> Tended for Signalling<O> {
    fn tend(&mut self) -> Tending {
        if !self.beacon.is_wanted.load(Ordering::Relaxed) {
            return Tending::Finished;
        }
        let mut table = self.channel.table.lock();
        table.advance();
        match (self.beacon.update(&table), table.busy_ports.is_empty()) {
            (true, _) => Tending::Worked,
            (false, true) => Tending::Idle,
            (false, false) => Tending::Waiting,
        }
    }

    fn watch(&mut self, watchlist: &mut Watchlist) {
        self.watch.begin(&self.channel, watchlist, |table| {
            self.beacon.update(table);
            !self.beacon.is_wanted.load(Ordering::Relaxed)
        });
    }

    fn unwatch(&mut self) {
        self.watch.end(&self.channel);
    }
}
