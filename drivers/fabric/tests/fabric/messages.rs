use std::{thread, time::Duration};

use wd_core::{ErrorKind, link::MAX_MESSAGE};

use crate::support::*;

#[test]
#[ignore = "needs libfabric"]
fn fabric_messages_arrive_whole_and_in_order_between_sleepers() {
    exchange_between_sleepers(pair(), 4000);
}

pub fn exchange_between_sleepers((mut receiver, mut sender): (End, End), count: usize) {
    let mut random = fastrand::Rng::with_seed(7);
    let lengths = [1, 8, 126, 127, 9000, MAX_MESSAGE];
    let messages: Vec<_> =
        (0..count).map(|index| vec![index as u8; lengths[random.usize(..6)]]).collect();
    thread::scope(|scope| {
        scope.spawn(|| {
            for message in &messages {
                until(|| {
                    sender.link.send(message).unwrap() || sender.step().map(|()| false).unwrap()
                });
                if random.bool() {
                    sender.link.flush().unwrap();
                }
            }
            sender.link.flush().unwrap();
            sender.wait_for(|end| end.messages == [b"thanks"]);
        });
        // The sender meanwhile runs out of room, and sleeps.
        thread::sleep(Duration::from_millis(100));
        receiver.wait_for(|end| end.messages.len() == messages.len());
        receiver.say(b"thanks");
    });
    assert!(receiver.messages == messages);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_refuses_messages_once_a_deaf_peer_is_full() {
    for len in [100, MAX_MESSAGE] {
        let (mut deaf, mut sender) = pair();
        let (message, mut count) = (vec![1; len], 0);
        while sender.link.send(&message).unwrap() {
            sender.link.flush().unwrap();
            sender.poll().unwrap();
            count += 1;
            assert!(count * len < 48 << 20, "more was queued than sockets hold");
        }
        drive(&mut sender, &mut deaf, |end| end.messages.len() == count);
        assert!(sender.link.send(&message).unwrap());
    }
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_delivers_last_words_before_the_error() {
    for talks_back in [false, true] {
        let (mut stayer, mut leaver) = pair();
        stayer.say(b"never read");
        (0..200).for_each(|byte| leaver.say(&[byte; 200]));
        drop(leaver);
        if talks_back {
            (0..3).for_each(|_| stayer.say(&[0; 500]));
        }
        let error = stayer.wait_for_error();
        assert_eq!(stayer.messages.len(), 200, "talks back: {talks_back}");
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.cause().contains(&stayer.link.peer()), "{error}");
        assert!(stayer.link.send(b"late").is_err() && stayer.link.quiesce());
    }
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_leaves_an_idle_link_asleep() {
    let (mut one, mut other) = pair();
    other.say(&[1; 1000]);
    one.wait_for(|end| !end.messages.is_empty());
    for end in [&mut one, &mut other] {
        let is_asleep = (0..10).any(|_| {
            !end.poll().unwrap()
                && end.link.arm().is_some_and(|it| !turns_readable(it, Duration::from_millis(100)))
        });
        assert!(is_asleep);
    }
    let descriptor = one.link.arm().unwrap();
    drop(other);
    assert!(turns_readable(descriptor, TIMEOUT));
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_refuses_empty_and_overlong_messages() {
    for len in [0, MAX_MESSAGE + 1] {
        assert_eq!(pair().0.link.send(&vec![0; len]).unwrap_err().kind(), ErrorKind::Limit);
    }
}
