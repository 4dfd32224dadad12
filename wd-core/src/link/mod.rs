//! Links to other processes: small messages, and fetches from memory that the peer has offered.
//!
//! Bulk data moves only by the receiver's [`Link::fetch`]. So no peer ever writes this process's
//! memory, and a receiver alone decides how much arrives.
#![allow(unsafe_code)]

mod memory;
mod uri;

use std::{any::Any, os::fd::BorrowedFd, sync::Arc, time::Duration};

pub use memory::Memory;
pub use uri::Uri;

use crate::Result;

/// The longest message.
pub const MAX_MESSAGE: usize = 16 << 10;

/// A way to reach other processes.
pub trait Transport: Send + Sync + 'static {
    /// Whether it serves URIs of this lower-case scheme.
    fn serves(&self, scheme: &str) -> bool;

    /// Starts listening. An address that others than `audience` could reach is refused before it
    /// is bound.
    fn listen(&self, uri: &Uri, audience: Audience) -> Result<Box<dyn Acceptor>>;

    /// Connects, or fails within `timeout`. If nobody listens, that is
    /// [`Unavailable`](crate::ErrorKind::Unavailable), and at once. Give it `ConnectionRefused` as its
    /// [`io_error`](crate::Error::io_error), by which callers know that they may try again.
    fn connect(&self, uri: &Uri, timeout: Duration) -> Result<Box<dyn Link>>;
}

/// Who may be able to connect to a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audience {
    /// This machine; and only this user, where the transport can tell.
    Local,
    /// Anyone who can reach it. The layer above checks a key.
    Anyone,
}

/// A listening address. No method blocks.
pub trait Acceptor: Send {
    /// Its address, with the real port if any was asked for.
    fn uri(&self) -> Uri;

    /// The next new link, if there is one. A failed connection attempt by one client is not an
    /// error.
    fn accept(&mut self) -> Result<Option<Box<dyn Link>>>;

    /// As [`Link::arm`], for `accept`.
    fn arm(&mut self) -> Option<BorrowedFd<'_>>;
}

/// A reliable, ordered connection to one peer. No method blocks, and it works only inside its
/// methods, so call [`poll`](Self::poll) while the peer may be fetching.
///
/// Any `Err` means that the link is broken, and names the cause. Nothing that the peer sends or
/// shares is trusted.
///
/// # Safety
/// It must write no memory of its caller's but a fetch's destination, and that only until it has
/// reported the fetch or `quiesce` has returned `true`. A [`View`] must have the length that was asked
/// for, and stay readable for as long as its owner lives.
pub unsafe trait Link: Send {
    /// A description of the peer, for error and log messages.
    fn peer(&self) -> String;

    /// Marks the peer as unauthenticated or authenticated. While it is unauthenticated, a link may
    /// treat an offer of memory as a protocol violation, so that such a peer can use few resources.
    fn set_on_probation(&mut self, _is_on_probation: bool) {}

    /// Whether the kernel guarantees that the peer is a process of this user, directly connected.
    /// Only then is encryption off by default, and only then is the peer offered whole regions.
    fn is_same_user(&self) -> bool {
        false
    }

    /// Queues a copy of `message`, of 1 to [`MAX_MESSAGE`] bytes. It returns `false` if the link's
    /// bounded queue is full.
    fn send(&mut self, message: &[u8]) -> Result<bool>;

    /// Starts all that is queued, in as few system calls as it can. What does not fit yet is started
    /// by later polls.
    fn flush(&mut self) -> Result<()>;

    /// Does a bounded amount of work, and returns whether there was any. Messages that arrived before
    /// the peer went away are delivered before the error.
    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool>;

    /// Prepares to sleep, after a poll that found no work. The descriptor turns readable when there
    /// is work, when the peer has gone, and when a refused `send` or `fetch` may succeed. With
    /// `None`, poll again instead.
    fn arm(&mut self) -> Option<BorrowedFd<'_>>;

    /// Registers `memory`. With [`Access::Offered`], the peer can read all of it from the moment that
    /// it receives a message sent after this. `None` means that the link has no room for more.
    fn register(&mut self, memory: &Arc<Memory>, access: Access) -> Result<Option<Place>>;

    /// Lets the peer read exactly `bytes`, which are not empty, until [`deregister`](Self::deregister).
    /// `None` means that the link has no room for them, or that it can offer only whole memories.
    ///
    /// # Safety
    /// The bytes stay valid for as long as `owner` lives. They lie in a mapping of their own, since
    /// their pages may be kept from a forked child.
    unsafe fn offer(&mut self, _bytes: *const [u8], _owner: Owner) -> Result<Option<Place>> {
        Ok(None)
    }

    /// Ends a registration that no fetch uses. The link keeps the memory until it is safe to free.
    fn deregister(&mut self, place: Place) -> Result<()>;

    /// Starts copying from the peer's offered memory. It returns `false` if too many fetches are under
    /// way. A fetch that fails breaks the link.
    ///
    /// # Safety
    /// The destination must stay valid and untouched until the fetch is reported, or `quiesce`
    /// returns `true`.
    unsafe fn fetch(&mut self, fetch: Fetch) -> Result<bool>;

    /// Shows `len` bytes of the peer's offered memory, if this process has them mapped. The caller then
    /// copies them itself, on any engine. With `None` it [fetches](Self::fetch) them.
    fn view(&mut self, _from: Place, _len: usize) -> Result<Option<View>> {
        Ok(None)
    }

    /// Whether all that has been read from views so far was read while the peer still offered it. If not,
    /// a poll will report that the link is broken.
    fn confirm_views(&mut self) -> bool {
        true
    }

    /// Breaks the link for good. It returns `true` only with proof that no destination will be
    /// written again, and that no fetch of the peer's will succeed with bytes written later.
    /// Dropping a link does this too.
    fn quiesce(&mut self) -> bool;
}

/// What keeps [offered](Link::offer) bytes alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// The result of [`Link::view`].
#[derive(Debug)]
#[non_exhaustive]
pub struct View {
    /// The peer may change them at any time.
    pub bytes: *const [u8],
    /// Keeps them mapped, even after the link has ended.
    pub owner: Owner,
}

impl View {
    /// `bytes`, which `owner` keeps mapped.
    pub fn new(bytes: *const [u8], owner: Owner) -> Self {
        Self { bytes, owner }
    }
}

/// What a poll finds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A message, in memory that the peer cannot reach.
    Message(&'a [u8]),
    /// The fetch with this tag is complete.
    Fetched(u64),
}

/// What memory is registered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// The peer's fetches.
    Offered,
    /// Our own fetches' destinations. The peer gets no access.
    Landing,
}

/// A byte of registered memory, in the link's own terms. Later bytes have later addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Names the registration.
    pub key: u64,
    /// An address or an offset, as the link likes.
    pub address: u64,
}

/// The arguments of [`Link::fetch`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fetch {
    /// Comes back in [`Event::Fetched`].
    pub tag: u64,
    /// Where the peer says that the bytes are.
    pub from: Place,
    /// Where they go: from 1 byte to 64 MiB.
    pub to: *mut [u8],
    /// The key of the [`Access::Landing`] registration that holds `to`, if one does.
    pub landing: Option<u64>,
    /// Whether the bytes will not be read soon, and had better stay out of the caches.
    pub is_cold: bool,
}

// SAFETY: a fetch is only addresses. Following them is `unsafe`.
unsafe impl Send for Fetch {}

impl Fetch {
    /// A fetch into memory that is not registered.
    pub fn new(tag: u64, from: Place, to: *mut [u8]) -> Self {
        Self { tag, from, to, landing: None, is_cold: false }
    }
}
