//! A peer whose messages are spelled out by hand.

use std::{sync::Arc, thread, time::Duration};

use wd_copy::{
    Connection, Destination, ErrorKind, NetworkBuilder, Peer, Source,
    link::{Access, Event, Memory},
};

use crate::rig::*;

struct Script {
    link: Connection,
    /// The key and address of a page of zeros.
    page: [u64; 2],
}

fn scripted(network: NetworkBuilder) -> (Script, Peer) {
    let (network, uri) = (network.build().unwrap(), new_uri());
    let mut listener = network.listen(&uri).unwrap();
    let accepting = thread::spawn(move || listener.accept().unwrap());
    let mut link = network.open(&uri, &[]).unwrap();
    let place = link
        .plaintext_link()
        .unwrap()
        .register(&Arc::new(Memory::new(CHUNK).unwrap()), Access::Offered)
        .unwrap()
        .unwrap();
    (Script { link, page: [place.key, place.address] }, accepting.join().unwrap())
}

/// Every field is a LEB128 number.
fn spelled(fields: &[u64]) -> Vec<u8> {
    fields.iter().flat_map(|field| postcard::to_stdvec(field).unwrap()).collect()
}

fn offer(id: u64, key: u64, total: u64) -> Vec<u64> {
    vec![0, id, 0, key, 1, total, CHUNK as u64, 0, 0]
}

impl Script {
    fn say(&mut self, fields: &[u64]) {
        until(|| self.link.send(&spelled(fields)).unwrap());
        self.link.flush().unwrap();
    }

    fn chunk(&self, id: u64, index: u64, is_last: bool, len: u64) -> Vec<u64> {
        vec![1, id, index, is_last.into(), len, 0, 1, self.page[0], self.page[1], len, 0]
    }

    /// Skips messages until one starts with `fields`.
    fn hear(&mut self, fields: &[u64]) {
        let mut is_heard = false;
        until(|| {
            let mut listen = |event: Event<'_>| {
                is_heard |=
                    matches!(event, Event::Message(bytes) if bytes.starts_with(&spelled(fields)));
            };
            self.link.poll(&mut listen).unwrap();
            is_heard
        });
    }

    /// Returns once all that it has said has been read.
    fn ping(&mut self) {
        self.say(&[7]);
        self.hear(&[8]);
    }
}

#[test]
fn a_stale_or_repeated_notice_completes_no_later_receive() {
    let (mut script, peer) = scripted(small());
    let (first, notice) = (peer.receive(5, room(9)), script.chunk(1, 0, true, 9));
    script.say(&offer(1, 5, 9));
    script.say(&notice);
    script.hear(&[4, 1, 0]);
    finish(first).result.unwrap();
    let mut second = peer.receive(5, room(9));
    script.say(&notice);
    script.say(&offer(2, 5, 9));
    script.say(&notice);
    script.ping();
    assert!(second.poll().is_none() && second.bytes_done() == 0);
    script.say(&offer(1, 5, 9));
    fails(second, ErrorKind::Unavailable, "a repeated offer");
}

#[test]
fn a_stale_or_early_end_completes_no_send() {
    let (mut script, peer) = scripted(small());
    let first = peer.send(5, vec![1]);
    script.hear(&[1, 1, 0, 1]);
    script.say(&[4, 1, 0]);
    finish(first).result.unwrap();
    let mut second = peer.send(5, vec![1; 3 * CHUNK]);
    script.say(&[4, 1, 0]);
    script.ping();
    assert!(second.poll().is_none());
    script.say(&[4, 2, 0]);
    fails(second, ErrorKind::Unavailable, "a success before the last chunk");
}

#[test]
fn a_wrong_checksum_never_reaches_the_callback() {
    let (mut script, peer) = scripted(small());
    let received = peer.receive(5, Destination::stream(|_| panic!("it was called")));
    script.say(&offer(1, 5, 9));
    script.say(&[1, 1, 0, 1, 9, 1, 1234, 1, script.page[0], script.page[1], 9, 0]);
    fails(received, ErrorKind::Checksum, "chunk 0");
    script.hear(&[4, 1, 1, ErrorKind::Checksum.code().into()]);
}

