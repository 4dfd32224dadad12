//! Nothing that a peer without the key sends gets it a connection, at either end, or causes a
//! panic.
#![no_main]
#![allow(unsafe_code)]

use std::{collections::VecDeque, os::fd::BorrowedFd, sync::Arc, time::Duration};

use libfuzzer_sys::fuzz_target;
use wd_copy::{
    Error, ErrorKind, Key, Network, Result,
    link::{Acceptor, Access, Audience, Event, Fetch, Link, Memory, Place, Transport, Uri},
};

const HUNG_UP: Error = Error::new(ErrorKind::Unavailable, "it hung up");

/// A peer that sends these messages, one for each poll, and then disconnects.
#[derive(Clone)]
struct ScriptedPeer(VecDeque<Vec<u8>>);

struct SingleAcceptor(Option<ScriptedPeer>);

impl Transport for ScriptedPeer {
    fn serves(&self, _: &str) -> bool {
        true
    }

    fn listen(&self, _: &Uri, _: Audience) -> Result<Box<dyn Acceptor>> {
        Ok(Box::new(SingleAcceptor(Some(self.clone()))))
    }

    fn connect(&self, _: &Uri, _: Duration) -> Result<Box<dyn Link>> {
        Ok(Box::new(self.clone()))
    }
}

impl Acceptor for SingleAcceptor {
    fn uri(&self) -> Uri {
        "script://peer".parse().unwrap()
    }

    fn accept(&mut self) -> Result<Option<Box<dyn Link>>> {
        Ok(self.0.take().map(|script| Box::new(script) as _))
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }
}

// SAFETY: it writes no memory.
unsafe impl Link for ScriptedPeer {
    fn peer(&self) -> String {
        "a script".into()
    }

    fn send(&mut self, _: &[u8]) -> Result<bool> {
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, receive: &mut dyn FnMut(Event<'_>)) -> Result<bool> {
        receive(Event::Message(&self.0.pop_front().ok_or(HUNG_UP)?));
        Ok(true)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn register(&mut self, _: &Arc<Memory>, _: Access) -> Result<Option<Place>> {
        unreachable!("a stranger was offered memory")
    }

    fn deregister(&mut self, _: Place) -> Result<()> {
        unreachable!("nothing is registered")
    }

    unsafe fn fetch(&mut self, _: Fetch) -> Result<bool> {
        unreachable!("a stranger's memory was fetched")
    }

    fn quiesce(&mut self) -> bool {
        true
    }
}

fuzz_target!(|case: (bool, Vec<Vec<u8>>)| {
    let (has_magic, mut messages) = case;
    if let Some(first) = messages.first_mut().filter(|_| has_magic) {
        first.splice(..0, *b"wdln\x02");
    }
    let turns = messages.len() + 2;
    let [key, control] = [1, 2].map(|byte| Key::new(&[byte; 16]).unwrap());
    let network =
        Network::builder().transport(ScriptedPeer(messages.into())).key(key).control_key(control);
    let network = network.build().unwrap();
    assert!(network.open("script://peer", &[]).is_err());
    let mut listener = network.listen("script://peer").unwrap();
    (0..turns).for_each(|_| assert!(listener.accept_connection(Duration::ZERO).unwrap().is_none()));
});
