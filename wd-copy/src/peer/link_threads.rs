//! The few threads that serve all of a network's peers.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashMap},
    mem,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::PollTimeout,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
};
use wd_core::{
    Error, ErrorKind, Result,
    wait::{PollSet, Signal, Spinner, lock::Mutex},
};

use super::shared::{Shared, Turn};

/// How often a busy thread looks whether a sleeping peer has work, which takes a system call.
const CHECK_PERIOD: Duration = Duration::from_micros(50);

thread_local! {
    static IS_LINK_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Such a thread must never wait for a peer.
pub(super) fn is_link_thread() -> bool {
    IS_LINK_THREAD.get()
}

pub(crate) struct LinkThreads {
    most: usize,
    threads: Mutex<Vec<Arc<LinkThread>>>,
}

/// It starts with its first peer, and ends with its last.
pub(super) struct LinkThread {
    epoll: Epoll,
    signal: Signal,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    last_token: u64,
    /// Those with a [`Seat`] here.
    peers: usize,
    has_ended: bool,
    arrivals: Vec<Arc<Shared>>,
    woken: Vec<u64>,
}

/// A peer's place on a thread.
pub(super) struct Seat {
    thread: Arc<LinkThread>,
    token: u64,
}

impl LinkThreads {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, threads: Mutex::default() }
    }

    /// Serves the peer that `make` returns, on a new thread or on the one with the fewest peers.
    pub(super) fn serve(&self, make: impl FnOnce(Seat) -> Arc<Shared>) -> Result<Arc<Shared>> {
        let mut threads = self.threads.lock();
        let seat = loop {
            threads.retain(|thread| !thread.inbox.lock().has_ended);
            let started = (threads.len() < self.most).then(LinkThread::start);
            match started {
                Some(Ok(seat)) => {
                    threads.push(seat.thread.clone());
                    break seat;
                }
                Some(Err(error)) if threads.is_empty() => return Err(error),
                _ => {}
            }
            // It may have ended just now.
            if let Some(seat) = threads
                .iter()
                .min_by_key(|thread| thread.inbox.lock().peers)
                .and_then(LinkThread::seat)
            {
                break seat;
            }
        };
        drop(threads);
        let (thread, peer) = (seat.thread.clone(), make(seat));
        thread.inbox.lock().arrivals.push(peer.clone());
        thread.signal.set();
        Ok(peer)
    }
}

impl Seat {
    pub(super) fn wake(&self) {
        self.thread.inbox.lock().woken.push(self.token);
        self.thread.signal.set();
    }

    /// Gives the peer a turn once `descriptor` is readable. Returns whether the kernel agreed.
    pub(super) fn watch(&self, descriptor: BorrowedFd<'_>) -> bool {
        let mut event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, self.token);
        match self.thread.epoll.modify(descriptor, &mut event) {
            Err(Errno::ENOENT) => self.thread.epoll.add(descriptor, event).is_ok(),
            result => result.is_ok(),
        }
    }
}

impl LinkThread {
    fn start() -> Result<Seat> {
        let cannot = |error| Error::from_io(ErrorKind::Io, "cannot start a thread", error);
        let epoll =
            Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(|errno| cannot(errno.into()))?;
        let this = Arc::new(Self { epoll, signal: Signal::open()?, inbox: Mutex::default() });
        let seat = this.seat().expect("it has not begun");
        let run = move || {
            Server {
                thread: &this,
                peers: HashMap::new(),
                awake: Vec::new(),
                timers: BTreeSet::new(),
            }
            .run()
        };
        thread::Builder::new().name("wd-link".into()).spawn(run).map_err(cannot)?;
        Ok(seat)
    }

    fn seat(self: &Arc<Self>) -> Option<Seat> {
        let mut inbox = self.inbox.lock();
        (inbox.last_token, inbox.peers) = (inbox.last_token + 1, inbox.peers + 1);
        (!inbox.has_ended).then(|| Seat { thread: self.clone(), token: inbox.last_token })
    }
}

/// What the thread keeps to itself. A peer that sleeps costs it nothing.
struct Server<'a> {
    thread: &'a LinkThread,
    peers: HashMap<u64, Served>,
    awake: Vec<u64>,
    timers: BTreeSet<(Instant, u64)>,
}

struct Served {
    peer: Arc<Shared>,
    spinner: Spinner,
    /// `None` while it is awake.
    sleeps_until: Option<Instant>,
}

impl Server<'_> {
    fn run(mut self) {
        IS_LINK_THREAD.set(true);
        let mut checked_at = Instant::now();
        loop {
            if self.thread.signal.take() {
                self.read_inbox();
            }
            let now = Instant::now();
            while let Some(&(_, token)) = self.timers.first().filter(|&&(due, _)| due <= now) {
                self.wake(token);
            }
            if self.awake.len() < self.peers.len() && now - checked_at >= CHECK_PERIOD {
                self.wake_readable();
                checked_at = now;
            }
            let mut has_worked = false;
            for token in mem::take(&mut self.awake) {
                match self.give_turn(token) {
                    Some(worked) => has_worked |= worked,
                    None => return,
                }
            }
            if self.awake.is_empty() {
                self.sleep();
            } else if !has_worked {
                // A worker, or the thread that waits for a transfer, may need this core.
                thread::yield_now();
            }
        }
    }

    fn read_inbox(&mut self) {
        let mut inbox = self.thread.inbox.lock();
        let (arrivals, woken) = (mem::take(&mut inbox.arrivals), mem::take(&mut inbox.woken));
        drop(inbox);
        for peer in arrivals {
            let token = peer.seat().token;
            self.peers.insert(token, Served { peer, spinner: Spinner::new(), sleeps_until: None });
            self.awake.push(token);
        }
        woken.into_iter().for_each(|token| self.wake(token));
    }

    fn wake(&mut self, token: u64) {
        if let Some(due) = self.peers.get_mut(&token).and_then(|served| served.sleeps_until.take())
        {
            self.timers.remove(&(due, token));
            self.awake.push(token);
        }
    }

    fn wake_readable(&mut self) {
        let mut events = [EpollEvent::empty(); 64];
        let count = self.thread.epoll.wait(&mut events, PollTimeout::ZERO).unwrap_or(0);
        events[..count].iter().for_each(|event| self.wake(event.data()));
    }

    /// Returns whether there was work, or `None` if that was the end of the last peer.
    fn give_turn(&mut self, token: u64) -> Option<bool> {
        let served = self.peers.get_mut(&token).expect("a peer that is awake is served");
        let turn = served.peer.take_turn(&mut served.spinner);
        match turn {
            Turn::Worked | Turn::Idle => self.awake.push(token),
            Turn::SleepUntil(due) => {
                served.sleeps_until = Some(due);
                self.timers.insert((due, token));
            }
            Turn::Gone => {
                self.peers.remove(&token);
                let mut inbox = self.thread.inbox.lock();
                inbox.peers -= 1;
                inbox.has_ended = inbox.peers == 0;
                return (!inbox.has_ended).then_some(true);
            }
        }
        Some(matches!(turn, Turn::Worked))
    }

    fn sleep(&mut self) {
        let mut set = PollSet::with_capacity(2);
        set.add(Some(self.thread.epoll.0.as_fd()));
        set.add(self.thread.signal.arm());
        self.timers.first().inspect(|&&(due, _)| set.wake_by(due));
        set.sleep();
        self.wake_readable();
    }
}
