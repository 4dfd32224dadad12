//! How a poller passes the time: it helps, then spins, then sleeps.

use std::{
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use wd_core::Operation;

use super::Shared;
use crate::wake::{LONGEST_SLEEP, SPIN, Watchlist};

/// Room for one waiter's lists, made ahead so that waiting allocates nothing.
pub(super) struct Waiter {
    ports: Vec<usize>,
    watchlist: Watchlist,
}

impl Waiter {
    pub(super) fn new(ports: usize) -> Self {
        Self { ports: Vec::with_capacity(ports), watchlist: Watchlist::with_capacity(ports + 1) }
    }

    /// Returns once a completion is ready, `deadline` has passed, or nothing is in flight and
    /// `more_may_come` is false.
    pub(super) fn wait<O: Operation>(
        &mut self,
        channel: &Shared<O>,
        deadline: Option<Instant>,
        more_may_come: impl Fn() -> bool,
    ) {
        let mut idle_since = None;
        loop {
            // Asked first, so that a last request from a departing submitter is not missed.
            let open = more_may_come();
            let mut table = channel.table.lock();
            table.advance();
            if table.has_ready() || (table.in_flight(channel.delivered()) == 0 && !open) {
                return;
            }
            self.ports.clone_from(&table.busy_ports);
            drop(table);
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return;
            }
            // A job may take any time, so only a wait without a deadline runs one.
            if deadline.is_none() && self.help(channel) {
                idle_since = None;
            } else if now - *idle_since.get_or_insert(now) < SPIN {
                std::hint::spin_loop();
            } else {
                self.sleep(channel, deadline.map(|deadline| deadline - now), &more_may_come);
            }
        }
    }

    fn help<O: Operation>(&self, channel: &Shared<O>) -> bool {
        let session = &*channel.session.0;
        let rings = self.ports.iter().map(|&port| session.pool.ports[port].ring());
        rings
            .filter_map(|ring| ring.stock.as_deref())
            .any(|stock| session.engine.0.workers.help(stock))
    }

    fn sleep<O: Operation>(
        &mut self,
        channel: &Shared<O>,
        mut timeout: Option<Duration>,
        more_may_come: &impl Fn() -> bool,
    ) {
        let ring = |&port: &usize| channel.session.0.pool.ports[port].ring();
        self.watchlist.clear();
        self.watchlist.add(channel.mailbox.bell.arm().map(|fd| fd.as_raw_fd()));
        let open = more_may_come();
        let mut table = channel.table.lock();
        self.ports.clone_from(&table.busy_ports);
        self.ports.iter().for_each(|port| self.watchlist.add(ring(port).watch()));
        table.advance();
        let unchanged = !table.has_ready() && table.busy_ports == self.ports;
        if table.in_flight(channel.delivered()) > 0 {
            timeout = Some(timeout.map_or(LONGEST_SLEEP, |timeout| timeout.min(LONGEST_SLEEP)));
        }
        if table.has_backlog() && self.ports.is_empty() {
            // Others fill the rings, and nobody will say when there is room.
            self.watchlist.add(None);
        }
        let expects_more = open || table.in_flight(channel.delivered()) > 0;
        drop(table);
        if unchanged && expects_more {
            self.watchlist.sleep(timeout);
        }
        self.ports.iter().for_each(|port| ring(port).unwatch());
        channel.mailbox.bell.disarm();
    }
}
