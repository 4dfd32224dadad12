//! Listens, and completes the handshake of each caller.

use std::{
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags},
};
use wd_core::{
    Result,
    link::{Acceptor, Link, Uri},
};

use crate::{
    connection::Connection,
    descriptors::{self, Reserve},
    link::{FabricLink, cannot_wait},
    ofi::{Change, Info, Passive, Refusal},
    sockets,
};

/// How long a caller may take over its request, and then over the rest of the handshake.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
/// The most callers at each of those two stages.
pub(crate) const MOST_CALLERS: usize = 128;

pub(crate) struct Listener {
    handshakes: Vec<(FabricLink<Connection>, Instant)>,
    passive: Passive,
    uri: Uri,
    waiter: Epoll,
    sweep_timer: TimerFd,
    next_sweep: Instant,
    polls_since_sweep: usize,
    has_silent_callers: bool,
    is_guarded: bool,
    reserve: Reserve,
}

impl Listener {
    pub(crate) fn open(info: Info, uri: &Uri) -> Result<Self> {
        let passive = Passive::listen(info, &format!("listen on {uri}"))?;
        let sockets = sockets::behind(passive.events.descriptor()?);
        let is_guarded = !sockets.is_empty();
        for socket in sockets {
            socket.close_on_exec();
            socket.guard_against_slow_callers();
        }
        let waiter = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(cannot_wait)?;
        let sweep_timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC).map_err(cannot_wait)?;
        for source in [passive.events.descriptor()?, sweep_timer.as_fd()] {
            waiter.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0)).map_err(cannot_wait)?;
        }
        Ok(Self {
            handshakes: Vec::new(),
            uri: format!("{}://{}", uri.scheme(), passive.address()?).parse()?,
            passive,
            waiter,
            sweep_timer,
            next_sweep: Instant::now(),
            polls_since_sweep: 0,
            has_silent_callers: false,
            is_guarded,
            reserve: Reserve::default(),
        })
    }

    fn answer(&mut self, request: Info, is_greeted: bool) {
        let address = request.destination().map_or("unknown".into(), |at| at.to_string());
        let peer = format!("{}://{address}", self.uri.scheme());
        let refuse = |refusal: Refusal| Err((refusal, refusal.cause().into()));
        let opened = if !is_greeted {
            refuse(Refusal::OtherProtocol)
        } else if self.handshakes.len() >= MOST_CALLERS {
            refuse(Refusal::TooManyCallers)
        } else if !descriptors::has_room_for_a_link(self.waiter.0.as_fd()) {
            refuse(Refusal::NoDescriptors)
        } else {
            self.open_link(&request, &peer)
                .map_err(|error| (Refusal::NoEndpoint, error.to_string()))
        };
        match opened {
            Ok(link) => self.handshakes.push((link, Instant::now())),
            Err((refusal, cause)) => {
                log::warn!("refused {peer}: {cause}");
                self.passive.reject(request, refusal);
            }
        }
    }

    fn open_link(&self, request: &Info, peer: &str) -> Result<FabricLink<Connection>> {
        let link = FabricLink::open(self.passive.network(), request, peer.into())?;
        let event = EpollEvent::new(EpollFlags::EPOLLIN, 0);
        self.waiter.add(link.descriptor(), event).map_err(cannot_wait).map(|()| link)
    }

    fn finish_handshake(&mut self) -> Option<FabricLink<Connection>> {
        for index in (0..self.handshakes.len()).rev() {
            let (link, start) = &mut self.handshakes[index];
            let outcome = link.is_connected();
            if matches!(outcome, Ok(false)) && start.elapsed() < HANDSHAKE_TIMEOUT {
                continue;
            }
            let (link, _) = self.handshakes.remove(index);
            let _ = self.waiter.delete(link.descriptor());
            let cause = match outcome {
                Ok(true) if link.has_socket() || !self.is_guarded => return Some(link),
                // That socket still has its guard, and would miss short messages.
                Ok(true) => "its socket cannot be found in /proc".into(),
                Ok(false) => "it did not finish connecting in time".into(),
                Err(error) => error.to_string(),
            };
            log::warn!("refused {}: {cause}", link.peer());
        }
        None
    }

    /// tcp would keep a caller that says nothing for ever.
    fn sweep(&mut self) {
        let Ok(queue) = self.passive.events.descriptor() else { return };
        let mut callers = sockets::behind(queue);
        callers.retain(|socket| !socket.is_listening());
        callers.sort_by_key(sockets::Socket::silence);
        for (rank, caller) in callers.iter().enumerate() {
            if rank >= MOST_CALLERS || caller.silence() >= HANDSHAKE_TIMEOUT {
                log::warn!("{} refused a caller: it said nothing", self.uri);
                caller.hang_up();
            }
        }
        self.has_silent_callers = !callers.is_empty();
        (self.next_sweep, self.polls_since_sweep) = (Instant::now() + SWEEP_INTERVAL, 0);
    }
}

impl Acceptor for Listener {
    fn uri(&self) -> Uri {
        self.uri.clone()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Link>>> {
        self.reserve.release();
        // The provider takes a socket in one poll, and its request in the next.
        for _ in 0..2 {
            match self.passive.events.next() {
                Some(Change::Request { info, is_greeted }) => self.answer(info, is_greeted),
                Some(Change::Failed(why)) => log::warn!("a caller of {} failed: {why}", self.uri),
                _ => {}
            }
            self.polls_since_sweep += 1;
        }
        if self.polls_since_sweep >= MOST_CALLERS || Instant::now() >= self.next_sweep {
            self.sweep();
        }
        self.reserve.refill(self.waiter.0.as_fd());
        Ok(self.finish_handshake().map(|link| Box::new(link) as _))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        if !self.passive.events.may_sleep()
            || !self.handshakes.iter_mut().all(|(link, _)| link.arm().is_some())
        {
            return None;
        }
        // Even that poll may have taken a socket.
        self.sweep();
        if self.has_silent_callers || !self.handshakes.is_empty() {
            self.sweep_timer
                .set(Expiration::OneShot(SWEEP_INTERVAL.into()), TimerSetTimeFlags::empty())
                .ok()?;
        } else {
            self.sweep_timer.unset().ok()?;
        }
        Some(self.waiter.0.as_fd())
    }
}
