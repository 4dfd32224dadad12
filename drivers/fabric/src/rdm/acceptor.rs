//! Listens for side sockets, and gives an endpoint to each caller that has said a proper hello.

use std::{
    collections::VecDeque,
    io::{self, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::fd::{AsFd, BorrowedFd},
    time::Instant,
};

use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags},
};
use wd_core::{
    Error, ErrorKind, Result,
    link::{Acceptor, Link, Uri},
};

use super::{
    hello::{self, Hello, HelloReader},
    setup::{self, Provider, host_of},
};
use crate::{
    Fabric,
    acceptor::{HANDSHAKE_TIMEOUT, MOST_CALLERS, SWEEP_INTERVAL},
    descriptors::{self, Reserve},
    link::cannot_wait,
    ofi::Refusal,
};

const SOCKETS_PER_POLL: usize = 16;

pub(crate) struct Listener {
    fabric: Fabric,
    uri: Uri,
    socket: TcpListener,
    /// The oldest first.
    callers: VecDeque<Caller>,
    /// For the address that the last caller came to.
    provider: Option<Provider>,
    waiter: Epoll,
    timer: TimerFd,
    reserve: Reserve,
    /// The last `accept` failed, so the socket stays readable, and only the timer may wake us.
    is_stuck: bool,
}

struct Caller {
    socket: TcpStream,
    address: SocketAddr,
    hello: HelloReader,
    since: Instant,
}

impl Listener {
    pub(crate) fn open(fabric: &Fabric, uri: &Uri, address: SocketAddr) -> Result<Self> {
        let fail = |error| {
            Error::from_io(ErrorKind::Unavailable, format!("cannot listen on {uri}"), error)
        };
        let socket = TcpListener::bind(address).map_err(fail)?;
        socket.set_nonblocking(true).map_err(fail)?;
        let waiter = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(cannot_wait)?;
        let timer =
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC).map_err(cannot_wait)?;
        for source in [socket.as_fd(), timer.as_fd()] {
            waiter.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0)).map_err(cannot_wait)?;
        }
        Ok(Self {
            fabric: fabric.clone(),
            uri: format!("{}://{}", uri.scheme(), socket.local_addr().map_err(fail)?).parse()?,
            socket,
            callers: VecDeque::new(),
            provider: None,
            waiter,
            timer,
            reserve: Reserve::default(),
            is_stuck: false,
        })
    }

    fn name(&self, caller: &Caller) -> String {
        format!("{}://{}", self.uri.scheme(), caller.address)
    }

    fn refuse(&self, caller: &Caller, refusal: Refusal, cause: &str) {
        log::warn!("refused {}: {cause}", self.name(caller));
        // If this fails, the caller only misses the cause.
        let _ = (&caller.socket).write(&hello::refusal(refusal));
    }

    fn take_callers(&mut self) {
        self.reserve.release();
        for _ in 0..SOCKETS_PER_POLL {
            let accepted = self.socket.accept();
            self.is_stuck =
                accepted.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock);
            let Ok((socket, address)) = accepted else { break };
            let caller =
                Caller { socket, address, hello: HelloReader::default(), since: Instant::now() };
            let event = EpollEvent::new(EpollFlags::EPOLLIN, 0);
            if caller.socket.set_nonblocking(true).is_err()
                || !descriptors::has_room_for_a_link(self.waiter.0.as_fd())
                || self.waiter.add(&caller.socket, event).is_err()
            {
                self.refuse(&caller, Refusal::NoDescriptors, Refusal::NoDescriptors.cause());
                continue;
            }
            self.callers.push_back(caller);
            // The oldest goes, so that silent callers cannot keep others out.
            if self.callers.len() > MOST_CALLERS {
                let oldest = self.remove(0);
                self.refuse(&oldest, Refusal::TooManyCallers, Refusal::TooManyCallers.cause());
            }
        }
        self.reserve.refill(self.waiter.0.as_fd());
    }

    fn remove(&mut self, index: usize) -> Caller {
        let caller = self.callers.remove(index).expect("the caller exists");
        let _ = self.waiter.delete(&caller.socket);
        caller
    }

    /// The first caller whose hello is complete. Those before it that have failed are dropped.
    fn next_hello(&mut self) -> Option<(Caller, Hello)> {
        let mut index = 0;
        while let Some(caller) = self.callers.get_mut(index) {
            let read = caller.hello.read(&caller.socket);
            let is_silent = read.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
            if is_silent && caller.since.elapsed() < HANDSHAKE_TIMEOUT {
                index += 1;
                continue;
            }
            let (caller, refusal) = (self.remove(index), Refusal::OtherProtocol);
            match read {
                Ok(Ok(hello)) => return Some((caller, hello)),
                Ok(Err(_)) => self.refuse(&caller, refusal, refusal.cause()),
                Err(_) if is_silent => {
                    log::warn!("refused {}: it said nothing", self.name(&caller))
                }
                Err(error) => log::warn!("refused {}: {error}", self.name(&caller)),
            }
        }
        None
    }

    fn answer(
        &mut self,
        caller: &Caller,
        theirs: &Hello,
    ) -> Result<Box<dyn Link>, (Refusal, String)> {
        let failed = |error: Error| (Refusal::NoEndpoint, error.to_string());
        let broken = |error: io::Error| (Refusal::NoEndpoint, error.to_string());
        let (peer, here) =
            (self.name(caller), host_of(caller.socket.local_addr().map_err(broken)?));
        let provider = match self.provider.take().filter(|provider| provider.address == here) {
            Some(provider) => provider,
            None => Provider::open(&self.fabric, &self.uri, here).map_err(failed)?,
        };
        let provider = self.provider.insert(provider);
        provider.check(theirs, caller.address).map_err(|it| (it, it.cause().into()))?;
        let (endpoint, ours) = provider.endpoint().map_err(failed)?;
        let socket = caller.socket.try_clone().map_err(broken)?;
        let link = setup::link(endpoint, socket, (&ours, theirs), peer).map_err(failed)?;
        // A new socket has room for it.
        (&caller.socket).write_all(&ours.to_bytes()).map_err(broken)?;
        Ok(Box::new(link))
    }
}

impl Acceptor for Listener {
    fn uri(&self) -> Uri {
        self.uri.clone()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Link>>> {
        self.take_callers();
        let Some((caller, hello)) = self.next_hello() else { return Ok(None) };
        let answered = self.answer(&caller, &hello);
        Ok(answered.map_err(|(refusal, cause)| self.refuse(&caller, refusal, &cause)).ok())
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        let interest = if self.is_stuck { EpollFlags::empty() } else { EpollFlags::EPOLLIN };
        self.waiter.modify(&self.socket, &mut EpollEvent::new(interest, 0)).ok()?;
        if self.is_stuck || !self.callers.is_empty() {
            let sweep = Expiration::OneShot(SWEEP_INTERVAL.into());
            self.timer.set(sweep, TimerSetTimeFlags::empty()).ok()?;
        } else {
            self.timer.unset().ok()?;
        }
        Some(self.waiter.0.as_fd())
    }
}
