//! The lock around a context's state, and the loop in which any thread can drive it.

use std::{
    mem,
    os::fd::{AsFd, BorrowedFd},
    ptr,
    sync::{Arc, OnceLock},
    task::Waker,
    time::{Duration, Instant},
};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use wd_copy::Connection;
use wd_core::wait::lock::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    wait::{Notifier, Spinner},
};

use super::{
    calling::{OutgoingCall, Waiter},
    conns::MAX_EPOLL_EVENTS,
    running::WILL_FLUSH,
    state::State,
};
use crate::{
    CallId,
    accepting::spawn,
    frame::{Body, Session},
    node::NodeShared,
    reply::ReplyAddress,
};

/// A thread that has spun this long yields its core between polls. Yielding sooner would lengthen a
/// round trip over tcp.
const YIELD_AFTER: Duration = Duration::from_micros(25);
/// For this long after going idle, a single hot connection is polled in bursts, without reading the
/// clock each time.
const BURST_POLL_FOR: Duration = Duration::from_micros(3);
/// After this long without a poll, a connection may have been closed unnoticed.
const STALE_AFTER: Duration = Duration::from_millis(5);
/// The notifier's key in epoll. The others are connections.
const NOTIFIER_KEY: u64 = u64::MAX;

pub(crate) struct Shared {
    pub(crate) common: Arc<NodeShared>,
    pub(super) tag: u8,
    state: Mutex<State>,
    /// For threads that wait while another sleeps in epoll.
    changed: Condvar,
    epoll: Arc<Epoll>,
    pub(super) notifier: Notifier,
    background: OnceLock<Result<()>>,
}

pub(super) type Locked<'a> = MutexGuard<'a, State>;

impl Shared {
    pub(crate) fn new(common: Arc<NodeShared>, tag: u8) -> Result<Arc<Self>> {
        let notifier = Notifier::open()?;
        let open = || {
            let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
            let descriptor = notifier.arm().expect("it was opened with a descriptor");
            epoll.add(descriptor, EpollEvent::new(EpollFlags::EPOLLIN, NOTIFIER_KEY))?;
            nix::Result::Ok(Arc::new(epoll))
        };
        let epoll = open().map_err(|error| {
            Error::from_io(ErrorKind::Io, "cannot make a context", error.into())
        })?;
        let state = Mutex::new(State::new(common.clone(), epoll.clone()));
        Ok(Arc::new(Self {
            common,
            tag,
            state,
            changed: Condvar::new(),
            epoll,
            notifier,
            background: OnceLock::new(),
        }))
    }

