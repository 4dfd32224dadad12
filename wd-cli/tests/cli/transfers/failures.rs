use std::{
    fs::File,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal::{self, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use super::{KEY, begin, listen, shm, start};
use crate::{
    sandbox::{Sandbox, text},
    shim::Fault,
    sources::REWRITE,
};

const LIMIT: Duration = Duration::from_secs(10);

/// Only the side that is to give up has a short timeout, and only if its peer will just fall silent.
fn survivor_args(signal: Signal) -> (&'static str, &'static str) {
    if signal == SIGSTOP { ("--timeout 1", "has not answered") } else { ("", "unavailable") }
}

pub fn lose_the_sender(uri: &str, signal: Signal) {
    let (dir, (args, cause)) = (Sandbox::new(), survivor_args(signal));
    let (sender, receiver) = begin(&dir, uri, "", args);
    let lost = Instant::now();
    sender.signal(signal);
    receiver.finish().exits(1, cause);
    assert!(lost.elapsed() < LIMIT);
    assert_eq!(dir.names(), [""; 0]);
}

pub fn lose_the_receiver(uri: &str, signal: Signal) {
    let (dir, (args, cause)) = (Sandbox::new(), survivor_args(signal));
    let (sender, receiver) = begin(&dir, uri, args, "");
    let lost = Instant::now();
    receiver.signal(signal);
    sender.finish().exits(1, cause);
    assert!(lost.elapsed() < LIMIT);
    assert!(!dir.path("out").exists());
}

pub fn interrupt_the_receiver(uri: &str, signal: Signal) {
    let dir = Sandbox::new();
    let (sender, receiver) = begin(&dir, uri, "", "");
    receiver.signal(signal);
    assert_eq!(receiver.finish().0.status.signal(), Some(signal as i32));
    sender.finish().exits(1, "unavailable");
    assert_eq!(dir.names(), [""; 0]);
}

/// A sender that tried again would outlast the test.
pub fn refuse_callers_and_go_on(uri: &str) {
    let dir = Sandbox::new();
    dir.write_key("key", KEY);
    dir.write_key("wrong", KEY.to_uppercase());
    let (receiver, uri) = listen(&dir, uri, "-o out --key-file key");
    let send = |args| start(&dir, &format!("send key {uri} --wait 600 {args}")).finish();
    send("--key-file wrong").exits(1, "the keys differ");
    send("").exits(1, "key");
    send("--key-file key").succeeds();
    receiver.finish().exits(0, "");
    assert_eq!(dir.read("out"), KEY.as_bytes());
}

#[test]
fn a_killed_peer_fails_the_other_side() {
    lose_the_sender(&shm(), SIGKILL);
    lose_the_receiver(&shm(), SIGKILL);
}

#[test]
fn a_stopped_sender_fails_the_receiver() {
    lose_the_sender(&shm(), SIGSTOP);
}

#[test]
fn a_stopped_receiver_fails_the_sender() {
    lose_the_receiver(&shm(), SIGSTOP);
}

#[test]
fn an_interrupted_pipe_leaves_nothing() {
    for signal in [SIGINT, SIGTERM] {
        interrupt_the_receiver(&shm(), signal);
        lose_the_sender(&shm(), signal);
    }
}

#[test]
fn a_wrong_key_fails_at_once_and_the_receiver_goes_on() {
    refuse_callers_and_go_on(&shm());
}

#[test]
fn the_sender_gives_up_when_nobody_listens() {
    let began = Instant::now();
    Sandbox::new().wd(&format!("send - {} --wait 0.2", shm())).exits(1, "nobody listens at shm://");
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_senders_mistakes_do_not_use_up_the_receiver() {
    let dir = Sandbox::new();
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    for (args, cause) in [
        ("absent", "absent: cannot open"),
        (".", "is a directory"),
        ("- --compress gzip -13", "level"),
        ("- -9", "--compress"),
        ("- --compress lz4 --plugin absent.so", "absent.so"),
        ("- --chunk-size 1G", "from 4 KiB to 64 MiB"),
        ("- --timeout 0", "from 10 ms to a day"),
        ("- --timeout nan", "number of seconds"),
        ("- --key-file absent", "key file"),
    ] {
        dir.wd(&format!("send {args} {uri}")).exits(1, cause);
    }
    dir.pipe(&format!("send - {uri}"), b"at last").succeeds();
    receiver.finish().succeeds();
    assert_eq!(dir.read("out"), b"at last");
}

#[test]
fn a_source_that_changes_its_length_fails_both_sides() {
    const LEN: u64 = 16 << 20;
    for new_len in [0, LEN - 1, LEN + 1] {
        let dir = Sandbox::new();
        dir.write("in", vec![1; LEN as usize]);
        let source = File::options().write(true).open(dir.path("in")).unwrap();
        let (mut receiver, uri) = listen(&dir, &shm(), "-o -");
        let sender = start(&dir, &format!("send in {uri} --chunk-size 64K"));
        // The unread pipe holds the sender in the middle of the file.
        let mut stdout = receiver.child().stdout.take().unwrap();
        stdout.read_exact(&mut [0]).unwrap();
        source.set_len(new_len).unwrap();
        io::copy(&mut stdout, &mut io::sink()).unwrap();
        sender.finish().exits(1, "in: changed its length");
        receiver.finish().exits(1, "sender");
    }
}

#[test]
fn a_source_that_is_rewritten_in_place_fails_both_sides() {
    // The last is a whole number of chunks, so the receiver needs no word of its end.
    for len in [1000, 128 << 10] {
        let dir = Sandbox::new();
        dir.write("a", text(len));
        let (receiver, uri) = listen(&dir, &shm(), "-o out");
        dir.wd_with(Fault::BeforeRead("a", REWRITE), &format!("send a {uri} --chunk-size 64K"))
            .exits(1, "a: changed while it was read");
        receiver.finish().exits(1, "sender");
        assert_eq!(dir.names(), ["a"]);
    }
}
