//! The link contract over RDM endpoints: udp through ofi_rxd, tcp through ofi_rxm, and a model of a
//! card.

use std::{
    env,
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use wd_core::{
    ErrorKind,
    link::{Acceptor, Access, Audience, MAX_MESSAGE, Transport},
};
use wd_driver_fabric::Fabric;

use crate::{fetches, messages, support::*};

const RXD: &str = "udp://127.0.0.1:0";
const RXM: &str = "tcp;ofi_rxm+rdm://127.0.0.1:0";

fn pairs() -> impl Iterator<Item = (End, End)> {
    [RXD, RXM].into_iter().map(|uri| {
        println!("{uri}");
        join(&Fabric::new(), &mut *listen(&Fabric::new(), uri))
    })
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_messages_arrive_whole_and_in_order_between_sleepers() {
    pairs().for_each(|pair| messages::exchange_between_sleepers(pair, 1000));
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_fetches_any_range() {
    for uri in [RXD, RXM] {
        fetches::fetch_random_ranges(&Fabric::new(), uri);
    }
    fetches::fetch_random_ranges(&Fabric::new().register_as_verbs(true), RXD);
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_takes_every_spelling_of_an_address() {
    for uri in ["ofi+udp;ofi_rxd://localhost:0", "UDP://[::1]:0", "tcp+rdm://127.0.0.1:0"] {
        let (mut called, mut caller) = join(&Fabric::new(), &mut *listen(&Fabric::new(), uri));
        caller.say(b"hello");
        drive(&mut caller, &mut called, |end| end.messages == [b"hello"]);
    }
}

#[test]
#[ignore = "needs libfabric and its headers"]
fn rdm_fabric_meets_the_demands_of_cards() {
    let folder = tempfile::tempdir().unwrap();
    let (model, real) = (folder.path().join("card.so"), env::var("WD_LIBFABRIC"));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(&model);
    cc.arg(format!("-DREAL={:?}", real.as_deref().unwrap_or("libfabric.so.1")));
    cc.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fabric/card.c"), "-ldl"]);
    assert!(cc.status().unwrap().success());
    // The real library starts here, where its changes to signal handlers are undone.
    drop(listen(&Fabric::new(), RXD));
    let fabric = Fabric::new().library(model);
    let refusal = fabric.listen(&CARD.parse().unwrap(), Audience::Local).err().unwrap();
    assert!(refusal.cause().contains("--key-file"), "{refusal}");
    fetches::fetch_random_ranges(&fabric, CARD);
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_serves_a_fetch_from_its_sleep_and_then_rests() {
    let (memory, bytes) = patterned(4 << 20);
    let mut copy = vec![0; bytes.len()];
    for (mut owner, mut fetcher) in pairs() {
        copy.fill(0);
        let place = owner.link.register(&memory, Access::Offered).unwrap().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| owner.wait_for(|end| end.messages == [b"done"]));
            assert!(fetcher.fetch(0, place, &mut copy));
            fetcher.wait_for(|end| end.fetched == [0]);
            fetcher.say(b"done");
            until(|| {
                !fetcher.poll().unwrap()
                    && fetcher
                        .link
                        .arm()
                        .is_some_and(|it| !turns_readable(it, Duration::from_millis(100)))
            });
        });
        assert!(copy == bytes);
        owner.link.deregister(place).unwrap();
        drive(&mut fetcher, &mut owner, |_| Arc::strong_count(&memory) == 1);
    }
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_holds_back_from_a_deaf_peer_and_delivers_it_all_after_a_close() {
    for len in [100, MAX_MESSAGE] {
        for (mut deaf, mut sender) in pairs() {
            if len == MAX_MESSAGE {
                // Some then come both by the fabric and by the side socket.
                sender.say(b"first");
                drive(&mut sender, &mut deaf, |end| end.messages == [b"first"]);
                deaf.messages.clear();
            }
            let mut sent = Vec::new();
            while sender.link.send(&vec![sent.len() as u8; len]).unwrap() {
                sent.push(vec![sent.len() as u8; len]);
                sender.link.flush().unwrap();
                sender.poll().unwrap();
                assert!(sent.len() * len < 1 << 20, "more was queued than the peer has room for");
            }
            assert!(sender.link.quiesce());
            assert_eq!(deaf.wait_for_error().kind(), ErrorKind::Unavailable);
            assert!(deaf.messages == sent && deaf.link.quiesce());
        }
    }
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_opens_no_region_to_the_peer_of_another_link() {
    let (memory, bytes) = patterned(4096);
    for uri in [RXD, RXM] {
        let (mut copy, mut stolen) = ([0; 4096], [0; 4096]);
        let mut acceptor = listen(&Fabric::new(), uri);
        let (mut owner, mut friend) = join(&Fabric::new(), &mut *acceptor);
        let (mut other, mut stranger) = join(&Fabric::new(), &mut *acceptor);
        stranger.say(b"connected");
        drive(&mut stranger, &mut other, |end| !end.messages.is_empty());
        let place = owner.link.register(&memory, Access::Offered).unwrap().unwrap();
        assert!(stranger.fetch(0, place, &mut stolen) && friend.fetch(0, place, &mut copy));
        drive(&mut owner, &mut friend, |end| end.fetched == [0]);
        // ofi_rxd does not refuse such a read, but never answers it.
        let start = Instant::now();
        until(|| {
            let _ = (owner.poll().unwrap(), other.poll());
            stranger.poll().is_err() || start.elapsed() > Duration::from_millis(300)
        });
        assert!(stranger.link.quiesce() && stranger.fetched.is_empty());
        assert!(stolen == [0; 4096] && copy[..] == bytes);
    }
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_quiesce_ends_a_fetch_from_either_side() {
    let (memory, _) = patterned(48 << 20);
    for owner_leaves in [true, false] {
        let mut copy = vec![0; 48 << 20];
        for (mut owner, mut fetcher) in pairs() {
            copy[0] = 0;
            let place = owner.link.register(&memory, Access::Offered).unwrap().unwrap();
            assert!(fetcher.fetch(0, place, &mut copy));
            // SAFETY: these providers write only inside the link's calls.
            drive(&mut owner, &mut fetcher, |_| unsafe { copy.as_ptr().read_volatile() } != 0);
            if owner_leaves {
                assert!(owner.link.quiesce());
                fetcher.wait_for_error();
            }
            assert!(fetcher.link.quiesce());
            let snapshot = copy.clone();
            owner.wait_for_error();
            assert!(fetcher.fetched.is_empty() && copy == snapshot);
            assert_eq!(Arc::strong_count(&memory), 1);
        }
    }
}

/// What the listener says to `words` before it hangs up.
fn answer_to(acceptor: &mut dyn Acceptor, words: &[u8]) -> Vec<u8> {
    let mut stream = TcpStream::connect(acceptor.uri().address()).unwrap();
    stream.write_all(words).unwrap();
    stream.set_nonblocking(true).unwrap();
    let mut answer = Vec::new();
    until(|| {
        assert!(acceptor.accept().unwrap().is_none());
        let read = stream.read_to_end(&mut answer);
        let is_open = read.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock);
        if is_open {
            thread::sleep(Duration::from_millis(5));
        }
        !is_open
    });
    answer
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_refuses_wrong_callers_with_the_cause_and_serves_on() {
    let mut acceptor = listen(&Fabric::new(), RXD);
    assert_eq!(answer_to(&mut *acceptor, b"wd-rdm"), b"");
    assert!(answer_to(&mut *acceptor, b"wd-rdm\0\x02").ends_with(b"wd\0"));
    assert!(answer_to(&mut *acceptor, b"wd-rdm\0\x01\xff\xff").ends_with(b"wd\0"));

    // A hello that names an endpoint on another address than the caller's.
    let other = UdpSocket::bind("127.0.0.2:0").unwrap();
    let port = other.local_addr().unwrap().port().to_be_bytes();
    let name =
        [&(libc::AF_INET as u16).to_ne_bytes()[..], &port, &[127, 0, 0, 2], &[0; 8]].concat();
    let hello = [&b"wd-rdm\0\x01\x24\0token...udp;ofi_rxd\0"[..], &name].concat();
    assert!(answer_to(&mut *acceptor, &hello).ends_with(b"wd\x05"));

    let uri = format!("tcp+rdm://{}", acceptor.uri().address()).parse().unwrap();
    thread::scope(|scope| {
        let caller = scope.spawn(|| Fabric::new().connect(&uri, TIMEOUT).err().unwrap());
        until(|| acceptor.accept().unwrap().is_none() && caller.is_finished());
        assert!(caller.join().unwrap().cause().contains("different libfabric providers"));
    });
    join(&Fabric::new(), &mut *acceptor);
}

#[test]
#[ignore = "needs libfabric"]
fn rdm_fabric_tells_a_taken_port_from_a_closed_and_a_mute_one() {
    let mute = listen(&Fabric::new(), RXD);
    let error = Fabric::new().listen(&mute.uri(), Audience::Local).err().unwrap();
    assert!(error.to_string().contains("in use"), "{error}");
    let error = Fabric::new().connect(&mute.uri(), Duration::from_millis(100)).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    // Nobody can listen on the port that this calls from.
    let closed = TcpStream::connect(mute.uri().address()).unwrap();
    let uri = format!("udp://{}", closed.local_addr().unwrap()).parse().unwrap();
    let error = Fabric::new().connect(&uri, TIMEOUT).err().unwrap();
    assert_eq!(error.io_error().map(|it| it.kind()), Some(std::io::ErrorKind::ConnectionRefused));
}
