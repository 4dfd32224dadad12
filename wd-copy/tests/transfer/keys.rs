use std::{
    fs,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use wd_copy::{
    ErrorKind, Key, Network, Peer, Result,
    link::{Access, Memory, Transport},
};
use wd_driver_shm::Shm;

use crate::rig::*;

const SECRET: &str = "correct horse battery staple";

fn network(key: Option<Key>) -> Network {
    key.into_iter().fold(Network::builder(), |builder, key| builder.key(key)).build().unwrap()
}

fn key(text: &str) -> Option<Key> {
    Some(Key::new(text.as_bytes()).unwrap())
}

/// What the caller gets. The listener must agree.
fn meet(listener: Option<Key>, caller: Option<Key>) -> Result<Peer> {
    let (uri, mut accepted) = (new_uri(), None);
    let mut listener = network(listener).listen(&uri).unwrap();
    let caller = thread::spawn(move || network(caller).connect(&uri));
    while !caller.is_finished() {
        accepted = accepted.or(listener.accept_connection(Duration::from_millis(2)).unwrap());
    }
    let result = caller.join().unwrap();
    assert_eq!(result.is_ok(), accepted.take().is_some());
    result
}

#[test]
fn only_equal_keys_meet() {
    meet(key(SECRET), key(SECRET)).unwrap();
    for (listener, caller, cause) in [
        (key(SECRET), key("correct horse battery stable"), "the keys differ"),
        (key(SECRET), None, "--key-file"),
        (None, key(SECRET), "has none"),
    ] {
        assert_error(&meet(listener, caller).unwrap_err(), ErrorKind::Unavailable, cause);
    }
}

#[test]
fn an_untidy_key_file_reads_like_a_clean_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| fs::write(&file, bytes).map(|()| Key::from_file(&file)).unwrap();
    let untidy = format!("\u{feff} {SECRET}\t\r\n\r\n");
    let wide: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [untidy.as_bytes(), &wide] {
        meet(key(SECRET), Some(read(bytes).unwrap())).unwrap();
    }
    let binary = [b"\n\x80", &noise(1, 30)[..], b" "].concat();
    meet(Key::new(&binary).ok(), Some(read(&binary).unwrap())).unwrap();
    assert_error(&read(b"short\n           ").unwrap_err(), ErrorKind::InvalidSetting, "too short");
    assert_error(&Key::from_file("/dev/zero").unwrap_err(), ErrorKind::InvalidSetting, "too long");
    assert_error(&Key::from_file("/nowhere").unwrap_err(), ErrorKind::Io, "\"/nowhere\"");
}

#[test]
fn a_caller_of_another_version_is_told_to_upgrade() {
    for version in [2, 4] {
        let uri = new_uri();
        let mut listener = network(None).listen(&uri).unwrap();
        let mut link = Shm::new().connect(&uri.parse().unwrap(), Duration::from_secs(10)).unwrap();
        assert!(link.send(&[&b"wdln"[..], &[version, 0], &[7; 32], &[0]].concat()).unwrap());
        link.flush().unwrap();
        // Every version reads a first byte of 0 as a refusal, and shows its text.
        let answer = exchange(&mut listener, &mut *link);
        let text = String::from_utf8_lossy(&answer);
        assert!(
            answer[0] == 0 && text.contains(&format!("caller speaks version {version}")),
            "{text}"
        );
    }
}

#[test]
fn only_the_control_key_gives_control() {
    let (control, uri) = (key("the operator's own secret").unwrap(), new_uri());
    for plain in [None, key(SECRET)] {
        let builder = plain.clone().into_iter().fold(Network::builder(), |it, key| it.key(key));
        let mut listener =
            builder.control_key(control.clone()).build().unwrap().listen(&uri).unwrap();
        for (key, has_control) in [(plain, false), (Some(control.clone()), true)] {
            thread::scope(|scope| {
                scope.spawn(|| network(key).open(&uri, &[]).unwrap());
                let connection = listener.accept_connection(Duration::from_secs(60)).unwrap();
                assert_eq!(connection.unwrap().has_control(), has_control);
            });
        }
    }
}

#[test]
fn a_stranger_s_memory_is_not_mapped() {
    let uri = new_uri();
    let mut listener = network(key(SECRET)).listen(&uri).unwrap();
    let mut link = Shm::new().connect(&uri.parse().unwrap(), Duration::from_secs(10)).unwrap();
    link.register(&Arc::new(Memory::new(1).unwrap()), Access::Offered).unwrap();
    let start = Instant::now();
    until(|| {
        listener.accept_connection(Duration::ZERO).unwrap().is_some()
            || link.poll(&mut |_| {}).is_err()
    });
    assert!(start.elapsed() < Duration::from_secs(5), "it was dropped only for its silence");
}

#[test]
fn silent_and_babbling_callers_delay_nobody() {
    let (network, uri) = (network(key(SECRET)), new_uri());
    let mut listener = network.listen(&uri).unwrap();
    let accepting = thread::spawn(move || listener.accept().unwrap());
    let call = |seed| {
        let mut link = Shm::new().connect(&uri.parse().unwrap(), Duration::from_secs(10)).unwrap();
        if seed % 2 == 1 {
            assert!(link.send(&noise(seed, seed as usize)).unwrap());
            let _ = link.flush();
        }
        link
    };
    let _nuisances: Vec<_> = (0..80).map(call).collect();
    round_trip(&network.connect(&uri).unwrap(), &accepting.join().unwrap());
}