    /// Changes the state from outside the loop.
    pub(super) fn with<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state);
        self.unlock(state, false);
        value
    }

    /// Releases the lock and wakes the waiting threads. It flushes first, unless a flush will soon
    /// follow anyway.
    #[inline]
    fn unlock(self: &Arc<Self>, mut state: Locked<'_>, may_defer_flush: bool) {
        if state.wants_wake_up || !(may_defer_flush || ptr::eq(WILL_FLUSH.get(), &**self)) {
            state.conns.flush();
        }
        self.start_connecting(&mut state);
        let (must_notify, wakers) =
            (mem::take(&mut state.wants_wake_up), mem::take(&mut state.wakers));
        drop(state);
        self.changed.notify_all();
        if must_notify {
            self.notifier.notify();
        }
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn admit(self: &Arc<Self>, connection: Connection, session: Session) {
        self.with(|state| state.admit(connection, session));
    }

    #[inline]
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        call: OutgoingCall<'_>,
        waiter: Waiter,
    ) -> Result<CallId> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if !state.has_sleeper && now - state.last_poll > STALE_AFTER {
            // Poll twice: the first poll may stop at the peer's last message, before the
            // disconnect.
            let _ = state.poll_once(now) && state.poll_once(now);
        }
        let (id, may_defer_flush) = match state.route_to(call.endpoint) {
            Ok(route) => {
                let may_defer_flush = matches!(waiter, Waiter::Poller(_)) && state.is_busy(route);
                (Ok(state.enqueue(route, call, waiter, now)), may_defer_flush)
            }
            Err(error) => (Err(error), false),
        };
        self.unlock(state, may_defer_flush);
        id
    }

    #[inline]
    pub(crate) fn answer(self: &Arc<Self>, reply_to: &ReplyAddress, answer: Result<Body>) {
        self.with(|state| state.answer(reply_to, &answer));
    }

    pub(crate) fn wait_for(
        self: &Arc<Self>,
        id: CallId,
        deadline: Option<Instant>,
    ) -> Option<Result<Body>> {
        self.drive(deadline, false, |state, _| state.collect(id))
    }

    pub(crate) fn poll_call(&self, id: CallId, waker: &Waker) -> Option<Result<Body>> {
        let (waker, mut state) = (waker.clone(), self.state.lock());
        let answer = state.collect(id);
        let unwanted =
            if answer.is_some() { Some(waker) } else { state.set_waker(id, Some(waker)) };
        drop((state, unwanted));
        answer
    }

    pub(crate) fn forget(self: &Arc<Self>, id: CallId) {
        self.with(|state| (state.set_waker(id, None), state.cancel(id), state.collect(id)));
    }

    pub(super) fn poll(self: &Arc<Self>, deadline: Option<Instant>) -> usize {
        self.drive(deadline, true, |state, ran| (ran > 0 || state.is_closed).then_some(ran))
            .unwrap_or(0)
    }

    pub(super) fn flush(self: &Arc<Self>, deadline: Option<Instant>) -> bool {
        self.drive(deadline, true, |state, _| state.is_flushed().then_some(())).is_some()
    }

    pub(super) fn run_in_background(self: &Arc<Self>) -> Result<()> {
        let start = || {
            let this = self.clone();
            let drive = move || this.drive(None, false, |state, _| state.is_closed.then_some(()));
            spawn("wd-rpc", move || _ = drive()).map(drop)
        };
        self.background.get_or_init(start).clone()
    }

    pub(super) fn arm(self: &Arc<Self>) -> Option<BorrowedFd<'_>> {
        let mut state = self.state.lock();
        self.notifier.arm();
        let has_work = state.poll_once(Instant::now()) || state.due(true) > 0;
        let is_armed = !has_work && state.conns.arm_idle(Instant::now());
        let wakers = mem::take(&mut state.wakers);
        self.start_connecting(&mut state);
        state.wants_wake_up = is_armed;
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        is_armed.then(|| self.epoll.0.as_fd())
    }

    pub(crate) fn close(self: &Arc<Self>) {
        self.with(State::close);
        self.poll(None);
    }

    /// Polls and runs handlers until `goal` returns a value, or until `deadline`. `goal` is given
    /// the number of handlers and callbacks that have run.
    pub(super) fn drive<T>(
        self: &Arc<Self>,
        deadline: Option<Instant>,
        is_poller: bool,
        mut goal: impl FnMut(&mut State, usize) -> Option<T>,
    ) -> Option<T> {
        let (mut state, mut ran, mut has_polled) = (self.state.lock(), 0, false);
        let mut spinner = Spinner::yielding_after(YIELD_AFTER);
        let burst_time = BURST_POLL_FOR.min(self.common.settings.spin);
        loop {
            ran += self.run_due(&mut state, is_poller);
            if let Some(value) = goal(&mut state, ran) {
                return Some(value);
            }
            let now = Instant::now();
            if mem::replace(&mut has_polled, true)
                && deadline.is_some_and(|deadline| now >= deadline)
            {
                return None;
            }
            if state.due(is_poller) > 0 {
                continue;
            }
            if state.has_sleeper {
                self.changed.wait_until(&mut state, deadline);
            } else if state.poll_once(now)
                || (spinner.note_idle(now) < burst_time && state.poll_burst(now))
            {
                self.start_connecting(&mut state);
                spinner.reset();
            } else {
                self.idle(&mut state, &mut spinner, deadline);
            }
        }
    }

    fn idle(&self, state: &mut Locked<'_>, spinner: &mut Spinner, deadline: Option<Instant>) {
        let now = state.last_poll;
        let is_spinning = spinner.note_idle(now) < self.common.settings.spin
            || deadline.is_some_and(|deadline| now >= deadline);
        if is_spinning || !state.conns.arm_idle(now) {
            return MutexGuard::unlocked(state, || spinner.pause());
        }
        let timeout = deadline.into_iter().chain(state.next_timer()).min().map_or(
            EpollTimeout::NONE,
            |until| {
                EpollTimeout::try_from((until - now).as_micros().div_ceil(1000))
                    .unwrap_or(EpollTimeout::MAX)
            },
        );
        (state.has_sleeper, state.wants_wake_up) = (true, true);
        self.notifier.arm();
        let mut events = [EpollEvent::empty(); MAX_EPOLL_EVENTS];
        let count =
            MutexGuard::unlocked(state, || self.epoll.wait(&mut events, timeout).unwrap_or(0));
        (state.has_sleeper, state.wants_wake_up) = (false, false);
        for event in &events[..count] {
            match event.data() {
                NOTIFIER_KEY => {}
                key => state.conns.mark_hot(key as usize),
            }
        }
        self.changed.notify_all();
    }
}
