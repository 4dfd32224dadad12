//! A context's connections. Those that have lately had work are *hot*, and are polled in turn. The
//! others are armed and left to epoll, so that idle clients cost nothing.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::epoll::{Epoll, EpollEvent, EpollFlags, EpollTimeout},
};
use slab::Slab;
use wd_copy::Connection;
use wd_core::{Error, Result, link::Event};

use crate::{
    Caller,
    frame::{self, Assembler, FRAGMENT, Frame, Kind},
};

/// How often a busy context asks epoll about its cold connections.
const COLD_PERIOD: Duration = Duration::from_micros(20);
pub(super) const MAX_EPOLL_EVENTS: usize = 64;

pub(super) struct Conn {
    pub(super) role: ConnRole,
    connection: Connection,
    assembler: Assembler,
    /// Messages that the link had no room for, each with whether it ends a frame.
    outbox: VecDeque<(Vec<u8>, bool)>,
    pub(super) queued_frames: usize,
    /// An error from a send or a flush. It is reported only after the peer's last messages have
    /// been read.
    error: Option<Error>,
    is_hot: bool,
    is_unflushed: bool,
    pub(super) last_work: Instant,
}

pub(super) enum ConnRole {
    Client {
        route: usize,
    },
    /// A client's connection. `last_deadline` is the latest deadline of any of its calls.
    Server {
        caller: Caller,
        unanswered: usize,
        last_deadline: Instant,
    },
}

pub(super) struct ConnTable {
    pub(super) all: Slab<Conn>,
    hot: Vec<usize>,
    unflushed: Vec<usize>,
    epoll: Arc<Epoll>,
    cold_checked: Instant,
    message: Vec<u8>,
}

impl ConnTable {
    pub(super) fn new(epoll: Arc<Epoll>) -> Self {
        let (all, hot, unflushed, message) = Default::default();
        Self { all, hot, unflushed, epoll, cold_checked: Instant::now(), message }
    }

    pub(super) fn add(&mut self, connection: Connection, role: ConnRole) -> usize {
        let (assembler, outbox, queued_frames, error, is_hot, is_unflushed) = Default::default();
        let last_work = Instant::now();
        let key = self.all.insert(Conn {
            role,
            connection,
            assembler,
            outbox,
            queued_frames,
            error,
            is_hot,
            is_unflushed,
            last_work,
        });
        self.mark_hot(key);
        key
    }

    /// Flushes the connection and closes it.
    pub(super) fn remove(&mut self, key: usize) -> ConnRole {
        self.hot.retain(|&other| other != key);
        let mut conn = self.all.remove(key);
        conn.flush();
        conn.role
    }

    #[inline]
    pub(super) fn mark_hot(&mut self, key: usize) {
        if self.all.get_mut(key).is_some_and(|conn| !mem::replace(&mut conn.is_hot, true)) {
            self.hot.push(key);
        }
    }

    /// The key of the hot connection at `index`.
    #[inline]
    pub(super) fn hot(&self, index: usize) -> Option<usize> {
        self.hot.get(index).copied()
    }

    #[inline]
    pub(super) fn post(&mut self, key: usize, kind: Kind, body: &[u8]) {
        self.mark_hot(key);
        let (conn, mut kind, mut rest) = (&mut self.all[key], kind, body);
        loop {
            let fragment;
            (fragment, rest) = rest.split_at(rest.len().min(FRAGMENT));
            frame::write_message(
                mem::replace(&mut kind, Kind::More),
                body.len(),
                fragment,
                &mut self.message,
            );
            if !(conn.outbox.is_empty() && conn.send(&self.message)) {
                conn.outbox.push_back((self.message.clone(), rest.is_empty()));
                conn.queued_frames += usize::from(rest.is_empty());
            }
            if rest.is_empty() {
                break;
            }
        }
        if !mem::replace(&mut conn.is_unflushed, true) {
            self.unflushed.push(key);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self) {
        while let Some(key) = self.unflushed.pop() {
            self.all.get_mut(key).into_iter().for_each(Conn::flush);
        }
    }

    /// Marks the cold connections that have work as hot, at most once per `COLD_PERIOD`.
    #[inline]
    pub(super) fn check_cold(&mut self, now: Instant) {
        if self.all.len() > self.hot.len() && now - self.cold_checked >= COLD_PERIOD {
            self.cold_checked = now;
            let mut events = [EpollEvent::empty(); MAX_EPOLL_EVENTS];
            let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
            events[..count].iter().for_each(|event| self.mark_hot(event.data() as usize));
        }
    }

    /// Arms the hot connections that have had no work since `since`, and leaves them to epoll.
    /// Returns whether all are now cold.
    pub(super) fn arm_idle(&mut self, since: Instant) -> bool {
        self.hot.retain(|&key| {
            let conn = &mut self.all[key];
            conn.is_hot = conn.last_work > since || !conn.arm(&self.epoll, key);
            conn.is_hot
        });
        self.hot.is_empty()
    }
}

impl Conn {
    pub(super) fn name(&self) -> String {
        self.connection.peer()
    }

    #[inline]
    fn send(&mut self, message: &[u8]) -> bool {
        self.connection.send(message).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            false
        })
    }

    #[inline]
    fn flush(&mut self) {
        self.is_unflushed = false;
        if let Err(error) = self.connection.flush() {
            self.error.get_or_insert(error);
        }
    }

    /// Appends the received frames to `frames`, even if it then fails. Returns whether there was
    /// work.
    #[inline]
    pub(super) fn poll(&mut self, limit: usize, frames: &mut Vec<Frame>) -> Result<bool> {
        let mut violation = None;
        let polled = self.connection.poll(&mut |event| {
            if let (Event::Message(message), None) = (event, &violation) {
                violation =
                    self.assembler.push(message, limit).map(|frame| frames.extend(frame)).err();
            }
        });
        if let Some(violation) = violation {
            return Err(violation);
        }
        let worked = polled?;
        match &self.error {
            Some(error) if !worked => Err(error.clone()),
            _ => Ok(self.send_queued() || worked),
        }
    }

    #[inline]
    fn send_queued(&mut self) -> bool {
        let before = self.outbox.len();
        while let Some((message, is_last)) = self.outbox.pop_front() {
            if !self.send(&message) {
                self.outbox.push_front((message, is_last));
                break;
            }
            self.queued_frames -= usize::from(is_last);
        }
        let has_sent = self.outbox.len() < before;
        if has_sent {
            self.flush();
        }
        has_sent
    }

    /// Arms the connection and registers it with epoll. Returns false if it must still be polled.
    fn arm(&mut self, epoll: &Epoll, key: usize) -> bool {
        let Some(fd) = self.connection.arm().filter(|_| self.error.is_none()) else { return false };
        let mut event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, key as u64);
        match epoll.modify(fd, &mut event) {
            Err(Errno::ENOENT) => epoll.add(fd, event).is_ok(),
            modified => modified.is_ok(),
        }
    }
}
