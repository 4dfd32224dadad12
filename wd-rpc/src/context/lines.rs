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

/// How often a busy context asks epoll about the others.
const COLD_PERIOD: Duration = Duration::from_micros(20);
pub(super) const EVENTS: usize = 64;

pub(super) struct Line {
    pub(super) role: Role,
    connection: Connection,
    assembler: Assembler,
    /// Messages that the link had no room for, each with whether it ends a frame.
    outbox: VecDeque<(Vec<u8>, bool)>,
    pub(super) queued_frames: usize,
    /// An error outside a poll. It waits until what the peer said last has been read.
    error: Option<Error>,
    is_hot: bool,
    is_unflushed: bool,
    pub(super) last_work: Instant,
}

pub(super) enum Role {
    Calling {
        route: usize,
    },
    /// `last_deadline` is the latest of its calls'.
    Serving {
        caller: Caller,
        unanswered: usize,
        last_deadline: Instant,
    },
}

pub(super) struct Lines {
    pub(super) all: Slab<Line>,
    hot: Vec<usize>,
    unflushed: Vec<usize>,
    epoll: Arc<Epoll>,
    cold_checked: Instant,
    message: Vec<u8>,
}

impl Lines {
    pub(super) fn new(epoll: Arc<Epoll>) -> Self {
        let (all, hot, unflushed, message) = Default::default();
        Self { all, hot, unflushed, epoll, cold_checked: Instant::now(), message }
    }

    pub(super) fn add(&mut self, connection: Connection, role: Role) -> usize {
        let (assembler, outbox, queued_frames, error, is_hot, is_unflushed) = Default::default();
        let last_work = Instant::now();
        let key = self.all.insert(Line {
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
        self.heat(key);
        key
    }

    /// Closes it, after starting what has been sent on it.
    pub(super) fn remove(&mut self, key: usize) -> Role {
        self.hot.retain(|&other| other != key);
        let mut line = self.all.remove(key);
        line.flush();
        line.role
    }

    #[inline]
    pub(super) fn heat(&mut self, key: usize) {
        if self.all.get_mut(key).is_some_and(|line| !mem::replace(&mut line.is_hot, true)) {
            self.hot.push(key);
        }
    }

    /// The hot line at `place`.
    #[inline]
    pub(super) fn hot(&self, place: usize) -> Option<usize> {
        self.hot.get(place).copied()
    }

    #[inline]
    pub(super) fn post(&mut self, key: usize, kind: Kind, body: &[u8]) {
        self.heat(key);
        let (line, mut kind, mut rest) = (&mut self.all[key], kind, body);
        loop {
            let fragment;
            (fragment, rest) = rest.split_at(rest.len().min(FRAGMENT));
            frame::spell(
                mem::replace(&mut kind, Kind::More),
                body.len(),
                fragment,
                &mut self.message,
            );
            if !(line.outbox.is_empty() && line.send(&self.message)) {
                line.outbox.push_back((self.message.clone(), rest.is_empty()));
                line.queued_frames += usize::from(rest.is_empty());
            }
            if rest.is_empty() {
                break;
            }
        }
        if !mem::replace(&mut line.is_unflushed, true) {
            self.unflushed.push(key);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self) {
        while let Some(key) = self.unflushed.pop() {
            self.all.get_mut(key).into_iter().for_each(Line::flush);
        }
    }

    /// Heats the cold lines that have work, now and then.
    #[inline]
    pub(super) fn check_cold(&mut self, now: Instant) {
        if self.all.len() > self.hot.len() && now - self.cold_checked >= COLD_PERIOD {
            self.cold_checked = now;
            let mut events = [EpollEvent::empty(); EVENTS];
            let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
            events[..count].iter().for_each(|event| self.heat(event.data() as usize));
        }
    }

    /// Arms the hot lines that have had no work since `since`. Returns whether all are cold.
    pub(super) fn cool(&mut self, since: Instant) -> bool {
        self.hot.retain(|&key| {
            let line = &mut self.all[key];
            line.is_hot = line.last_work > since || !line.watch(&self.epoll, key);
            line.is_hot
        });
        self.hot.is_empty()
    }
}

impl Line {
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

    /// Appends to `frames`, also before an error. Returns whether there was work.
    #[inline]
    pub(super) fn poll(&mut self, limit: usize, frames: &mut Vec<Frame>) -> Result<bool> {
        let mut refusal = None;
        let polled = self.connection.poll(&mut |event| {
            if let (Event::Message(message), None) = (event, &refusal) {
                refusal =
                    self.assembler.take(message, limit).map(|frame| frames.extend(frame)).err();
            }
        });
        if let Some(refusal) = refusal {
            return Err(refusal);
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

    /// Returns whether epoll will tell of its next work.
    fn watch(&mut self, epoll: &Epoll, key: usize) -> bool {
        let Some(fd) = self.connection.arm().filter(|_| self.error.is_none()) else { return false };
        let mut event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, key as u64);
        match epoll.modify(fd, &mut event) {
            Err(Errno::ENOENT) => epoll.add(fd, event).is_ok(),
            modified => modified.is_ok(),
        }
    }
}
