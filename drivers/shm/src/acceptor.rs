//! The listening socket, and the accepted connections whose `Hello` has not arrived yet.

use std::{
    collections::VecDeque,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use nix::{
    errno::Errno,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    unistd::geteuid,
};
use wd_core::{
    Result,
    link::{Acceptor, Audience, Link, Uri},
};

use crate::{
    link::ShmLink,
    packet::{Packet, VERSION},
    shared::SharedRings,
    socket::{self, Received, Socket},
    system, unavailable, violation,
};

/// The most connections that may wait for their `Hello`. One more evicts the oldest.
const MAX_PENDING: usize = 64;

struct PendingConn {
    socket: Socket,
    name: String,
}

pub struct ShmAcceptor {
    uri: Uri,
    audience: Audience,
    listener: Socket,
    pending: VecDeque<PendingConn>,
    /// Watches the listening socket and the pending connections.
    epoll: Epoll,
    /// A spare descriptor. When descriptors run out it is closed, so that a connection can be
    /// accepted and dropped. Otherwise the listening socket would stay readable for ever.
    spare: Option<OwnedFd>,
}

impl ShmAcceptor {
    pub fn new(uri: &Uri, audience: Audience) -> Result<Self> {
        let failed = |errno| match errno {
            Errno::EADDRINUSE => unavailable(format!("{uri} is already in use")),
            errno => system(format!("cannot listen at {uri}"), errno),
        };
        let listener = Socket::listen(&socket::address(uri)?).map_err(failed)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(failed)?;
        watch(&epoll, &listener).map_err(failed)?;
        let spare = epoll.0.try_clone().ok();
        Ok(Self { uri: uri.clone(), audience, listener, pending: VecDeque::new(), epoll, spare })
    }

    fn admit(&self, socket: Socket) -> Option<PendingConn> {
        let peer = socket.peer().ok()?;
        let name = format!("process {} of user {}", peer.pid(), peer.uid());
        let user = geteuid().as_raw();
        if self.audience != Audience::Anyone && peer.uid() != user {
            log::warn!("{} refused {name}: it admits only user {user}", self.uri);
            let _ = socket.send(Packet::WrongUser { user: user.into() }, None);
            return None;
        }
        Some(PendingConn { socket, name })
    }

    /// Returns a link if the `Hello` has arrived. It drops a bad connection, and keeps one that has
    /// sent nothing yet.
    fn try_handshake(&mut self, caller: PendingConn) -> Option<Box<dyn Link>> {
        let outcome = match read_hello(&caller.socket) {
            Ok(Some(shared)) => {
                return Some(Box::new(ShmLink::new(caller.socket, shared, caller.name)));
            }
            Ok(None) => watch(&self.epoll, &caller.socket)
                .map_err(|errno| system("cannot wait for its hello", errno)),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => self.pending.push_back(caller),
            Err(error) => log::warn!("{} refused {}: {}", self.uri, caller.name, error.cause()),
        }
        if self.pending.len() > MAX_PENDING
            && let Some(oldest) = self.take_pending(0)
        {
            log::warn!("{} refused {}: it said nothing", self.uri, oldest.name);
        }
        None
    }

    fn take_pending(&mut self, index: usize) -> Option<PendingConn> {
        let caller = self.pending.remove(index)?;
        let _ = self.epoll.delete(&caller.socket);
        Some(caller)
    }

    /// Removes and returns a pending connection that has sent something or hung up.
    fn take_ready(&mut self) -> Option<PendingConn> {
        if self.pending.is_empty() {
            return None;
        }
        // Ask for two events, since one may be the listening socket's.
        let mut events = [EpollEvent::empty(); 2];
        let count = self.epoll.wait(&mut events, 0u8).ok()?;
        let is_ready = |caller: &PendingConn| {
            events[..count].iter().any(|event| event.data() == token(&caller.socket))
        };
        self.take_pending(self.pending.iter().position(is_ready)?)
    }

    fn accept_and_drop(&mut self, errno: Errno) -> bool {
        self.spare = None;
        let is_done = self.listener.accept().is_ok();
        self.spare = self.epoll.0.try_clone().ok();
        if is_done {
            log::warn!("{} refused a caller: {}", self.uri, errno.desc());
        }
        is_done
    }
}

impl Acceptor for ShmAcceptor {
    fn uri(&self) -> Uri {
        self.uri.clone()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Link>>> {
        // Bounded, so that a stream of bad callers cannot hold the thread.
        for _ in 0..MAX_PENDING {
            let caller = match self.take_ready() {
                Some(caller) => Some(caller),
                None => match self.listener.accept() {
                    Ok(socket) => self.admit(socket),
                    Err(Errno::EAGAIN) => break,
                    Err(Errno::EINTR | Errno::ECONNABORTED) => None,
                    Err(errno @ (Errno::EMFILE | Errno::ENFILE)) => {
                        if !self.accept_and_drop(errno) {
                            break;
                        }
                        None
                    }
                    Err(errno) => {
                        return Err(system(format!("cannot accept at {}", self.uri), errno));
                    }
                },
            };
            if let Some(link) = caller.and_then(|caller| self.try_handshake(caller)) {
                return Ok(Some(link));
            }
        }
        Ok(None)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.0.as_fd())
    }
}

fn read_hello(socket: &Socket) -> Result<Option<SharedRings>> {
    match socket.receive()? {
        Received::Nothing => Ok(None),
        Received::End => Err(unavailable("it hung up")),
        Received::Packet(Packet::Hello { version: VERSION }, Some(file)) => {
            SharedRings::open(&file).map(Some)
        }
        Received::Packet(Packet::Hello { version }, _) if version != VERSION => {
            let _ = socket.send(Packet::WrongVersion { version: VERSION }, None);
            Err(unavailable(format!("it speaks version {version}, not {VERSION}")))
        }
        Received::Packet(..) => Err(violation("it did not start with a hello and rings")),
    }
}

fn watch(epoll: &Epoll, socket: &Socket) -> nix::Result<()> {
    epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, token(socket)))
}

fn token(socket: &Socket) -> u64 {
    socket.as_fd().as_raw_fd() as u64
}