#[test]
fn a_peer_that_breaks_the_protocol_is_cut_off() {
    const FULL: u64 = CHUNK as u64;
    type Lie = fn(&Script) -> Vec<Vec<u64>>;
    let lies: [(Lie, &str); 10] = [
        (|_| vec![[vec![10, 512], vec![0; 1024]].concat(); 129], "too many ranges"),
        (|_| vec![vec![99]], "malformed"),
        (|_| vec![vec![0, 2, 0, 5, 0, 1 << 30, 0, 0]], "impossible offer"),
        (|script| vec![script.chunk(1, 1, false, FULL)], "out of turn"),
        (|script| vec![script.chunk(1, 0, false, FULL); 2], "out of turn"),
        (|script| (0..5).map(|index| script.chunk(1, index, false, FULL)).collect(), "out of turn"),
        (|script| vec![script.chunk(1, 0, true, FULL)], "wrong length"),
        (|script| vec![script.chunk(1, 0, false, 2 * FULL)], "wrong length"),
        (
            |script| {
                vec![vec![1, 1, 0, 0, FULL, 0, 1, script.page[0], script.page[1] + 1, FULL, 0]]
            },
            "",
        ),
        (
            |script| {
                vec![vec![1, 1, 0, 0, FULL, 0, 1, script.page[0] + 1, script.page[1], FULL, 0]]
            },
            "",
        ),
    ];
    for (lie, cause) in lies {
        let (mut script, peer) = scripted(small());
        let received = peer.receive(5, Destination::from(room(9 * CHUNK)).on_chunk(|_| Ok(())));
        script.say(&offer(1, 5, 9 * FULL));
        lie(&script).iter().for_each(|message| script.say(message));
        assert_error(&peer.wait_for_end(), ErrorKind::Unavailable, cause);
        assert_eq!(fails(received, ErrorKind::Unavailable, cause)[0].len(), 9 * CHUNK);
    }
}

#[test]
fn a_peer_that_answers_pings_cannot_hold_a_cancelled_send_for_ever() {
    let (mut script, peer) = scripted(small().peer_timeout(Duration::from_millis(400)));
    let sent = peer.send(1, vec![1]);
    assert!(sent.cancel() && !sent.cancel());
    until(|| {
        script.link.send(&[8]).and_then(|_| script.link.flush()).is_err()
            || peer.failure().is_some()
    });
    assert_error(
        &peer.wait_for_end(),
        ErrorKind::Unavailable,
        "does not let a failed transfer end",
    );
    fails(sent, ErrorKind::Cancelled, "");
}

#[test]
fn a_cancelled_send_keeps_its_memory_until_a_silent_peer_is_given_up() {
    let (_script, peer) = scripted(small().peer_timeout(Duration::from_millis(900)));
    let source = Arc::new(registered(&[1; 9]));
    let (mut sent, received) = (peer.send(1, source.clone()), peer.receive(1, room(1)));
    assert!(sent.cancel() && !sent.cancel());
    assert!(sent.poll().is_none() && Arc::strong_count(&source) > 1);
    fails(sent, ErrorKind::Cancelled, "");
    fails(received, ErrorKind::Unavailable, "has not answered for 900ms");
    assert_eq!(Arc::strong_count(&source), 1);
}

#[test]
fn a_timeout_is_reported_while_a_silent_peer_still_has_the_memory() {
    let (mut script, peer) = scripted(small().peer_timeout(Duration::from_secs(3600)));
    let source = Arc::new(registered(&[1; 9]));
    let finished =
        finish(peer.send(1, Source::from(source.clone()).timeout(Duration::from_millis(20))));
    assert_error(&finished.result.unwrap_err(), ErrorKind::TimedOut, "in time");
    let mut withheld = finished.withheld.unwrap();
    assert!(withheld.poll().is_none() && Arc::strong_count(&source) > 1);
    script.say(&[4, 1, 1, ErrorKind::Cancelled.code().into(), 0]);
    assert!(finish(withheld).withheld.is_none());
    assert_eq!(Arc::strong_count(&source), 1);
}
