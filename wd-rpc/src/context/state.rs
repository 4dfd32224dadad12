//! All that a context knows, and one look at its connections.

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
    calling::{Callback, Slot},
    lines::{Lines, Role},
    routes::Route,
    serving::Incoming,
};
use crate::{
    Endpoint,
    frame::{Body, Frame},
    node::Common,
};

/// While others keep the context busy, a line stays hot for this long after its last work.
const WARMTH: Duration = Duration::from_micros(500);
/// How many polls of a lone connection share one reading of the clock, which costs more than they do.
const STARES: usize = 16;

pub(super) const SHUT_DOWN: Error = Error::new(ErrorKind::Cancelled, "the node has shut down");

pub(crate) struct State {
    pub(super) common: Arc<Common>,
    pub(super) lines: Lines,
    pub(super) calls: Slab<Slot>,
    pub(super) last_serial: u64,
    pub(super) routes: Slab<Route>,
    pub(super) route_of: HashMap<Endpoint, usize>,
    pub(super) last_route: usize,
    /// The routes that need a thread to connect them.
    pub(super) to_connect: Vec<usize>,
    pub(super) requests: VecDeque<Incoming>,
    pub(super) for_drivers: VecDeque<(Callback, Result<Body>)>,
    pub(super) for_pollers: VecDeque<(Callback, Result<Body>)>,
    pub(super) wakers: Vec<Waker>,
    pub(super) clients: usize,
    /// Accepted calls that are unanswered, those of clients that have gone included.
    pub(super) debts: usize,
    /// No call's deadline comes earlier.
    pub(super) next_deadline: Option<Instant>,
    pub(super) next_sweep: Option<Instant>,
    pub(super) last_look: Instant,
    last_cooling: Instant,
    /// A thread is asleep in epoll. No other looks at the connections meanwhile.
    pub(super) has_sleeper: bool,
    /// The sleeper, or the user's own event loop, must be told of a change.
    pub(super) wants_wake_up: bool,
    pub(super) is_closed: bool,
    frames: Vec<Frame>,
}

impl State {
    pub(super) fn new(common: Arc<Common>, epoll: Arc<Epoll>) -> Self {
        Self {
            common,
            lines: Lines::new(epoll),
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
            debts: 0,
            next_deadline: None,
            next_sweep: None,
            last_look: Instant::now(),
            last_cooling: Instant::now(),
            has_sleeper: false,
            wants_wake_up: false,
            is_closed: false,
            frames: Vec::new(),
        }
    }

    /// Polls each connection that may have work once, and keeps time. Returns whether anything happened.
    pub(super) fn look(&mut self, now: Instant) -> bool {
        self.last_look = now;
        self.lines.check_cold(now);
        let (mut worked, mut place) = (false, 0);
        while let Some(key) = self.lines.hot(place) {
            worked |= self.look_at(key, now);
            place += usize::from(self.lines.hot(place) == Some(key));
        }
        if self.next_deadline.is_some_and(|deadline| now >= deadline) {
            worked |= self.expire_calls(now);
        }
        if self.next_sweep.is_some_and(|sweep| now >= sweep) {
            self.close_idle_lines(now);
        }
        self.lines.flush();
        let warmth = WARMTH.max(self.common.settings.spin);
        if now - self.last_cooling > warmth {
            self.lines.cool(mem::replace(&mut self.last_cooling, now));
        }
        worked
    }

    /// Polls a lone hot connection a few more times. Returns whether anything happened.
    #[inline]
    pub(super) fn stare(&mut self, now: Instant) -> bool {
        let (Some(key), None) = (self.lines.hot(0), self.lines.hot(1)) else { return false };
        (0..STARES).any(|_| self.look_at(key, now))
    }

    #[inline]
    fn look_at(&mut self, key: usize, now: Instant) -> bool {
        let line = &mut self.lines.all[key];
        match line.poll(self.common.settings.max_message, &mut self.frames) {
            Ok(false) => return false,
            Ok(true) => self.take_frames(key, now, Ok(())),
            Err(error) => self.take_frames(key, now, Err(error)),
        }
        true
    }

    /// Kept out of line, so that an empty poll stays short.
    #[inline(never)]
    fn take_frames(&mut self, key: usize, now: Instant, mut polled: Result<()>) {
        let line = &mut self.lines.all[key];
        line.last_work = now;
        let route = if let Role::Calling { route } = line.role { Some(route) } else { None };
        let mut frames = mem::take(&mut self.frames);
        for frame in frames.drain(..) {
            let taken = match route {
                Some(route) => self.take_answer(route, frame),
                None => self.take_call(key, frame, now),
            };
            if let Err(error) = taken {
                polled = Err(error);
                break;
            }
            if !self.lines.all.contains(key) {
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

    pub(super) fn next_alarm(&self) -> Option<Instant> {
        self.next_deadline.into_iter().chain(self.next_sweep).min()
    }

    /// Whether its own calls are over, and those that it has accepted are answered.
    pub(super) fn is_flushed(&self) -> bool {
        self.calls.iter().all(|(_, slot)| slot.is_over())
            && self.lines.all.iter().all(|(_, line)| line.queued_frames == 0)
            && (self.debts == 0 || self.is_closed)
            && self.for_pollers.is_empty()
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        for index in Vec::from_iter(self.calls.iter().map(|(index, _)| index)) {
            self.finish(index, Err(SHUT_DOWN));
        }
        for key in Vec::from_iter(self.lines.all.iter().map(|(key, _)| key)) {
            self.lines.remove(key);
        }
        self.requests.clear();
        self.to_connect.clear();
        (self.next_deadline, self.next_sweep) = (None, None);
    }
}
