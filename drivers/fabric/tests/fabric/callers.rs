use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use wd_core::link::{Acceptor, Transport};
use wd_driver_fabric::Fabric;

use crate::support::*;

fn call(acceptor: &dyn Acceptor, words: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(acceptor.uri().address()).unwrap();
    stream.write_all(words).unwrap();
    stream.set_nonblocking(true).unwrap();
    stream
}

fn is_dismissed(mut stream: &TcpStream) -> bool {
    match stream.read_to_end(&mut Vec::new()) {
        Ok(_) => true,
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    }
}

/// The header of the tcp provider's connection request, which announces `len` more bytes.
fn request(len: u8) -> Vec<u8> {
    let mut header = vec![0; 32];
    (header[0], header[3]) = (3, len);
    header
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_dismisses_silent_and_senseless_callers_and_serves_on() {
    let mut acceptor = listen(&Fabric::new(), LOOPBACK);
    let mut random = fastrand::Rng::with_seed(11);
    let mut speeches = vec![vec![], vec![3], b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".into()];
    speeches.extend([0, 3, 8].map(|len| [request(8), vec![1; len]].concat()));
    speeches.extend((1..20).map(|len| (0..len * 9).map(|_| random.u8(..)).collect()));
    let callers: Vec<_> = speeches.iter().map(|words| call(&*acceptor, words)).collect();
    speeches.iter().for_each(|words| drop(call(&*acceptor, words)));

    let (mut accepted, mut caller) = join(&Fabric::new(), &mut *acceptor);
    let mut rounds = 0;
    until(|| {
        assert!(acceptor.accept().unwrap().is_none());
        rounds += 1;
        let descriptor = acceptor.arm();
        let is_done = callers.iter().all(is_dismissed);
        if !is_done {
            sleep_on(descriptor);
        }
        is_done
    });
    assert!(rounds < 500, "it spun for {rounds} rounds");
    caller.say(b"still here");
    accepted.wait_for(|end| !end.messages.is_empty());
    assert!((0..10).any(|_| {
        acceptor.accept().unwrap().is_none()
            && acceptor.arm().is_some_and(|it| !turns_readable(it, Duration::from_millis(300)))
    }));
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_holds_only_so_many_silent_callers() {
    let mut acceptor = listen(&Fabric::new(), LOOPBACK);
    let mut callers = Vec::new();
    for _ in 0..260 {
        callers.push(call(&*acceptor, &[]));
        assert!(acceptor.accept().unwrap().is_none());
    }
    assert!(callers.iter().filter(|stream| !is_dismissed(stream)).count() <= 200);
    join(&Fabric::new(), &mut *acceptor);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_hears_a_caller_that_leaves_at_once() {
    let mut acceptor = listen(&Fabric::new(), LOOPBACK);
    let uri = acceptor.uri();
    for _ in 0..30 {
        thread::scope(|scope| {
            scope.spawn(|| End::new(Fabric::new().connect(&uri, TIMEOUT).unwrap()).say(b"bye"));
            let mut end = accept(&mut *acceptor);
            end.wait_for_error();
            assert_eq!(end.messages, [b"bye"]);
        });
    }
}
