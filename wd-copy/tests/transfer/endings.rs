use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use wd_copy::{Destination, ErrorKind, Network, Peer, Source};

use crate::rig::*;

const SOON: Duration = Duration::from_millis(20);

fn cancels_at_random_times((a, b): (Peer, Peer)) {
    let (mut rng, data) = (Rng::with_seed(3), noise(1, 60 * CHUNK));
    let mut source = Arc::new(registered(&data));
    for key in 0..150 {
        Arc::get_mut(&mut source).unwrap().copy_from_slice(&data);
        let (sent, received) = (a.send(key, source.clone()), b.receive(key, room(data.len())));
        let point = rng.u64(1..=data.len() as u64);
        while received.bytes_done() < point {
            std::thread::yield_now();
        }
        [&sent, &received][rng.usize(..2)].cancel();
        let verdict = finish(sent).result.map_err(|error| error.kind());
        Arc::get_mut(&mut source).expect("it is back").fill(0);
        let mut received = finish(received);
        assert_eq!(verdict, received.result.map_err(|error| error.kind()));
        assert!(verdict == Err(ErrorKind::Cancelled) || *received.regions[0] == data);
        received.regions[0].fill(1);
        round_trip(&a, &b);
        assert!(received.regions[0].iter().all(|&byte| byte == 1));
    }
}

#[test]
fn both_sides_agree_on_a_cancel_and_then_have_their_memory_alone() {
    cancels_at_random_times(pair(small()));
}

#[test]
#[ignore = "needs libfabric"]
fn both_sides_agree_on_a_cancel_over_fabric() {
    cancels_at_random_times(pair_at(small(), "tcp://127.0.0.1:0"));
}

#[test]
#[ignore = "needs the QEMU guest"]
fn both_sides_agree_on_a_cancel_on_verbs_in_guest() {
    cancels_at_random_times(pair_at(in_guest(small()), VERBS));
}

#[test]
fn what_ends_unmatched_leaves_its_key_to_later_transfers() {
    let (a, b) = pair(small());
    fails(a.send(1, Source::from(vec![1]).timeout(SOON)), ErrorKind::TimedOut, "in time");
    let regions =
        fails(b.receive(1, Destination::from(room(3)).timeout(SOON)), ErrorKind::TimedOut, "");
    assert_eq!(*regions[0], [0; 3]);
    drop((a.send(1, vec![2]), b.pull(1, .., room(1))));
    round_trip(&a, &b);
    let mut received = b.receive(1, room(1));
    assert!(received.wait_timeout(SOON).is_none());
    finish(a.send(1, vec![3])).result.unwrap();
    assert_eq!(*received.wait_timeout(Duration::MAX).unwrap().regions[0], [3]);
    fails(received, ErrorKind::InvalidSetting, "collected already");
}

#[test]
fn a_transfer_that_is_too_long_fails_on_both_sides() {
    let (a, b) = pair(small());
    for total in [Some(9 * CHUNK as u64), None] {
        let limited = Destination::stream(|_| Ok(())).limit(8 * CHUNK as u64);
        for (destination, kind) in
            [(room(9 * CHUNK - 1).into(), ErrorKind::OutputFull), (limited, ErrorKind::Limit)]
        {
            let sent = a.feed(1, noise(1, 9 * CHUNK).into(), total).finish();
            fails(b.receive(1, destination), kind, "at least 36864 bytes");
            fails(sent, kind, "at the receiver");
        }
    }
}

#[test]
fn sends_past_the_limit_are_refused() {
    let (a, b) = pair(small());
    let sent: Vec<_> = (0..4096).map(|key| a.send(key, vec![key as u8])).collect();
    fails(a.send(0, vec![]), ErrorKind::Limit, "4096");
    let _exposure = a.expose(0, vec![1]).unwrap();
    finish(b.pull(0, .., room(1))).result.unwrap();
    let received: Vec<_> = (0..4096).rev().map(|key| (key, b.receive(key, room(1)))).collect();
    assert!(
        received.into_iter().all(|(key, received)| *finish(received).regions[0] == [key as u8])
    );
    assert!(sent.into_iter().all(|sent| finish(sent).result.is_ok()));
}

#[test]
fn a_peer_that_leaves_fails_what_is_left_and_all_that_follows() {
    let (a, b) = pair(small());
    let (waiting, sent) = (b.receive(1, room(1)), b.send(2, vec![5]));
    finish(a.receive(2, room(1))).result.unwrap();
    drop(a);
    finish(sent).result.unwrap();
    assert_eq!(fails(waiting, ErrorKind::Unavailable, "closed the connection").len(), 1);
    assert_error(&b.wait_for_end(), ErrorKind::Unavailable, b.name());
    fails(b.send(1, vec![]), ErrorKind::Unavailable, "closed the connection");
    assert_eq!(fails(b.receive(1, room(1)), ErrorKind::Unavailable, "closed").len(), 1);
}

#[test]
fn an_idle_peer_stays_alive() {
    let (a, b) = pair(small().peer_timeout(Duration::from_millis(600)));
    std::thread::sleep(Duration::from_millis(1000));
    round_trip(&a, &b);
}

#[test]
fn bad_settings_and_addresses_name_the_cause() {
    for (builder, cause) in [
        (Network::builder().chunk_size(0), "chunk size"),
        (Network::builder().chunk_size(1 << 30), "chunk size"),
        (Network::builder().callback_workers(2000), "workers"),
        (Network::builder().peer_timeout(Duration::ZERO), "timeout"),
        (Network::builder().other_users(true), "needs a key"),
    ] {
        assert_error(&builder.build().unwrap_err(), ErrorKind::InvalidSetting, cause);
    }
    let (network, uri) = (Network::new().unwrap(), new_uri());
    assert_error(&network.connect("host:1").unwrap_err(), ErrorKind::InvalidSetting, "\"host:1\"");
    assert_error(&network.connect(&uri).unwrap_err(), ErrorKind::Unavailable, &uri);
}

#[test]
fn a_canceller_ends_another_threads_wait() {
    let (a, b) = pair(small());
    let received = b.receive(1, room(9));
    let canceller = received.canceller();
    let waiter = std::thread::spawn(|| fails(received, ErrorKind::Cancelled, "cancelled"));
    assert!(canceller.cancel());
    assert_eq!(waiter.join().unwrap()[0].len(), 9);
    assert!(!canceller.cancel());
    round_trip(&a, &b);
}

/// The cancellation races with the return of the last chunk but one, and with the last one's callback.
#[test]
fn both_sides_agree_on_a_cancellation_at_the_last_chunks() {
    let ((a, b), mut rng) = (pair(small()), fastrand::Rng::with_seed(1));
    for key in 0..1500 {
        let sent = a.send(key, vec![1; 3 * CHUNK]);
        let (canceller, delay) = (sent.canceller(), Duration::from_nanos(rng.u64(..60_000)));
        let destination = Destination::from(room(3 * CHUNK)).on_chunk(move |chunk| {
            if chunk.index() == 1 {
                canceller.cancel();
                let start = std::time::Instant::now();
                while start.elapsed() < delay {}
            } else {
                std::thread::sleep(Duration::from_micros(300));
            }
            Ok(())
        });
        let received = finish(b.receive(key, destination)).result;
        assert_eq!(finish(sent).result.is_ok(), received.is_ok(), "turn {key}");
    }
}
