//! Links between processes of one machine, at `shm://NAME`.
//!
//! Messages pass through rings in shared memory, and a fetch is one copy out of the peer's region.
//! A Unix socket serves only to pass descriptors, to wake a sleeping peer and to detect that the
//! peer has died.
//!
//! Most programs use [`Shm`] through `wd-copy` or `wd-rpc`, which have it built in.
//!
//! ```
//! use std::time::Duration;
//! use wd_core::link::{Audience, Event, Transport};
//! use wd_driver_shm::Shm;
//!
//! let uri = format!("shm://example-{}", std::process::id()).parse()?;
//! let mut acceptor = Shm::new().listen(&uri, Audience::Local)?;
//! let mut client = Shm::new().connect(&uri, Duration::from_secs(1))?;
//! assert!(client.send(b"hello")?);
//! client.flush()?;
//!
//! let mut server = acceptor.accept()?.expect("the client has called");
//! assert!(server.poll(&mut |event| assert!(matches!(event, Event::Message(b"hello"))))?);
//! # Ok::<(), wd_core::Error>(())
//! ```

mod acceptor;
mod fetches;
mod link;
mod offers;
mod packet;
mod ring;
mod sealed;
mod shared;
mod socket;

use std::{os::fd::AsFd, time::Duration};

use nix::{errno::Errno, unistd::geteuid};
use wd_core::{
    Error, ErrorKind, Result,
    link::{Acceptor, Audience, Link, Transport, Uri},
};

use crate::{
    acceptor::ShmAcceptor,
    link::ShmLink,
    packet::{Packet, VERSION},
    shared::SharedRings,
    socket::Socket,
};

/// The transport for `shm://NAME`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shm {
    connects_to_other_users: bool,
}

impl Shm {
    /// A transport that connects only to listeners of this user.
    pub const fn new() -> Self {
        Self { connects_to_other_users: false }
    }

    /// Whether to connect to another user's listener. Any user can take any free name, so allow it
    /// only if the listener must then prove a key.
    #[must_use]
    pub const fn connect_to_other_users(mut self, is_allowed: bool) -> Self {
        self.connects_to_other_users = is_allowed;
        self
    }
}

impl Transport for Shm {
    fn serves(&self, scheme: &str) -> bool {
        scheme == "shm"
    }

    fn listen(&self, uri: &Uri, audience: Audience) -> Result<Box<dyn Acceptor>> {
        Ok(Box::new(ShmAcceptor::new(uri, audience)?))
    }

    fn connect(&self, uri: &Uri, timeout: Duration) -> Result<Box<dyn Link>> {
        let failed = |errno| match errno {
            Errno::ECONNREFUSED => Error::from_io(
                ErrorKind::Unavailable,
                format!("nobody listens at {uri}"),
                errno.into(),
            ),
            Errno::EAGAIN => Error::with_message(
                ErrorKind::TimedOut,
                format!("the listener at {uri} has too many callers waiting"),
            ),
            errno => system(format!("cannot connect to {uri}"), errno),
        };
        let socket = Socket::connect(&socket::address(uri)?, timeout).map_err(failed)?;
        let listener = socket.peer().map_err(failed)?;
        if listener.uid() != geteuid().as_raw() && !self.connects_to_other_users {
            return Err(unavailable(format!("{uri} belongs to another user ({})", listener.uid())));
        }
        // The connecting side creates the rings, so that `connect` can return before the listener
        // accepts.
        let (shared, file) = SharedRings::create()?;
        match socket.send(Packet::Hello { version: VERSION }, Some(file.as_fd())) {
            // The first poll finds out why the listener has hung up.
            Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => {}
            Err(errno) => return Err(failed(errno)),
        }
        Ok(Box::new(ShmLink::new(socket, shared, format!("{uri} (process {})", listener.pid()))))
    }
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::with_message(ErrorKind::Unavailable, message)
}

fn system(action: impl std::fmt::Display, error: impl Into<std::io::Error>) -> Error {
    Error::from_io(ErrorKind::Io, action, error.into())
}

/// The peer has broken the protocol.
const fn violation(cause: &'static str) -> Error {
    Error::new(ErrorKind::Corrupt, cause)
}
