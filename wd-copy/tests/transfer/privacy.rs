//! What someone on the path, or a peer of another user, can read and change.

use std::{sync::Arc, thread, time::Duration};

use wd_copy::{
    Connection, Destination, ErrorKind, NetworkBuilder, Result, Source,
    link::{Event, Transport},
};
use wd_driver_shm::Shm;

use crate::{
    rig::*,
    wire_tap::{Edit, Tap},
};

/// The caller's end and the listener's.
fn connections(
    caller: NetworkBuilder,
    listener: NetworkBuilder,
) -> (Result<Connection>, Option<Connection>) {
    let (uri, mut accepted) = (new_uri(), None);
    let mut listener = listener.build().unwrap().listen(&uri).unwrap();
    let caller = thread::spawn(move || caller.build().unwrap().open(&uri, b"a secret purpose"));
    while !caller.is_finished() {
        accepted = accepted.or(listener.accept_connection(Duration::from_millis(2)).unwrap());
    }
    (caller.join().unwrap(), accepted)
}

/// The messages that arrive, and the error that ends them.
fn hear_all(connection: &mut Connection) -> (Vec<Vec<u8>>, wd_copy::Error) {
    let (mut messages, mut failure) = (Vec::new(), None);
    until(|| {
        let mut keep = |event: Event<'_>| {
            if let Event::Message(message) = event {
                messages.push(message.to_vec());
            }
        };
        failure = connection.poll(&mut keep).err();
        failure.is_some()
    });
    (messages, failure.unwrap())
}

#[test]
fn only_plaintext_shows_what_is_sent_and_nothing_shows_the_rest_of_its_region() {
    let (sent, kept) = (noise(1, 3 * CHUNK), noise(2, CHUNK));
    for plaintext in [false, true] {
        let (tap, region) = (Tap::default(), Arc::new(registered(&[&sent[..], &kept].concat())));
        let (a, b) = pair(tap.on(small().plaintext(plaintext)));
        let _exposure = a.expose(1, Source::new().segment(&region, 0..sent.len())).unwrap();
        assert!(*finish(b.pull(1, .., room(sent.len()))).regions[0] == sent);
        let is_shown = sent.chunks(CHUNK).any(|chunk| tap.shows(&chunk[..32]));
        assert_eq!((is_shown, tap.shows(&kept[..32])), (plaintext, false));
    }
}

#[test]
fn each_connection_and_direction_has_its_own_keys() {
    let tap = Tap::default();
    let mut records = Vec::new();
    for _ in 0..2 {
        let (caller, listener) = connections(tap.on(small()), tap.on(small()));
        for mut end in [caller.unwrap(), listener.unwrap()] {
            assert!(end.is_encrypted() && end.plaintext_link().is_none());
            assert!(end.purpose() == b"a secret purpose" && end.send(b"the same words").unwrap());
            records.push(tap.0.lock().unwrap().sent.last().unwrap().clone());
        }
    }
    records.sort();
    records.dedup();
    assert!(records.len() == 4 && !tap.shows(b"secret purpose") && !tap.shows(b"same words"));
}

#[test]
fn an_altered_replayed_reordered_or_dropped_message_ends_the_connection() {
    // The handshake has sent two, so these change what follows the first good message.
    let edits: [Edit; 5] = [
        |sent| vec![[&[!sent[3][0]], &sent[3][1..]].concat()],
        |sent| vec![sent[3][..sent[3].len() - 1].into()],
        |sent| vec![sent[2].clone()],
        |sent| sent.get(4).map_or(vec![], |later| vec![later.clone(), sent[3].clone()]),
        |sent| sent[4..].to_vec(),
    ];
    for edit in edits {
        let tap = Tap::default();
        let (caller, listener) = connections(tap.on(small()), Tap::default().on(small()));
        let (mut caller, mut listener) = (caller.unwrap(), listener.unwrap());
        for message in [&b"good"[..], b"second", b"third"] {
            assert!(caller.send(message).unwrap());
            tap.0.lock().unwrap().edit = Some(edit);
        }
        caller.flush().unwrap();
        let (heard, error) = hear_all(&mut listener);
        assert_eq!(heard, [b"good"]);
        assert_error(&error, ErrorKind::Unavailable, "altered, replayed or reordered");
        assert!(listener.send(b"more").is_err());
        tap.0.lock().unwrap().edit = None;
        assert_error(
            &hear_all(&mut caller).1,
            ErrorKind::Unavailable,
            "what was sent to it failed",
        );
    }
}

