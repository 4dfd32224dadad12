//! A listening name, and the callers that have yet to say hello.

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
    shared::Shared,
    socket::{self, Received, Socket},
    system, unavailable, violation,
};

/// The most silent callers that are kept. One more pushes out the oldest.
const MAX_SILENT: usize = 64;

struct Caller {
    socket: Socket,
    name: String,
}

pub struct ShmAcceptor {
    uri: Uri,
    audience: Audience,
    listener: Socket,
    silent: VecDeque<Caller>,
    /// Watches the listener and the silent callers.
    epoll: Epoll,
    /// Given up to turn a caller away when descriptors run out, or it would wake us for ever.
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
        Ok(Self { uri: uri.clone(), audience, listener, silent: VecDeque::new(), epoll, spare })
    }

    fn admit(&self, socket: Socket) -> Option<Caller> {
        let peer = socket.peer().ok()?;
        let name = format!("process {} of user {}", peer.pid(), peer.uid());
        let user = geteuid().as_raw();
        if self.audience != Audience::Anyone && peer.uid() != user {
            log::warn!("{} refused {name}: it admits only user {user}", self.uri);
            let _ = socket.send(Packet::WrongUser { user: user.into() }, None);
            return None;
        }
        Some(Caller { socket, name })
    }

    /// Makes a link of a caller that has spoken, drops a bad one, and keeps a silent one.
    fn greet(&mut self, caller: Caller) -> Option<Box<dyn Link>> {
        let outcome = match read_hello(&caller.socket) {
            Ok(Some(shared)) => {
                return Some(Box::new(ShmLink::new(caller.socket, shared, caller.name)));
            }
            Ok(None) => watch(&self.epoll, &caller.socket)
                .map_err(|errno| system("cannot wait for its hello", errno)),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => self.silent.push_back(caller),
            Err(error) => log::warn!("{} refused {}: {}", self.uri, caller.name, error.cause()),
        }
        if self.silent.len() > MAX_SILENT
            && let Some(oldest) = self.take_silent(0)
        {
            log::warn!("{} refused {}: it said nothing", self.uri, oldest.name);
        }
        None
    }

    fn take_silent(&mut self, index: usize) -> Option<Caller> {
        let caller = self.silent.remove(index)?;
        let _ = self.epoll.delete(&caller.socket);
        Some(caller)
    }

    /// The next silent caller that has spoken or hung up.
    fn take_speaker(&mut self) -> Option<Caller> {
        if self.silent.is_empty() {
            return None;
        }
        // One of two may be the listener.
        let mut events = [EpollEvent::empty(); 2];
        let count = self.epoll.wait(&mut events, 0u8).ok()?;
        let is_ready = |caller: &Caller| {
            events[..count].iter().any(|event| event.data() == token(&caller.socket))
        };
        self.take_silent(self.silent.iter().position(is_ready)?)
    }

    fn turn_one_away(&mut self, errno: Errno) -> bool {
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
        for _ in 0..MAX_SILENT {
            let caller = match self.take_speaker() {
                Some(caller) => Some(caller),
                None => match self.listener.accept() {
                    Ok(socket) => self.admit(socket),
                    Err(Errno::EAGAIN) => break,
                    Err(Errno::EINTR | Errno::ECONNABORTED) => None,
                    Err(errno @ (Errno::EMFILE | Errno::ENFILE)) => {
                        if !self.turn_one_away(errno) {
                            break;
                        }
                        None
                    }
                    Err(errno) => {
                        return Err(system(format!("cannot accept at {}", self.uri), errno));
                    }
                },
            };
            if let Some(link) = caller.and_then(|caller| self.greet(caller)) {
                return Ok(Some(link));
            }
        }
        Ok(None)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.0.as_fd())
    }
}

fn read_hello(socket: &Socket) -> Result<Option<Shared>> {
    match socket.receive()? {
        Received::Nothing => Ok(None),
        Received::End => Err(unavailable("it hung up")),
        Received::Packet(Packet::Hello { version: VERSION }, Some(file)) => {
            Shared::open(&file).map(Some)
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
