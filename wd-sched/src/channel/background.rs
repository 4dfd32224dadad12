//! Channels that a poller thread looks after: to run their callback, or to light a descriptor.

use std::{
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{Error, ErrorKind, Operation, Result};

use super::{
    CLOSED, Channel, Completion, Poller, Shared, Submitter, delivery::ROUND, table::Table,
    waiting::Watch,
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
        let beacon = match &mut self.waiter.beacon {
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

    pub(super) fn as_raw_fd(&self) -> RawFd {
        self.event.as_fd().as_raw_fd()
    }

    pub(super) fn retire(&self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }
}

impl<O: Operation> Shared<O> {
    /// Whether a poller thread may let go. Dropping the channel any sooner would make that thread
    /// wait for a device, and its other channels with it.
    fn is_spent(&self, table: &Table<O>) -> bool {
        !self.has_submitters() && table.busy_ports.is_empty()
    }
}

struct Delivering<O: Operation, F> {
    poller: Poller<O>,
    watch: Watch,
    callback: F,
}

impl<O: Operation, F: FnMut(Completion<O>) + Send> Tended for Delivering<O, F> {
    fn tend(&mut self) -> Tending {
        // The panic has been reported, and the other completions need not wait.
        let callback = |done| _ = catch_unwind(AssertUnwindSafe(|| (self.callback)(done)));
        let polled = self.poller.poll(ROUND, callback);
        let (channel, table) = (&self.poller.shared, self.poller.shared.table.lock());
        match (polled, table.in_flight(channel.delivered())) {
            (0, 0) if channel.is_spent(&table) => Tending::Finished,
            (0, 0) => Tending::Idle,
            (0, _) => Tending::Waiting,
            _ => Tending::Worked,
        }
    }

    fn watch(&mut self, watchlist: &mut Watchlist) {
        let channel = &*self.poller.shared;
        let is_over = |table: &Table<O>| {
            table.has_ready()
                || (table.in_flight(channel.delivered()) == 0 && channel.is_spent(table))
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
        let mut table = self.channel.table.lock();
        if !self.beacon.is_wanted.load(Ordering::Relaxed) && !self.channel.has_submitters() {
            table.fail_waiting(&CLOSED);
            if self.channel.is_spent(&table) {
                return Tending::Finished;
            }
        }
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
            !self.beacon.is_wanted.load(Ordering::Relaxed) && self.channel.is_spent(table)
        });
    }

    fn unwatch(&mut self) {
        self.watch.end(&self.channel);
    }
}
