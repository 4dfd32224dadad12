use std::{
    os::fd::BorrowedFd,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wd_core::{
    Error, Result,
    link::{Acceptor, Audience, Event, Fetch, Link, Memory, Place, Transport},
};
use wd_driver_fabric::Fabric;

pub const TIMEOUT: Duration = Duration::from_secs(20);
pub const LOOPBACK: &str = "tcp://127.0.0.1:0";
/// An interface of the guest that `.ci/full verbs` boots.
pub const VERBS: &str = "verbs://192.0.2.1:0";
/// The provider of `card.c`.
pub const CARD: &str = "card://127.0.0.1:0";

/// A link, and what it has reported.
pub struct End {
    pub link: Box<dyn Link>,
    pub messages: Vec<Vec<u8>>,
    pub fetched: Vec<u64>,
}

impl End {
    pub fn new(link: Box<dyn Link>) -> Self {
        Self { link, messages: Vec::new(), fetched: Vec::new() }
    }

    pub fn poll(&mut self) -> Result<bool> {
        self.link.poll(&mut |event| match event {
            Event::Message(message) => self.messages.push(message.into()),
            Event::Fetched(tag) => self.fetched.push(tag),
            _ => unreachable!(),
        })
    }

    /// Polls once, and sleeps if that found nothing.
    pub fn step(&mut self) -> Result<()> {
        if !self.poll()? {
            sleep_on(self.link.arm());
        }
        Ok(())
    }

    pub fn wait_for(&mut self, is_done: impl Fn(&Self) -> bool) {
        until(|| is_done(self) || self.step().map(|()| false).unwrap());
    }

    pub fn wait_for_error(&mut self) -> Error {
        until(|| self.step().is_err());
        self.poll().unwrap_err()
    }

    pub fn say(&mut self, message: &[u8]) {
        until(|| self.link.send(message).unwrap() || self.step().map(|()| false).unwrap());
        self.link.flush().unwrap();
    }

    /// `to` must be declared before the link, so that it is dropped after it.
    pub fn fetch(&mut self, tag: u64, from: Place, to: &mut [u8]) -> bool {
        // SAFETY: the tests leave `to` alone until the fetch is reported or the link is closed.
        unsafe { self.link.fetch(Fetch::new(tag, from, to)) }.unwrap()
    }
}

pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < TIMEOUT, "it never happened");
    }
}

pub fn turns_readable(descriptor: BorrowedFd<'_>, within: Duration) -> bool {
    let timeout = PollTimeout::try_from(within).unwrap();
    poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], timeout) != Ok(0)
}

pub fn sleep_on(descriptor: Option<BorrowedFd<'_>>) {
    assert!(descriptor.is_none_or(|it| turns_readable(it, TIMEOUT)), "a wake-up was lost");
}

pub fn listen(fabric: &Fabric, uri: &str) -> Box<dyn Acceptor> {
    let audience = if [VERBS, CARD].contains(&uri) { Audience::Anyone } else { Audience::Local };
    fabric.listen(&uri.parse().unwrap(), audience).unwrap()
}

pub fn accept(acceptor: &mut dyn Acceptor) -> End {
    let mut link = None;
    until(|| {
        link = acceptor.accept().unwrap();
        if link.is_none() {
            sleep_on(acceptor.arm());
        }
        link.is_some()
    });
    End::new(link.unwrap())
}

/// The accepting end, and the calling one.
pub fn join(fabric: &Fabric, acceptor: &mut dyn Acceptor) -> (End, End) {
    let uri = acceptor.uri();
    thread::scope(|scope| {
        let caller = scope.spawn(|| fabric.connect(&uri, TIMEOUT).unwrap());
        (accept(acceptor), End::new(caller.join().unwrap()))
    })
}

pub fn pair() -> (End, End) {
    join(&Fabric::new(), &mut *listen(&Fabric::new(), LOOPBACK))
}

/// Polls both ends until the second is as wanted.
pub fn drive(other: &mut End, end: &mut End, is_done: impl Fn(&End) -> bool) {
    until(|| {
        if !(other.poll().unwrap() | end.poll().unwrap()) {
            thread::yield_now();
        }
        is_done(end)
    });
}

/// Memory, and a copy of its bytes, which repeat at no power of two.
pub fn patterned(len: usize) -> (Arc<Memory>, Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(len as u64);
    let period: Vec<u8> = (0..4099).map(|_| random.u8(1..)).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    let memory = Memory::new(len).unwrap();
    // SAFETY: nothing else has it yet.
    unsafe { memory.bytes().as_mut() }.copy_from_slice(&bytes);
    (Arc::new(memory), bytes)
}