#[test]
fn an_altered_chunk_reaches_neither_the_callback_nor_the_destination() {
    let tap = Tap::default();
    let (a, b) = pair(tap.on(small()));
    tap.0.lock().unwrap().flips_fetched_bits = true;
    let sent = a.send(1, noise(1, 2 * CHUNK));
    let destination = Destination::from(room(2 * CHUNK)).on_chunk(|_| panic!("it was called"));
    let regions =
        fails(b.receive(1, destination), ErrorKind::Unavailable, "a chunk failed authentication");
    assert!(regions[0].iter().all(|&byte| byte == 0));
    fails(sent, ErrorKind::Unavailable, "failed authentication");
    assert_error(&b.wait_for_end(), ErrorKind::Unavailable, "altered");
}

#[test]
fn plaintext_needs_both_ends() {
    for (caller, cause) in [(true, "only the caller asks"), (false, "only the listener asks")] {
        let end = |plaintext| Tap::default().on(small().plaintext(plaintext));
        let (called, accepted) = connections(end(caller), end(!caller));
        assert_error(&called.unwrap_err(), ErrorKind::Unavailable, cause);
        assert!(accepted.is_none());
    }
    let (called, _) = connections(small().plaintext(true), small());
    assert!(!called.unwrap().is_encrypted(), "shared memory within one user never is");
}

#[test]
fn no_bit_of_the_handshake_can_be_changed() {
    thread_local!(static BIT: std::cell::Cell<(usize, usize)> = const { std::cell::Cell::new((0, 0)) });
    let flip: Edit = |sent| {
        let (mut message, (index, bit)) = (sent.last().unwrap().clone(), BIT.get());
        if sent.len() == index + 1 {
            let len = message.len();
            message[bit / 8 % len] ^= 1 << (bit % 8);
        }
        vec![message]
    };
    for (caller_is_tapped, index) in [(true, 0), (true, 1), (false, 0), (false, 1)] {
        for bit in (0..56 * 8).step_by(7) {
            let (tap, uri) = (Tap::default(), new_uri());
            tap.0.lock().unwrap().edit = Some(flip);
            let [caller, listener] = [caller_is_tapped, !caller_is_tapped]
                .map(|is_tapped| if is_tapped { tap.clone() } else { Tap::default() }.on(small()));
            let mut listener = listener.build().unwrap().listen(&uri).unwrap();
            BIT.set((index, bit));
            let caller = thread::spawn(move || {
                BIT.set((index, bit));
                caller.build().unwrap().open(&uri, &[])
            });
            while !caller.is_finished() {
                let accepted = listener.accept_connection(Duration::from_millis(1)).unwrap();
                // The listener's last word is altered only after it has admitted a true caller.
                assert!(accepted.is_none() || (caller_is_tapped, index) == (false, 1));
            }
            assert!(caller.join().unwrap().is_err(), "{caller_is_tapped} {index} {bit}");
        }
    }
}

#[test]
fn a_recorded_handshake_admits_nobody() {
    let (tap, uri) = (Tap::default(), new_uri());
    connections(tap.on(small()), Tap::default().on(small())).0.unwrap();
    let mut listener = Tap::default().on(small()).build().unwrap().listen(&uri).unwrap();
    let mut link = Shm::new().connect(&uri.parse().unwrap(), Duration::from_secs(10)).unwrap();
    let mut answer = Vec::new();
    for message in &tap.0.lock().unwrap().sent {
        assert!(link.send(message).unwrap());
        link.flush().unwrap();
        answer = exchange(&mut listener, &mut *link);
    }
    assert!(String::from_utf8_lossy(&answer).contains("failed authentication"));
}

#[test]
fn the_longest_messages_arrive_in_order_through_a_full_link() {
    let (caller, listener) = connections(Tap::default().on(small()), Tap::default().on(small()));
    let (mut caller, mut listener) = (caller.unwrap(), listener.unwrap());
    assert_eq!(
        caller.send(&[0; Connection::MAX_MESSAGE + 1]).unwrap_err().kind(),
        ErrorKind::Limit
    );
    let (mut sent, mut heard, mut refusals) = (0, 0, 0);
    until(|| {
        while sent < 100 && caller.send(&[sent; Connection::MAX_MESSAGE]).unwrap() {
            sent += 1;
        }
        refusals += usize::from(sent < 100);
        caller.flush().and_then(|()| caller.poll(&mut |_| ())).unwrap();
        let mut check = |event: Event<'_>| {
            assert!(matches!(event, Event::Message(it) if it == [heard; Connection::MAX_MESSAGE]));
            heard += 1;
        };
        listener.poll(&mut check).unwrap();
        heard == 100
    });
    assert!(refusals > 0);
}
