//! Seeded traffic, checked against what was sent.

use std::{collections::VecDeque, thread};

use fastrand::Rng;
use wd_core::link::{Link, MAX_MESSAGE, Place};

use crate::support::*;

fn some_message<'a>(random: &mut Rng, pool: &'a [u8]) -> &'a [u8] {
    let longest = [56, 130, 2000, MAX_MESSAGE][random.usize(..4)];
    &pool[random.usize(..MAX_MESSAGE)..][..random.usize(1..=longest)]
}

#[test]
fn any_order_of_calls_delivers_what_was_sent() {
    let pool = noise(3, 2 * MAX_MESSAGE);
    for seed in 0..20 {
        let (mut random, (mut a, mut b)) = (Rng::with_seed(seed), pair());
        let (mut sent, mut fetches, mut seen) = (Vec::new(), VecDeque::new(), Seen::default());
        let poll_weight = random.u32(1..40);
        for tag in 0..1000 {
            let bytes = some_message(&mut random, &pool);
            match random.u32(..100 + poll_weight) {
                0..90 => sent.extend(a.send(bytes).unwrap().then_some(bytes)),
                90..94 => a.flush().unwrap(),
                94..97 => drop([a.arm(), b.arm()]),
                97..100 => {
                    let (place, skip) = (offer(&mut *a, bytes), random.usize(..bytes.len()));
                    let landing = FetchBuffer::new(bytes.len() - skip);
                    let from = Place { address: place.address + skip as u64, ..place };
                    assert!(landing.fetch(&mut *b, tag, from).unwrap());
                    fetches.push_back((tag, place, landing, &bytes[skip..]));
                }
                _ => drop(seen.poll(&mut *b).unwrap()),
            }
            while tag == 999 && seen.poll(&mut *b).unwrap() {}
            for done in seen.fetched.drain(..) {
                let (tag, place, landing, expected) = fetches.pop_front().unwrap();
                assert!(done == tag && landing.bytes() == expected, "seed {seed}");
                a.deregister(place).unwrap();
            }
        }
        assert!(fetches.is_empty() && seen.messages == sent, "seed {seed}");
    }
}

/// Sends `count` messages and checks as many, at most `window` ahead, sleeping whenever it can.
fn converse(link: &mut dyn Link, count: usize, window: usize) {
    let (pool, mut random) = (noise(4, 2 * MAX_MESSAGE), Rng::with_seed(5));
    let messages: Vec<_> = (0..count).map(|_| some_message(&mut random, &pool)).collect();
    let (mut sent, mut seen) = (0, Seen::default());
    loop {
        while sent < count.min(seen.messages.len() + window) && link.send(messages[sent]).unwrap() {
            sent += 1;
        }
        link.flush().unwrap();
        if sent == count && seen.messages.len() == count {
            break;
        }
        if !seen.poll(link).unwrap() {
            sleep(link.arm());
        }
    }
    assert!(seen.messages == messages);
}

#[test]
fn two_threads_that_sleep_at_every_chance_lose_no_wake_up() {
    for window in [1, 5000] {
        let (mut a, mut b) = pair();
        thread::scope(|scope| {
            scope.spawn(|| converse(&mut *a, 5000, window));
            converse(&mut *b, 5000, window);
        });
    }
}
