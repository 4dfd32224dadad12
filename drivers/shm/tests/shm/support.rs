//! What the tests share.
#![allow(unsafe_code)]

use std::{
    os::fd::BorrowedFd,
    process,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use wd_core::{
    Error, Result,
    link::{Acceptor, Access, Audience, Event, Fetch, Link, Memory, Place, Transport, Uri},
};
use wd_driver_shm::Shm;

pub const TIMEOUT: Duration = Duration::from_secs(20);

pub fn fresh_uri() -> Uri {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("shm://test-{}-{count}", process::id()).parse().unwrap()
}

pub fn listen() -> Box<dyn Acceptor> {
    Shm::new().listen(&fresh_uri(), Audience::Local).unwrap()
}

pub fn connect(uri: &Uri) -> Box<dyn Link> {
    Shm::new().connect(uri, TIMEOUT).unwrap()
}

pub fn accept(acceptor: &mut dyn Acceptor) -> Box<dyn Link> {
    loop {
        if let Some(link) = acceptor.accept().unwrap() {
            return link;
        }
        sleep(acceptor.arm());
    }
}

pub fn pair() -> (Box<dyn Link>, Box<dyn Link>) {
    let mut acceptor = listen();
    (connect(&acceptor.uri()), accept(&mut *acceptor))
}

pub fn is_readable(fd: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], 0u16) == Ok(1)
}

/// Sleeps on what `arm` gave, and fails if nothing ends the sleep.
pub fn sleep(armed: Option<BorrowedFd<'_>>) {
    if let Some(fd) = armed {
        let ready = poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], TIMEOUT.as_millis() as u16);
        assert_eq!(ready, Ok(1), "a wake-up was lost");
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    pub messages: Vec<Vec<u8>>,
    pub fetched: Vec<u64>,
}

impl Seen {
    pub fn poll(&mut self, link: &mut dyn Link) -> Result<bool> {
        link.poll(&mut |event| match event {
            Event::Message(message) => self.messages.push(message.to_vec()),
            Event::Fetched(tag) => self.fetched.push(tag),
            other => panic!("unknown event {other:?}"),
        })
    }
}

/// Polls and sleeps until `count` events have come.
pub fn wait_for(link: &mut dyn Link, count: usize) -> Seen {
    let mut seen = Seen::default();
    while seen.messages.len() + seen.fetched.len() < count {
        if !seen.poll(link).unwrap() {
            sleep(link.arm());
        }
    }
    seen
}

/// Polls, without ever arming, until the link breaks.
pub fn until_broken(link: &mut dyn Link) -> (Seen, Error) {
    let (mut seen, start) = (Seen::default(), Instant::now());
    loop {
        if let Err(error) = seen.poll(link) {
            return (seen, error);
        }
        assert!(start.elapsed() < TIMEOUT, "the link did not break");
    }
}

#[track_caller]
pub fn assert_says(error: &Error, words: &str) {
    assert!(error.cause().contains(words), "{error:?} does not say {words:?}");
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn offer(link: &mut dyn Link, bytes: &[u8]) -> Place {
    let memory = Arc::new(Memory::new(bytes.len()).unwrap());
    // SAFETY: nobody else has the memory yet.
    unsafe { memory.bytes().as_mut() }.copy_from_slice(bytes);
    link.register(&memory, Access::Offered).unwrap().unwrap()
}

/// A fetch's destination. It is never freed, so it outlives any link.
pub struct FetchBuffer(*mut [u8]);

impl FetchBuffer {
    pub fn new(len: usize) -> Self {
        Self(Vec::leak(vec![0; len]))
    }

    pub fn fetch(&self, link: &mut dyn Link, tag: u64, from: Place) -> Result<bool> {
        let mut fetch = Fetch::new(tag, from, self.0);
        fetch.is_cold = tag % 2 == 1;
        // SAFETY: the bytes live for ever, and only this thread's polls write them.
        unsafe { link.fetch(fetch) }
    }

    pub fn bytes(&self) -> Vec<u8> {
        // SAFETY: no poll runs during this call.
        unsafe { &*self.0 }.to_vec()
    }
}
