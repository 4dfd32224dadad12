//! Channels that a poller thread looks after: to run their callback, or to make a descriptor readable.

use std::{
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{Error, ErrorKind, Operation, Result, wait::PollSet};

use super::{Channel, Completion, Poller, Shared, Submitter, table::Table, waiting::Watch};
use crate::pollers::{Activity, BackgroundChannel};

/// The completions that one channel may deliver before the next has its turn.
const ROUND: usize = 64;
/// For each worker. Even a copy of this many bytes takes longer than a nap.
const LONG_BACKLOG: u64 = 2 << 20;
/// For each worker.
const MANY_JOBS: usize = 16;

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
        let channel = WithCallback { poller, watch: Watch::default(), callback };
        submitter.0.session.engine.0.poll_in_background(Box::new(channel))?;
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
        let ready_fd = match &mut self.waiter.ready_fd {
            Some(ready_fd) => ready_fd,
            none => {
                let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
                    .map_err(|errno| {
                        Error::from_io(ErrorKind::Limit, "cannot make a descriptor", errno.into())
                    })?;
                let ready_fd =
                    Arc::new(ReadyFd { event, is_readable: false.into(), is_wanted: true.into() });
                let channel = WithDescriptor {
                    channel: self.shared.clone(),
                    watch: Watch::default(),
                    ready_fd: ready_fd.clone(),
                };
                self.shared.session.engine.0.poll_in_background(Box::new(channel))?;
                none.insert(ready_fd)
            }
        };
        Ok(ready_fd.event.as_fd())
    }
}

pub(super) struct ReadyFd {
    event: EventFd,
    /// Changed only with the table locked.
    is_readable: AtomicBool,
    is_wanted: AtomicBool,
}

impl ReadyFd {
    /// Makes the descriptor agree with the table. Returns whether that made it readable.
    pub(super) fn update<O: Operation>(&self, table: &Table<O>) -> bool {
        // Neither call can fail: the counter only goes between 0 and 1.
        match (
            self.is_readable.swap(table.undelivered() > 0, Ordering::Relaxed),
            table.undelivered() > 0,
        ) {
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
    fn can_be_dropped(&self, table: &Table<O>) -> bool {
        !self.has_submitters() && table.busy_queues.is_empty()
    }

    /// `Some` if all that the channel waits for is in a long backlog of the workers.
    fn backlog(&self, table: &Table<O>) -> Option<Activity> {
        let (mut jobs, mut bytes, workers) = (0, 0, self.session.engine.threads());
        for &queue in &table.busy_queues {
            let queue = &self.session.pool.queues[queue];
            queue.worker_jobs.as_ref()?;
            (jobs, bytes) =
                (jobs + queue.context.in_flight(), bytes + queue.context.queued_bytes());
        }
        let activity = if jobs >= MANY_JOBS * workers {
            Activity::ManyOnWorkers
        } else {
            Activity::LongOnWorkers
        };
        (bytes >= LONG_BACKLOG * workers as u64).then_some(activity)
    }
}

struct WithCallback<O: Operation, F> {
    poller: Poller<O>,
    watch: Watch,
    callback: F,
}

impl<O: Operation, F: FnMut(Completion<O>) + Send> BackgroundChannel for WithCallback<O, F> {
    fn poll_once(&mut self) -> Activity {
        // The panic has been reported, and the other completions need not wait.
        let callback = |done| _ = catch_unwind(AssertUnwindSafe(|| (self.callback)(done)));
        let polled = self.poller.poll(ROUND, callback);
        let (channel, table) = (&self.poller.shared, self.poller.shared.table.lock());
        match (polled, table.in_flight()) {
            (0, 0) if channel.can_be_dropped(&table) => Activity::Finished,
            (0, 0) => Activity::Idle,
            (0, _) => channel.backlog(&table).unwrap_or(Activity::Waiting),
            (ROUND, _) => Activity::Worked,
            _ => channel.backlog(&table).unwrap_or(Activity::Worked),
        }
    }

    fn watch(&mut self, poll_set: &mut PollSet) {
        let channel = &*self.poller.shared;
        let is_over = |table: &Table<O>| {
            table.undelivered() > 0 || (table.in_flight() == 0 && channel.can_be_dropped(table))
        };
        self.watch.begin(channel, poll_set, is_over);
    }

    fn unwatch(&mut self) {
        self.watch.end(&self.poller.shared);
    }
}

struct WithDescriptor<O: Operation> {
    channel: Arc<Shared<O>>,
    watch: Watch,
    ready_fd: Arc<ReadyFd>,
}

impl<O: Operation> BackgroundChannel for WithDescriptor<O> {
    fn poll_once(&mut self) -> Activity {
        let mut table = self.channel.table.lock();
        if !self.ready_fd.is_wanted.load(Ordering::Relaxed) && !self.channel.has_submitters() {
            table.close();
            if self.channel.can_be_dropped(&table) {
                return Activity::Finished;
            }
        }
        table.advance();
        match (self.ready_fd.update(&table), table.busy_queues.is_empty()) {
            (true, _) => Activity::Worked,
            (false, true) => Activity::Idle,
            (false, false) => Activity::Waiting,
        }
    }

    fn watch(&mut self, poll_set: &mut PollSet) {
        self.watch.begin(&self.channel, poll_set, |table| {
            self.ready_fd.update(table);
            !self.ready_fd.is_wanted.load(Ordering::Relaxed) && self.channel.can_be_dropped(table)
        });
    }

    fn unwatch(&mut self) {
        self.watch.end(&self.channel);
    }
}
