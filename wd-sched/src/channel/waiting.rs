//! How a poller passes the time: it helps, then spins, then sleeps.

use std::{sync::Arc, time::Instant};

use wd_core::{
    Operation,
    wait::{LONGEST_SLEEP, NAP, PollSet, Spinner},
};

use super::{Shared, background::ReadyFd, table::Table};
use crate::compute::JobSource;

/// Room for one waiter's lists, made ahead so that waiting allocates nothing.
pub(super) struct Waiter {
    watch: Watch,
    poll_set: PollSet,
    /// The channel's descriptor, if it has one.
    pub(super) ready_fd: Option<Arc<ReadyFd>>,
}

/// The queues of a channel that have been asked for a wake-up.
#[derive(Default)]
pub(super) struct Watch {
    queues: Vec<usize>,
}

impl Waiter {
    pub(super) fn new(queues: usize) -> Self {
        Self {
            watch: Watch { queues: Vec::with_capacity(queues) },
            poll_set: PollSet::with_capacity(queues + 1),
            ready_fd: None,
        }
    }

    /// Returns once a completion is ready, `deadline` has passed, or nothing is in flight and
    /// `more_may_come` says no. That is asked with the table locked, so no request is missed.
    pub(super) fn wait<O: Operation>(
        &mut self,
        channel: &Shared<O>,
        deadline: Option<Instant>,
        more_may_come: impl Fn(&Table<O>) -> bool,
    ) {
        let is_over = |table: &Table<O>| {
            table.undelivered() > 0 || (table.in_flight() == 0 && !more_may_come(table))
        };
        let mut spinner = Spinner::new();
        while !channel.session.fork.is_forked_child() {
            let mut table = channel.table.lock();
            table.advance();
            if is_over(&table) {
                return;
            }
            self.watch.queues.clone_from(&table.busy_queues);
            drop(table);
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return;
            }
            // A job may take any time, so a wait with any deadline to keep runs none.
            if deadline.is_none() && self.help(channel) {
                spinner.reset();
            } else if !spinner.spin(channel.session.engine.0.settings.spin) {
                self.poll_set.clear();
                deadline.inspect(|&deadline| self.poll_set.wake_by(deadline));
                self.sleep(channel, is_over);
            }
        }
    }

    fn sleep<O: Operation>(&mut self, channel: &Shared<O>, is_over: impl Fn(&Table<O>) -> bool) {
        if let Some(ready_fd) = &self.ready_fd {
            // The poller thread listens to the notifier, and a second listener would take its wake-ups.
            channel.refresh(ready_fd);
            self.poll_set.add(Some(ready_fd.as_raw_fd()));
            // The descriptor does not tell when the last submitter goes.
            self.poll_set.wake_by(Instant::now() + LONGEST_SLEEP);
            return self.poll_set.sleep();
        }
        self.watch.begin(channel, &mut self.poll_set, is_over);
        self.poll_set.sleep();
        self.watch.end(channel);
    }

    fn help<O: Operation>(&self, channel: &Shared<O>) -> bool {
        let session = &*channel.session;
        let queues = self.watch.queues.iter().map(|&queue| &session.pool.queues[queue]);
        let checks: &dyn JobSource = &*session.pool.checks;
        let sources =
            [checks].into_iter().chain(queues.filter_map(|queue| queue.worker_jobs.as_deref()));
        let mut sources = sources.filter(|source| source.has_work());
        sources.any(|source| {
            channel.table.lock().next_deadline().is_none() && session.engine.0.workers.help(source)
        })
    }
}

impl Watch {
    /// Makes `poll_set` wake its sleeper when the channel needs attention, and at once if `is_over`
    /// holds after one more look.
    pub(super) fn begin<O: Operation>(
        &mut self,
        channel: &Shared<O>,
        poll_set: &mut PollSet,
        is_over: impl FnOnce(&Table<O>) -> bool,
    ) {
        poll_set.add(channel.mailbox.notifier.arm());
        let mut table = channel.table.lock();
        self.queues.clone_from(&table.busy_queues);
        self.queues.iter().for_each(|&queue| channel.session.pool.queues[queue].watch(poll_set));
        table.advance();
        if is_over(&table) || table.busy_queues != self.queues {
            poll_set.wake_by(Instant::now());
        } else if table.is_waiting_for_others() {
            // Nobody will say when their requests have made room.
            poll_set.wake_by(Instant::now() + NAP);
        } else if !self.queues.is_empty() {
            poll_set.wake_by(Instant::now() + LONGEST_SLEEP);
        }
        table.next_deadline().inspect(|&deadline| poll_set.wake_by(deadline));
    }

    pub(super) fn end<O: Operation>(&mut self, channel: &Shared<O>) {
        self.queues.iter().for_each(|&queue| channel.session.pool.queues[queue].unwatch());
        channel.mailbox.notifier.disarm();
    }
}
