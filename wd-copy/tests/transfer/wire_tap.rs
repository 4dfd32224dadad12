//! Shared memory that passes for a network: it vouches for no user, and a test can see and change
//! what crosses it.
#![allow(unsafe_code)]

use std::{
    os::fd::BorrowedFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use wd_copy::{
    Key, NetworkBuilder, Result,
    link::{Acceptor, Access, Audience, Event, Fetch, Link, Memory, Place, Transport, Uri},
};
use wd_driver_shm::Shm;

/// Given the messages that this end has sent, the last of them just now, says what goes out.
pub type Edit = fn(&[Vec<u8>]) -> Vec<Vec<u8>>;

#[derive(Default)]
pub struct Traffic {
    pub sent: Vec<Vec<u8>>,
    pub offered: Vec<Arc<Memory>>,
    pub edit: Option<Edit>,
    pub flips_fetched_bits: bool,
}

#[derive(Clone, Default)]
pub struct Tap(pub Arc<Mutex<Traffic>>);

struct Tapped<T> {
    inner: T,
    tap: Tap,
    fetches: Vec<Fetch>,
}

impl Tap {
    pub fn on(&self, network: NetworkBuilder) -> NetworkBuilder {
        network.transport(self.clone()).key(Key::new(&[1; 16]).unwrap())
    }

    /// Whether a peer could have seen `secret`, in a message or in any memory that it was offered.
    pub fn shows(&self, secret: &[u8]) -> bool {
        let traffic = self.0.lock().unwrap();
        // SAFETY: tests ask when no transfer is under way.
        let offered = traffic.offered.iter().map(|memory| unsafe { memory.bytes().as_ref() });
        let mut all = traffic.sent.iter().map(Vec::as_slice).chain(offered);
        all.any(|bytes| bytes.windows(secret.len()).any(|window| window == secret))
    }

    fn wrap<T>(&self, inner: T) -> Box<Tapped<T>> {
        Box::new(Tapped { inner, tap: self.clone(), fetches: Vec::new() })
    }
}

impl Transport for Tap {
    fn serves(&self, scheme: &str) -> bool {
        scheme == "shm"
    }

    fn listen(&self, uri: &Uri, audience: Audience) -> Result<Box<dyn Acceptor>> {
        Ok(self.wrap(Shm::new().listen(uri, audience)?))
    }

    fn connect(&self, uri: &Uri, timeout: Duration) -> Result<Box<dyn Link>> {
        Ok(self.wrap(Shm::new().connect(uri, timeout)?))
    }
}

impl Acceptor for Tapped<Box<dyn Acceptor>> {
    fn uri(&self) -> Uri {
        self.inner.uri()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Link>>> {
        Ok(self.inner.accept()?.map(|link| self.tap.wrap(link) as _))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.inner.arm()
    }
}

// SAFETY: it writes only a fetch's destination, before it reports that fetch.
unsafe impl Link for Tapped<Box<dyn Link>> {
    fn peer(&self) -> String {
        self.inner.peer()
    }

    fn send(&mut self, message: &[u8]) -> Result<bool> {
        let mut traffic = self.tap.0.lock().unwrap();
        traffic.sent.push(message.into());
        let Some(edit) = traffic.edit else { return self.inner.send(message) };
        edit(&traffic.sent).iter().try_fold(true, |_, message| self.inner.send(message))
    }

    fn flush(&mut self) -> Result<()> {
        self.inner.flush()
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        self.inner.poll(&mut |event| {
            if let Event::Fetched(tag) = event
                && let Some(fetch) = self.fetches.extract_if(.., |fetch| fetch.tag == tag).next()
            {
                // SAFETY: it has at least one byte, and has not been reported yet.
                unsafe { *fetch.to.cast::<u8>() ^= 1 };
            }
            receive(event)
        })
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        self.inner.arm()
    }

    fn register(&mut self, memory: &Arc<Memory>, access: Access) -> Result<Option<Place>> {
        self.tap
            .0
            .lock()
            .unwrap()
            .offered
            .extend((access == Access::Offered).then(|| memory.clone()));
        self.inner.register(memory, access)
    }

    fn deregister(&mut self, place: Place) -> Result<()> {
        self.inner.deregister(place)
    }

    unsafe fn fetch(&mut self, fetch: Fetch) -> Result<bool> {
        self.fetches.extend(self.tap.0.lock().unwrap().flips_fetched_bits.then_some(fetch));
        // SAFETY: the caller's promise.
        unsafe { self.inner.fetch(fetch) }
    }

    fn quiesce(&mut self) -> bool {
        self.inner.quiesce()
    }
}
