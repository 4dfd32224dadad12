use std::{ptr, sync::Arc, thread, time::Duration};

use wd_core::link::{Access, Fetch, Memory, Place};
use wd_driver_fabric::Fabric;

use crate::support::*;

/// More than a pair of sockets holds.
const LARGE: usize = 48 << 20;

fn offer(end: &mut End, memory: &Arc<Memory>) -> Place {
    end.link.register(memory, Access::Offered).unwrap().unwrap()
}

pub fn fetch_random_ranges(fabric: &Fabric, uri: &str) -> Place {
    let (memory, bytes) = patterned(5 << 20);
    let mut random = fastrand::Rng::with_seed(3);
    let lengths =
        (0..100).map(|index| if index % 25 == 0 { 4_500_000 } else { random.usize(1..20_000) });
    let mut copies: Vec<_> = lengths.map(|len| vec![0; len]).collect();
    let starts: Vec<_> =
        copies.iter().map(|copy| random.usize(..=bytes.len() - copy.len())).collect();
    let (mut owner, mut fetcher) = join(fabric, &mut *listen(fabric, uri));
    let place = offer(&mut owner, &memory);
    for (tag, (copy, &start)) in (0..).zip(copies.iter_mut().zip(&starts)) {
        let from = Place { address: place.address + start as u64, ..place };
        while !fetcher.fetch(tag, from, copy) {
            let before = fetcher.fetched.len();
            drive(&mut owner, &mut fetcher, |end| end.fetched.len() > before);
        }
    }
    let landing = Arc::new(Memory::new(bytes.len()).unwrap());
    let whole = Fetch::new(100, place, landing.bytes().as_ptr());
    drive(&mut owner, &mut fetcher, |end| end.fetched.len() == 100);
    // SAFETY: the memory is left alone until the fetch is reported.
    assert!(unsafe { fetcher.link.fetch(whole) }.unwrap());
    drive(&mut owner, &mut fetcher, |end| end.fetched.len() == 101);
    fetcher.fetched.sort();
    assert!(fetcher.fetched.iter().copied().eq(0..=100));
    assert!(copies.iter().zip(starts).all(|(copy, start)| bytes[start..].starts_with(copy)));
    // SAFETY: the fetch has been reported.
    assert!(unsafe { landing.bytes().as_ref() } == bytes);
    owner.say(&[5; 300]);
    drive(&mut owner, &mut fetcher, |end| end.messages == [[5; 300]]);
    assert!(fetcher.link.quiesce() && owner.link.quiesce());
    place
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_fetches_any_range() {
    assert!(fetch_random_ranges(&Fabric::new(), LOOPBACK).key > 1 << 24);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_fetches_under_the_registration_rules_of_verbs() {
    assert_ne!(fetch_random_ranges(&Fabric::new().register_as_verbs(true), LOOPBACK).address, 0);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_breaks_only_the_link_that_fetches_what_it_was_not_offered() {
    let fabric = Fabric::new();
    let (memory, bytes) = patterned(4096);
    let mut copy = [0; 4096];
    let mut acceptor = listen(&fabric, LOOPBACK);
    let (mut good_owner, mut good) = join(&fabric, &mut *acceptor);
    let elsewhere = offer(&mut good_owner, &memory);
    for case in 0..6 {
        let (mut owner, mut fetcher) = join(&fabric, &mut *acceptor);
        let place = offer(&mut owner, &memory);
        let from = match case {
            0 => Place { key: place.key ^ 1, ..place },
            1 => Place { address: place.address + 1, ..place },
            2 => Place { address: 1 << 62, ..place },
            3 => elsewhere,
            4 => {
                let (start, keeper) = (memory.bytes().as_ptr().cast::<u8>(), memory.clone());
                // SAFETY: the memory has these bytes, and one more.
                unsafe { owner.link.offer(ptr::slice_from_raw_parts(start, 4095), keeper) }
                    .unwrap()
                    .unwrap()
            }
            _ => owner.link.deregister(place).map(|()| place).unwrap(),
        };
        assert!(fetcher.fetch(0, from, &mut copy));
        until(|| owner.poll().is_err() & fetcher.poll().is_err());
        assert!(fetcher.link.quiesce() && fetcher.fetched.is_empty() && copy == [0; 4096]);
    }
    assert!(good.fetch(0, elsewhere, &mut copy));
    drive(&mut good_owner, &mut good, |end| end.fetched == [0]);
    assert!(copy[..] == bytes);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_keeps_deregistered_memory_until_its_responses_have_ended() {
    let (memory, bytes) = patterned(24 << 20);
    let mut copy = vec![0; bytes.len()];
    let (mut owner, mut fetcher) = pair();
    let place = offer(&mut owner, &memory);
    assert!(fetcher.fetch(0, place, &mut copy));
    fetcher.say(b"all is asked for");
    owner.wait_for(|end| !end.messages.is_empty());
    owner.link.deregister(place).unwrap();
    let kept = Arc::downgrade(&memory);
    drop(memory);
    (0..50).for_each(|_| assert!(owner.poll().is_ok()));
    assert!(kept.strong_count() > 0);
    drive(&mut owner, &mut fetcher, |end| end.fetched == [0] && kept.strong_count() == 0);
    assert!(copy == bytes && fetcher.messages.is_empty());
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_wakes_a_response_that_waits_for_room_and_lets_messages_through() {
    let (memory, bytes) = patterned(LARGE);
    let mut copy = vec![0; LARGE];
    let (mut owner, mut fetcher) = pair();
    assert!(fetcher.fetch(0, offer(&mut owner, &memory), &mut copy));
    fetcher.say(b"ping");
    thread::scope(|scope| {
        scope.spawn(|| {
            owner.wait_for(|end| end.messages.len() == 1);
            owner.say(b"pong");
            owner.wait_for(|end| end.messages.len() == 2);
        });
        thread::sleep(Duration::from_millis(100));
        fetcher.wait_for(|end| !end.messages.is_empty());
        assert!(fetcher.fetched.is_empty());
        fetcher.wait_for(|end| end.fetched == [0]);
        fetcher.say(b"done");
    });
    assert!(copy == bytes);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_quiesce_ends_a_fetch_from_either_side() {
    let (memory, _) = patterned(LARGE);
    for owner_leaves in [true, false] {
        let mut copy = vec![0; LARGE];
        let (mut owner, mut fetcher) = pair();
        assert!(fetcher.fetch(0, offer(&mut owner, &memory), &mut copy));
        for _ in 0..3 {
            owner.poll().unwrap();
            fetcher.poll().unwrap();
        }
        if owner_leaves {
            assert!(owner.link.quiesce());
            fetcher.wait_for_error();
        }
        assert!(fetcher.link.quiesce());
        let snapshot = copy.clone();
        owner.wait_for_error();
        assert!(fetcher.poll().is_err() && fetcher.fetched.is_empty());
        assert!(copy == snapshot && copy[0] != 0 && copy[LARGE - 1] == 0);
        assert_eq!(Arc::strong_count(&memory), 1);
    }
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_fetches_through_the_sockets_provider() {
    fetch_random_ranges(&Fabric::new(), "sockets://127.0.0.1:0");
}
