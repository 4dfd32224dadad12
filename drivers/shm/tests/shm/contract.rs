//! Each promise of `Link`, with both ends on one thread.

use std::{os::fd::AsFd, sync::Arc};

use wd_core::{
    ErrorKind,
    link::{Access, MAX_MESSAGE, Memory, Place},
};

use crate::support::*;

#[test]
fn a_flush_wakes_only_a_peer_that_has_armed() {
    let (mut a, mut b) = pair();
    let fd = b.arm().unwrap().try_clone_to_owned().unwrap();
    let is_woken = || is_readable(fd.as_fd());
    assert!(!is_woken());
    for is_armed in [true, false] {
        assert!(a.send(b"x").unwrap());
        a.flush().unwrap();
        assert_eq!(is_woken(), is_armed);
        assert_eq!(wait_for(&mut *b, 1).messages, [b"x"]);
        assert!(!is_woken());
    }
    assert!(a.send(b"y").unwrap());
    assert!(b.arm().is_none());
}

#[test]
fn a_refused_sender_is_told_of_room() {
    for len in [1, 1000, MAX_MESSAGE] {
        for arms_first in [true, false] {
            let ((mut a, mut b), message) = (pair(), noise(1, len));
            let sent = (0..).take_while(|_| a.send(&message).unwrap()).count();
            if arms_first {
                let fd = a.arm().unwrap();
                assert!(!is_readable(fd));
                wait_for(&mut *b, sent);
                assert!(is_readable(fd));
            } else {
                wait_for(&mut *b, sent);
                assert!(a.arm().is_none());
            }
            assert!(a.send(&message).unwrap());
        }
    }
}

#[test]
fn old_bytes_never_pass_for_a_message() {
    let (mut a, mut b) = pair();
    // Every word looks like the header that its cell will have on the next lap.
    let header = |word: u64| ((2048 + (word + 1) / 8 + 1) << 16 | 1).to_ne_bytes();
    assert!(a.send(&(0..1000).flat_map(header).collect::<Vec<u8>>()).unwrap());
    wait_for(&mut *b, 1);
    for count in 0..5000u32 {
        assert!(a.send(&count.to_le_bytes()).unwrap());
        assert_eq!(wait_for(&mut *b, 1).messages, [count.to_le_bytes()]);
    }
}

#[test]
fn lengths_out_of_range_are_refused() {
    for len in [0, MAX_MESSAGE + 1] {
        assert_says(&pair().0.send(&vec![0; len]).unwrap_err(), "1 byte to 16 KiB");
    }
    for len in [0, (64 << 20) + 1] {
        let result = FetchBuffer::new(len).fetch(&mut *pair().0, 0, Place { key: 1, address: 0 });
        assert_says(&result.unwrap_err(), "1 byte to 64 MiB");
    }
}

#[test]
fn a_long_fetch_goes_in_steps_with_messages_between() {
    let data = noise(2, (5 << 20) + 3);
    for tag in [0, 1] {
        let ((mut a, mut b), landing) = (pair(), FetchBuffer::new(data.len() - 7));
        let place = offer(&mut *a, &data);
        assert!(
            landing.fetch(&mut *b, tag, Place { address: place.address + 7, ..place }).unwrap()
        );
        let mut seen = Seen::default();
        assert!(seen.poll(&mut *b).unwrap() && b.arm().is_none());
        assert!(a.send(b"between").unwrap() && seen.poll(&mut *b).unwrap());
        assert_eq!((seen.messages.len(), seen.fetched.len()), (1, 0));
        assert_eq!(wait_for(&mut *b, 1).fetched, [tag]);
        assert!(landing.bytes() == data[7..]);
    }
}

#[test]
fn too_many_fetches_are_refused_until_some_finish() {
    let (mut a, mut b) = pair();
    let place = offer(&mut *a, b"x");
    let count =
        (0..).take_while(|&tag| FetchBuffer::new(1).fetch(&mut *b, tag, place).unwrap()).count();
    assert_eq!(wait_for(&mut *b, count).fetched, Vec::from_iter(0..1024));
    assert!(FetchBuffer::new(1).fetch(&mut *b, 0, place).unwrap());
}

