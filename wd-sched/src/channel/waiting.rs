//! How a poller passes the time: it helps, then spins, then sleeps.

use std::{os::fd::AsRawFd, sync::Arc, time::Instant};

use wd_core::Operation;

use super::{Shared, background::Beacon, table::Table};
use crate::{
    compute::Stock,
    wake::{LONGEST_SLEEP, NAP, Watchlist},
};

/// Room for one waiter's lists, made ahead so that waiting allocates nothing.
pub(super) struct Waiter {
    watch: Watch,
    watchlist: Watchlist,
    /// The channel's descriptor, if it has one.
    pub(super) beacon: Option<Arc<Beacon>>,
}

/// The rings of a channel that have been asked for a wake-up.
#[derive(Default)]
pub(super) struct Watch {
    ports: Vec<usize>,
}

impl Waiter {
    pub(super) fn new(ports: usize) -> Self {
        Self {
            watch: Watch { ports: Vec::with_capacity(ports) },
            watchlist: Watchlist::with_capacity(ports + 1),
            beacon: None,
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
            table.has_ready()
                || (table.in_flight(channel.delivered()) == 0 && !more_may_come(table))
        };
        let mut idle_since = None;
        while !channel.session.birthplace.is_an_ancestor() {
            let mut table = channel.table.lock();
            table.advance();
            if is_over(&table) {
                return;
            }
            self.watch.ports.clone_from(&table.busy_ports);
            drop(table);
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return;
            }
            // A job may take any time, so a wait with any deadline to keep runs none.
            if deadline.is_none() && self.help(channel) {
                idle_since = None;
            } else if now - *idle_since.get_or_insert(now) < channel.session.engine.0.settings.spin
            {
                std::hint::spin_loop();
            } else {
                self.watchlist.clear();
                deadline.inspect(|&deadline| self.watchlist.wake_by(deadline));
                self.sleep(channel, is_over);
            }
        }
    }

    fn sleep<O: Operation>(&mut self, channel: &Shared<O>, is_over: impl Fn(&Table<O>) -> bool) {
        if let Some(beacon) = &self.beacon {
            // The poller thread listens to the bell, and a second listener would take its wake-ups.
            channel.refresh(beacon);
            self.watchlist.add(Some(beacon.as_raw_fd()));
            // The descriptor does not tell when the last submitter goes.
            self.watchlist.wake_by(Instant::now() + LONGEST_SLEEP);
            return self.watchlist.sleep();
        }
        self.watch.begin(channel, &mut self.watchlist, is_over);
        self.watchlist.sleep();
        self.watch.end(channel);
    }

    fn help<O: Operation>(&self, channel: &Shared<O>) -> bool {
        let session = &*channel.session;
        let rings = self.watch.ports.iter().map(|&port| session.pool.ports[port].ring());
        let checks: &dyn Stock = &*session.pool.checks;
        let stocks = [checks].into_iter().chain(rings.filter_map(|ring| ring.stock.as_deref()));
        let mut stocks = stocks.filter(|stock| stock.has_work());
        stocks.any(|stock| channel.table.lock().may_help() && session.engine.0.workers.help(stock))
    }
}

impl Watch {
    /// Makes `watchlist` wake its sleeper when the channel needs attention, and at once if `is_over`
    /// holds after one more look.
    pub(super) fn begin<O: Operation>(
        &mut self,
        channel: &Shared<O>,
        watchlist: &mut Watchlist,
        is_over: impl FnOnce(&Table<O>) -> bool,
    ) {
        watchlist.add(channel.mailbox.bell.arm().map(|fd| fd.as_raw_fd()));
        let mut table = channel.table.lock();
        self.ports.clone_from(&table.busy_ports);
        self.ports
            .iter()
            .for_each(|&port| watchlist.add(channel.session.pool.ports[port].ring().watch()));
        table.advance();
        if is_over(&table) || table.busy_ports != self.ports {
            watchlist.wake_by(Instant::now());
        } else if table.is_waiting_for_others() {
            // Nobody will say when their requests have made room.
            watchlist.wake_by(Instant::now() + NAP);
        } else if !self.ports.is_empty() {
            watchlist.wake_by(Instant::now() + LONGEST_SLEEP);
        }
        table.next_deadline().inspect(|&deadline| watchlist.wake_by(deadline));
    }

    pub(super) fn end<O: Operation>(&mut self, channel: &Shared<O>) {
        self.ports.iter().for_each(|&port| channel.session.pool.ports[port].ring().unwatch());
        channel.mailbox.bell.disarm();
    }
}
