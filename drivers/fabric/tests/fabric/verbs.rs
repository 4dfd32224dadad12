//! The link contract on the kernel's soft RoCE. `.ci/full verbs` runs each test in a process of its own.

use std::{
    process::{Command, Stdio},
    ptr, thread,
    time::Duration,
};

use nix::{
    sys::resource::{Resource, setrlimit},
    unistd::{Uid, setuid},
};
use wd_core::link::{Access, Place, Transport};
use wd_driver_fabric::Fabric;

use crate::{fetches, messages, support::*};

fn verbs_pair() -> (End, End) {
    join(&Fabric::new(), &mut *listen(&Fabric::new(), VERBS))
}

#[test]
#[ignore = "needs the QEMU guest"]
fn fetches_on_verbs_in_guest() {
    fetches::fetch_random_ranges(&Fabric::new(), VERBS);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn messages_on_verbs_in_guest() {
    messages::exchange_between_sleepers(verbs_pair(), 600);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_write_to_offered_memory_is_refused_on_verbs_in_guest() {
    let (mut acceptor, (memory, bytes)) = (listen(&Fabric::new(), VERBS), patterned(4096));
    let uri = acceptor.uri();
    let mut writer = Command::new("verbs_peer");
    let writer = writer.args(uri.address().split(':')).stdout(Stdio::piped()).spawn().unwrap();
    let mut owner = accept(&mut *acceptor);
    let place = owner.link.register(&memory, Access::Offered).unwrap().unwrap();
    owner.say([place.key, place.address].map(u64::to_ne_bytes).as_flattened());
    let said = String::from_utf8(writer.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(said, "read done, write refused\n");
    // SAFETY: the peer has gone.
    assert!(unsafe { memory.bytes().as_ref() } == bytes);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_fetch_beyond_an_offer_or_after_it_fails_with_its_cause_on_verbs_in_guest() {
    let (memory, _) = patterned(8192);
    for is_withdrawn in [false, true] {
        let mut copy = [0; 100];
        let (mut owner, mut fetcher) = verbs_pair();
        let part = ptr::slice_from_raw_parts(memory.bytes().as_ptr().cast::<u8>(), 100);
        // SAFETY: the memory has these bytes.
        let place = unsafe { owner.link.offer(part, memory.clone()) }.unwrap().unwrap();
        if is_withdrawn {
            owner.link.deregister(place).unwrap();
        }
        let from = Place { address: place.address + u64::from(!is_withdrawn), ..place };
        assert!(fetcher.fetch(0, from, &mut copy));
        let error = fetcher.wait_for_error();
        assert!(error.cause().contains("remote access error"), "{error}");
        assert!(fetcher.link.quiesce() && copy == [0; 100]);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_low_memlock_limit_breaks_no_link_on_verbs_in_guest() {
    let ((large, _), (small, bytes)) = (patterned(8 << 20), patterned(1 << 20));
    let mut copy = vec![0; bytes.len()];
    // Two links' buffers and the small memory leave less than a destination needs.
    setrlimit(Resource::RLIMIT_MEMLOCK, 7 << 19, 7 << 19).unwrap();
    setuid(Uid::from_raw(65534)).unwrap();
    let (mut owner, mut fetcher) = verbs_pair();
    assert_eq!(owner.link.register(&large, Access::Offered).unwrap(), None);
    let place = owner.link.register(&small, Access::Offered).unwrap().unwrap();
    assert!(fetcher.fetch(0, place, &mut copy));
    fetcher.wait_for(|end| end.fetched == [0]);
    assert!(copy == bytes);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn last_words_outlast_a_close_on_verbs_in_guest() {
    let (mut stayer, mut leaver) = verbs_pair();
    // More than the peer has receives for, so the last are still on their way at the close.
    (0..24).for_each(|byte| leaver.say(&[byte; 200]));
    thread::scope(|scope| {
        scope.spawn(move || drop(leaver));
        thread::sleep(Duration::from_millis(20));
        stayer.wait_for_error();
    });
    assert_eq!(stayer.messages.len(), 24);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_closed_port_refuses_at_once_on_verbs_in_guest() {
    let uri = listen(&Fabric::new(), VERBS).uri();
    let error = Fabric::new().connect(&uri, TIMEOUT).err().unwrap();
    assert_eq!(error.io_error().map(|it| it.kind()), Some(std::io::ErrorKind::ConnectionRefused));
}
