//! A peer that writes the protocol by hand, and so can break it.

use std::{
    fs::File,
    io::IoSlice,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
};

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        socket::{self, AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr},
    },
};
use wd_core::link::{Link, Uri};

use crate::support::{accept, listen, sleep};

pub const HELLO: u64 = 1;
pub const WRONG_VERSION: u64 = 2;
pub const WAKE: u64 = 4;
pub const OFFER: u64 = 5;
pub const WITHDRAW: u64 = 6;

/// Offsets in the shared file.
pub const REGION_UPDATES: u64 = 8;
pub const CONSUMED: u64 = 256;
pub const RING: u64 = 4096;
pub const RINGS_LEN: u64 = 2 * (RING + (128 << 10));

pub fn unsealed(len: u64) -> File {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create(c"lie", flags).unwrap());
    file.set_len(len).unwrap();
    file
}

pub fn sealed(len: u64) -> File {
    let file = unsealed(len);
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK)).unwrap();
    file
}

pub struct Liar {
    socket: OwnedFd,
    pub rings: File,
}

impl Liar {
    /// Connects, and says nothing.
    pub fn call(uri: &Uri) -> Self {
        let (family, flags) = (AddressFamily::Unix, SockFlag::SOCK_CLOEXEC);
        let socket = socket::socket(family, SockType::SeqPacket, flags, None).unwrap();
        let address = UnixAddr::new_abstract(format!("wd-shm/{}", uri.address()).as_bytes());
        socket::connect(socket.as_raw_fd(), &address.unwrap()).unwrap();
        Self { socket, rings: sealed(RINGS_LEN) }
    }

    /// A liar that has been honest so far, and its peer.
    pub fn linked() -> (Self, Box<dyn Link>) {
        let mut acceptor = listen();
        let liar = Self::call(&acceptor.uri());
        liar.say(HELLO, 1, &[&liar.rings]);
        (liar, accept(&mut *acceptor))
    }

    pub fn say(&self, kind: u64, value: u64, files: &[&File]) {
        self.send(&[kind.to_le_bytes(), value.to_le_bytes()].concat(), files);
    }

    pub fn send(&self, bytes: &[u8], files: &[&File]) {
        let fds: Vec<_> = files.iter().map(|file| file.as_raw_fd()).collect();
        let (data, rights) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&fds)]);
        socket::sendmsg::<()>(self.socket.as_raw_fd(), &data, &rights, MsgFlags::empty(), None)
            .unwrap();
    }

    /// The next packet, which is empty if the peer has hung up.
    pub fn hear(&self) -> Vec<u8> {
        sleep(Some(self.socket.as_fd()));
        let mut bytes = [0; 64];
        let len = socket::recv(self.socket.as_raw_fd(), &mut bytes, MsgFlags::empty()).unwrap();
        bytes[..len].to_vec()
    }

    pub fn store(&self, offset: u64, word: u64) {
        self.rings.write_all_at(&word.to_ne_bytes(), offset).unwrap();
    }
}