#[test]
fn a_fetch_reaches_only_what_is_offered() {
    for case in 0..5 {
        let (mut a, mut b) = pair();
        let (offered, withdrawn) = (offer(&mut *a, &[1; 100]), offer(&mut *a, &[2; 100]));
        let private = a.register(&Arc::new(Memory::new(100).unwrap()), Access::Landing);
        Seen::default().poll(&mut *b).unwrap();
        a.deregister(withdrawn).unwrap();
        let (from, words) = [
            (withdrawn, "not offered"),
            (private.unwrap().unwrap(), "not offered"),
            (Place { key: 99, address: 0 }, "not offered"),
            (Place { address: 91, ..offered }, "past the end"),
            (Place { address: u64::MAX - 3, ..offered }, "past the end"),
        ][case];
        let landing = FetchBuffer::new(10);
        assert!(landing.fetch(&mut *b, 0, from).unwrap());
        let (seen, error) = until_broken(&mut *b);
        assert_says(&error, words);
        assert_eq!((seen, landing.bytes()), (Seen::default(), vec![0; 10]));
        assert_says(&b.send(b"x").unwrap_err(), words);
        assert_says(&until_broken(&mut *a).1, "closed the link");
    }
}

#[test]
fn more_offers_than_the_socket_holds_arrive_without_a_lost_wake_up() {
    let ((mut a, mut b), filler) = (pair(), Arc::new(Memory::new(1).unwrap()));
    let places: Vec<_> =
        (1..4096).map(|_| a.register(&filler, Access::Offered).unwrap().unwrap()).collect();
    let last = offer(&mut *a, b"last");
    assert_eq!(a.register(&filler, Access::Offered).unwrap(), None);

    let (landing, mut seen) = (FetchBuffer::new(4), Seen::default());
    assert!(landing.fetch(&mut *b, 0, last).unwrap());
    while seen.fetched.is_empty() {
        while Seen::default().poll(&mut *a).unwrap() {}
        let armed = a.arm();
        while seen.poll(&mut *b).unwrap() {}
        assert!(!seen.fetched.is_empty() || armed.is_none_or(is_readable));
    }
    assert_eq!(landing.bytes(), b"last");
    a.deregister(places[0]).unwrap();
    assert!(a.register(&filler, Access::Offered).unwrap().is_some());
    assert_says(&a.deregister(places[0]).unwrap_err(), "not registered");
}

#[test]
fn no_fetch_succeeds_once_its_source_has_quiesced() {
    let (mut a, mut b) = pair();
    let place = offer(&mut *a, b"data");
    assert!(a.send(b"go").unwrap() && FetchBuffer::new(4).fetch(&mut *b, 0, place).unwrap());
    Seen::default().poll(&mut *b).unwrap();

    // The source quiesces in the middle of a poll, after that has found the link open.
    assert!(a.send(b"go").unwrap() && FetchBuffer::new(4).fetch(&mut *b, 1, place).unwrap());
    let mut events = 0;
    let outcome = b.poll(&mut |_| events += usize::from(a.quiesce()));
    assert_eq!((outcome.unwrap(), events), (true, 1));
    let (seen, error) = until_broken(&mut *b);
    assert_eq!((seen, error.kind()), (Seen::default(), ErrorKind::Unavailable));
}

#[test]
fn nothing_lands_after_quiesce() {
    let ((mut a, mut b), landing) = (pair(), FetchBuffer::new(4));
    assert!(landing.fetch(&mut *b, 0, offer(&mut *a, b"data")).unwrap() && b.quiesce());
    assert_says(&until_broken(&mut *b).1, "is closed");
    assert_eq!(landing.bytes(), [0; 4]);
}

#[test]
fn last_messages_come_before_the_error_even_for_an_end_that_sends() {
    let (mut a, mut b) = pair();
    assert!((0..200).all(|count| a.send(&[count]).unwrap()) && a.arm().is_some());
    assert!(b.arm().is_none());
    drop(a);
    assert!(b.send(b"too late").unwrap());
    b.flush().unwrap();
    offer(&mut *b, b"too late");
    let (seen, error) = until_broken(&mut *b);
    assert_eq!(seen.messages, Vec::from_iter((0..200).map(|count| [count])));
    assert_says(&error, "closed the link");
}
