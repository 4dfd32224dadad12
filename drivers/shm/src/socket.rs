//! A Unix packet socket in the abstract namespace. Only `connect` waits.
#![allow(unsafe_code)]

use std::{
    io::IoSlice,
    mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::{
        socket::{
            self, AddressFamily, Backlog, ControlMessage, MsgFlags, Shutdown, SockFlag, SockType,
            UnixAddr, UnixCredentials, sockopt,
        },
        time::{TimeVal, TimeValLike},
    },
};
use wd_core::{Error, ErrorKind, Result, link::Uri};

use crate::{packet::Packet, system, unavailable, violation};

const MAX_NAME_LEN: usize = 100;

/// The socket address behind `uri`.
pub fn address(uri: &Uri) -> Result<UnixAddr> {
    let refuse = |why| Error::with_message(ErrorKind::InvalidSetting, format!("{uri} {why}"));
    if uri.scheme() != "shm" {
        return Err(refuse("is not like shm://NAME"));
    }
    let too_long = || refuse("has a name of more than 100 bytes");
    if uri.address().len() > MAX_NAME_LEN {
        return Err(too_long());
    }
    UnixAddr::new_abstract(format!("wd-shm/{}", uri.address()).as_bytes()).map_err(|_| too_long())
}

pub enum Received {
    Packet(Packet, Option<OwnedFd>),
    Nothing,
    End,
}

pub struct Socket(OwnedFd);

impl Socket {
    fn new(flags: SockFlag) -> nix::Result<Self> {
        let flags = flags | SockFlag::SOCK_CLOEXEC;
        socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags, None).map(Self)
    }

    pub fn listen(address: &UnixAddr) -> nix::Result<Self> {
        let this = Self::new(SockFlag::SOCK_NONBLOCK)?;
        socket::bind(this.0.as_raw_fd(), address)?;
        socket::listen(&this.0, Backlog::MAXCONN)?;
        Ok(this)
    }

    /// Waits only while the listener's backlog is full, and then fails with `EAGAIN`.
    pub fn connect(address: &UnixAddr, timeout: Duration) -> nix::Result<Self> {
        let (this, start) = (Self::new(SockFlag::empty())?, Instant::now());
        loop {
            // A timeout of zero would mean no timeout.
            let micros = timeout.saturating_sub(start.elapsed()).as_micros().clamp(1, 1 << 50);
            let left = TimeVal::microseconds(micros as i64);
            socket::setsockopt(&this.0, sockopt::SendTimeout, &left)?;
            match socket::connect(this.0.as_raw_fd(), address) {
                Err(Errno::EINTR) => {}
                result => return result.map(|()| this),
            }
        }
    }

    pub fn accept(&self) -> nix::Result<Self> {
        socket::accept4(&self.0, SockFlag::SOCK_CLOEXEC).map(Self)
    }

    pub fn peer(&self) -> nix::Result<UnixCredentials> {
        socket::getsockopt(&self.0, sockopt::PeerCredentials)
    }

    pub fn send(&self, packet: Packet, file: Option<BorrowedFd<'_>>) -> nix::Result<()> {
        let (bytes, flags) = (packet.encode(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
        let fd = self.0.as_raw_fd();
        let sent = match file {
            None => socket::send(fd, &bytes, flags),
            Some(file) => {
                let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
                socket::sendmsg::<()>(fd, &[IoSlice::new(&bytes)], &rights, flags, None)
            }
        };
        sent.map(drop)
    }

    // nix's `recvmsg` would leak the descriptors of a truncated message.
    pub fn receive(&self) -> Result<Received> {
        #[repr(C)]
        struct Rights {
            header: libc::cmsghdr,
            fd: RawFd,
        }
        let mut bytes = [0; Packet::LEN + 1];
        let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: zero is valid for these C structures.
        let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { mem::zeroed() };
        message.msg_iov = &raw mut data;
        message.msg_iovlen = 1;
        message.msg_control = (&raw mut rights).cast();
        // Room for exactly one descriptor. The kernel closes any others.
        message.msg_controllen = (mem::offset_of!(Rights, fd) + size_of::<RawFd>()) as _;
        let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
        let len = loop {
            // SAFETY: the message points at live buffers of the stated lengths.
            let len = unsafe { libc::recvmsg(self.0.as_raw_fd(), &raw mut message, flags) };
            match Errno::result(len) {
                Ok(len) => break len as usize,
                Err(Errno::EAGAIN) => return Ok(Received::Nothing),
                // A reset is reported once, ahead of the packets that came before it.
                Err(Errno::EINTR | Errno::ECONNRESET) => {}
                Err(errno) => return Err(system("cannot read the peer's socket", errno)),
            }
        };
        let kind = (rights.header.cmsg_level, rights.header.cmsg_type);
        let file = (kind == (libc::SOL_SOCKET, libc::SCM_RIGHTS))
            // SAFETY: the kernel has just opened it for us.
            .then(|| unsafe { OwnedFd::from_raw_fd(rights.fd) });
        if message.msg_flags & libc::MSG_CTRUNC != 0 {
            return Err(match file {
                Some(_) => violation("the peer passed several descriptors at once"),
                None => unavailable("cannot take the peer's descriptor: too many open files"),
            });
        }
        match Packet::decode(&bytes[..len]) {
            Some(packet) => Ok(Received::Packet(packet, file)),
            None if len == 0 => Ok(Received::End),
            None => Err(violation("the peer sent a malformed packet")),
        }
    }

    /// Hangs up, even if a forked child still holds the descriptor.
    pub fn shut_down(&self) {
        let _ = socket::shutdown(self.0.as_raw_fd(), Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
