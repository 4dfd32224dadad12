//! A context's state, and one polling pass over its connections.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use nix::sys::epoll::Epoll;
use slab::Slab;
use wd_core::{Error, ErrorKind, Result};

use super::{
    calling::{CallSlot, Callback},
    conns::{ConnRole, ConnTable},
    routes::Route,
    serving::QueuedCall,
};
use crate::{
    Endpoint,
    frame::{Body, Frame},
    node::NodeShared,
};

/// While other connections keep the context busy, a connection stays hot for this long after its
/// last work.
const HOT_PERIOD: Duration = Duration::from_micros(500);
/// How many polls of a single hot connection share one reading of the clock, which costs more than
/// a poll.
const BURST_POLLS: usize = 16;

pub(super) const SHUT_DOWN: Error = Error::new(ErrorKind::Cancelled, "the node has shut down");

pub(crate) struct State {
    pub(super) common: Arc<NodeShared>,
    pub(super) conns: ConnTable,
    pub(super) calls: Slab<CallSlot>,
    pub(super) last_serial: u64,
    pub(super) routes: Slab<Route>,
    pub(super) route_of: HashMap<Endpoint, usize>,
    pub(super) last_route: usize,
    /// The routes that need a thread to connect them.
    pub(super) to_connect: Vec<usize>,
    pub(super) requests: VecDeque<QueuedCall>,
    pub(super) for_drivers: VecDeque<(Callback, Result<Body>)>,
    pub(super) for_pollers: VecDeque<(Callback, Result<Body>)>,
    pub(super) wakers: Vec<Waker>,
    pub(super) clients: usize,
    /// Accepted calls that are unanswered, those of clients that have gone included.
    pub(super) pending_replies: usize,
    /// No call's deadline comes earlier.
    pub(super) next_deadline: Option<Instant>,
    pub(super) next_sweep: Option<Instant>,
    pub(super) last_poll: Instant,
    last_arming: Instant,
    /// Whether a thread is asleep in epoll. No other thread polls the connections meanwhile.
    pub(super) has_sleeper: bool,
    /// The sleeper, or the user's own event loop, must be told of a change.
    pub(super) wants_wake_up: bool,
    pub(super) is_closed: bool,
    frames: Vec<Frame>,
}

impl State {
    pub(super) fn new(common: Arc<NodeShared>, epoll: Arc<Epoll>) -> Self {
        Self {
            common,
            conns: ConnTable::new(epoll),
            calls: Slab::new(),
            last_serial: 0,
            routes: Slab::new(),
            route_of: HashMap::new(),
            last_route: 0,
            to_connect: Vec::new(),
            requests: VecDeque::new(),
            for_drivers: VecDeque::new(),
            for_pollers: VecDeque::new(),
            wakers: Vec::new(),
            clients: 0,
            pending_replies: 0,
            next_deadline: None,
            next_sweep: None,
            last_poll: Instant::now(),
            last_arming: Instant::now(),
            has_sleeper: false,
            wants_wake_up: false,
            is_closed: false,
            frames: Vec::new(),
        }
    }

    /// Polls each connection that may have work once, and handles timeouts. Returns whether
    /// anything happened.
    pub(super) fn poll_once(&mut self, now: Instant) -> bool {
        self.last_poll = now;
        self.conns.check_cold(now);
        let (mut worked, mut index) = (false, 0);
        while let Some(key) = self.conns.hot(index) {
            worked |= self.poll_conn(key, now);
            index += usize::from(self.conns.hot(index) == Some(key));
        }
        if self.next_deadline.is_some_and(|deadline| now >= deadline) {
            worked |= self.expire_calls(now);
        }
        if self.next_sweep.is_some_and(|sweep| now >= sweep) {
            self.close_idle_conns(now);
        }
        self.conns.flush();
        let hot_period = HOT_PERIOD.max(self.common.settings.spin);
        if now - self.last_arming > hot_period {
            self.conns.arm_idle(mem::replace(&mut self.last_arming, now));
        }
        worked
    }

    /// If exactly one connection is hot, polls it a few more times. Returns whether anything
    /// happened.
    #[inline]
    pub(super) fn poll_burst(&mut self, now: Instant) -> bool {
        let (Some(key), None) = (self.conns.hot(0), self.conns.hot(1)) else { return false };
        (0..BURST_POLLS).any(|_| self.poll_conn(key, now))
    }

    #[inline]
    fn poll_conn(&mut self, key: usize, now: Instant) -> bool {
        let conn = &mut self.conns.all[key];
        match conn.poll(self.common.settings.max_message, &mut self.frames) {
            Ok(false) => return false,
            Ok(true) => self.handle_frames(key, now, Ok(())),
            Err(error) => self.handle_frames(key, now, Err(error)),
        }
        true
    }

    /// Kept out of line, so that an empty poll stays short.
    #[inline(never)]
    fn handle_frames(&mut self, key: usize, now: Instant, mut polled: Result<()>) {
        let conn = &mut self.conns.all[key];
        conn.last_work = now;
        let route = if let ConnRole::Client { route } = conn.role { Some(route) } else { None };
        let mut frames = mem::take(&mut self.frames);
        for frame in frames.drain(..) {
            let handled = match route {
                Some(route) => self.handle_answer(route, frame),
                None => self.handle_call(key, frame, now),
            };
            if let Err(error) = handled {
                polled = Err(error);
                break;
            }
            if !self.conns.all.contains(key) {
                return;
            }
        }
        self.frames = frames;
        match (polled, route) {
            (Ok(()), Some(route)) => self.send_waiting(route, now),
            (Ok(()), None) => {}
            (Err(error), Some(route)) => self.fail_route(route, &error),
            (Err(error), None) => self.drop_client(key, error.cause()),
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.next_deadline.into_iter().chain(self.next_sweep).min()
    }

    /// Whether its own calls are over, and those that it has accepted are answered.
    pub(super) fn is_flushed(&self) -> bool {
        self.calls.iter().all(|(_, slot)| slot.is_done())
            && self.conns.all.iter().all(|(_, conn)| conn.queued_frames == 0)
            && (self.pending_replies == 0 || self.is_closed)
            && self.for_pollers.is_empty()
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        for index in Vec::from_iter(self.calls.iter().map(|(index, _)| index)) {
            self.finish(index, Err(SHUT_DOWN));
        }
        for key in Vec::from_iter(self.conns.all.iter().map(|(key, _)| key)) {
            self.conns.remove(key);
        }
        self.requests.clear();
        self.to_connect.clear();
        (self.next_deadline, self.next_sweep) = (None, None);
    }
}
