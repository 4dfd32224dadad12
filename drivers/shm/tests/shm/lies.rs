//! A peer that breaks the protocol gets an error, and harms nothing else.

use std::{env, fs::File};

use fastrand::Rng;
use wd_core::link::{MAX_MESSAGE, Place};

use crate::{liar::*, support::*};

#[test]
fn bad_and_silent_callers_do_not_hold_up_a_good_one() {
    let mut acceptor = listen();
    let silent: Vec<_> = (0..65).map(|_| Liar::call(&acceptor.uri())).collect();
    while is_readable(acceptor.arm().unwrap()) {
        assert!(acceptor.accept().unwrap().is_none());
    }
    assert_eq!(silent[0].hear(), []);
    silent[9].say(HELLO, 1, &[&silent[9].rings]);
    accept(&mut *acceptor);

    let (good, loose, short) = (sealed(RINGS_LEN), unsealed(RINGS_LEN), sealed(RINGS_LEN - 1));
    let hellos: [(u64, &[&File]); 4] =
        [(HELLO, &[]), (HELLO, &[&loose]), (HELLO, &[&short]), (WAKE, &[&good])];
    for (kind, files) in hellos {
        let liar = Liar::call(&acceptor.uri());
        liar.say(kind, 1, files);
        assert!(acceptor.accept().unwrap().is_none());
        assert_eq!(liar.hear(), []);
    }

    assert!(connect(&acceptor.uri()).send(b"good").unwrap());
    assert_eq!(wait_for(&mut *accept(&mut *acceptor), 1).messages, [b"good"]);
}

#[test]
fn another_version_is_named() {
    let mut acceptor = listen();
    let liar = Liar::call(&acceptor.uri());
    liar.say(HELLO, 2, &[&liar.rings]);
    assert!(acceptor.accept().unwrap().is_none());
    assert_eq!(liar.hear(), [WRONG_VERSION.to_le_bytes(), 1u64.to_le_bytes()].concat());
}

#[test]
fn a_bad_packet_breaks_the_link() {
    type Lie = fn(&Liar);
    let lies: [(Lie, &str); 10] = [
        (|liar| liar.say(OFFER, 1, &[&unsealed(10)]), "not sealed"),
        (
            |liar| liar.say(OFFER, 1, &[&File::open(env::current_exe().unwrap()).unwrap()]),
            "not sealed",
        ),
        (|liar| liar.say(OFFER, 1, &[&sealed(0)]), "empty region"),
        (|liar| liar.say(OFFER, 1, &[&sealed((1 << 40) + 1)]), "1 TiB"),
        (|liar| (0..2).for_each(|_| liar.say(OFFER, 1, &[&sealed(1)])), "one key twice"),
        (|liar| liar.say(OFFER, 1, &[]), "out of place"),
        (|liar| liar.say(WAKE, 0, &[&sealed(1)]), "out of place"),
        (|liar| liar.say(WITHDRAW, 1, &[]), "never offered"),
        (|liar| liar.send(&[4; 5000], &[]), "malformed"),
        (|liar| liar.say(WRONG_VERSION, 7, &[]), "version 7, not 1"),
    ];
    for (lie, words) in lies {
        let (liar, mut link) = Liar::linked();
        lie(&liar);
        assert_says(&until_broken(&mut *link).1, words);
    }
}

#[test]
fn several_descriptors_at_once_are_refused() {
    let mut acceptor = listen();
    let liar = Liar::call(&acceptor.uri());
    liar.say(HELLO, 1, &[&liar.rings; 2]);
    assert!(acceptor.accept().unwrap().is_none());
    assert_eq!(liar.hear(), []);

    let (liar, mut link) = Liar::linked();
    liar.say(OFFER, 1, &[&sealed(1); 3]);
    assert_says(&until_broken(&mut *link).1, "several descriptors");
}

#[test]
fn a_flood_of_regions_ends_at_the_limit() {
    let ((liar, mut link), region) = (Liar::linked(), sealed(1));
    liar.store(REGION_UPDATES, u64::MAX);
    for key in 0..4096 {
        liar.say(WAKE, 0, &[]);
        liar.say(OFFER, key, &[&region]);
        assert!(Seen::default().poll(&mut *link).unwrap());
    }
    liar.say(OFFER, 4096, &[&region]);
    assert_says(&until_broken(&mut *link).1, "4096 regions");
}

#[test]
fn a_short_region_is_not_read_past_its_end() {
    let (liar, mut link) = Liar::linked();
    liar.say(OFFER, 1, &[&sealed(4096)]);
    liar.store(REGION_UPDATES, 1);
    assert!(FetchBuffer::new(4097).fetch(&mut *link, 0, Place { key: 1, address: 0 }).unwrap());
    assert_says(&until_broken(&mut *link).1, "past the end");
}

#[test]
fn impossible_lengths_and_positions_break_the_link() {
    for header in [1 << 16, 1 << 16 | (MAX_MESSAGE as u64 + 1), 2 << 16 | 1, u64::MAX] {
        let (liar, mut link) = Liar::linked();
        liar.store(RING, header);
        assert_says(&until_broken(&mut *link).1, "impossible header");
    }
    for consumed in [2048, u64::MAX] {
        let (liar, mut link) = Liar::linked();
        liar.store(CONSUMED, consumed);
        let error = (0..3000).find_map(|_| link.send(b"x").err());
        assert_says(&error.unwrap(), "impossible position");
    }
}

#[test]
fn scribbling_gives_messages_of_a_valid_length_or_an_error() {
    let (mut delivered, mut broken) = (0, 0);
    for seed in 0..100 {
        let (mut random, (liar, mut link)) = (Rng::with_seed(seed), Liar::linked());
        let (mut seen, mut position) = (Seen::default(), 0);
        let outcome = (0..100).try_for_each(|_| {
            // Mostly plausible headers, so that the reader gets round the ring.
            let len = random.u64(1..MAX_MESSAGE as u64 + 100);
            liar.store(RING + position % 2048 * 64, (position + 1) << 16 | len);
            position += (len + 8).div_ceil(64);
            liar.store(RING + position % 2048 * 64, 0);
            let words = if random.u8(..10) == 0 { 64 } else { RINGS_LEN / 8 };
            let start = if random.bool() { 0 } else { RINGS_LEN / 2 };
            liar.store(
                (start + random.u64(..words) * 8) % RINGS_LEN,
                random.u64(..) >> random.u8(..64),
            );
            link.send(&vec![7; random.usize(1..4000)])?;
            link.arm();
            seen.poll(&mut *link).map(drop)
        });
        assert!(seen.messages.iter().all(|message| (1..=MAX_MESSAGE).contains(&message.len())));
        delivered += seen.messages.len();
        broken += usize::from(outcome.is_err());
    }
    assert!(delivered > 1000 && broken > 10, "{delivered} messages, {broken} errors");
}
