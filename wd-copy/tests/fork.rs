//! Alone in its process, so that no other test holds a lock at the fork.
#![allow(unsafe_code)]

#[path = "transfer/rig.rs"]
#[expect(dead_code)]
mod rig;

use std::{panic, thread};

use rig::*;
use wd_copy::{Destination, Network, Peer};

/// Moves bytes between two new peers, and checks that a worker has run the callback.
fn use_it(network: &Network) -> (Peer, Peer) {
    let (uri, caller) = (new_uri(), network.clone());
    let mut listener = network.listen(&uri).unwrap();
    let caller = thread::spawn(move || caller.connect(&uri).unwrap());
    let (a, b) = (listener.accept().unwrap(), caller.join().unwrap());
    let on_worker = Destination::stream(|_| match thread::current().name() {
        Some("wd-callback") => Ok(()),
        other => Err(format!("it ran on {other:?}").into()),
    });
    for transfer in [a.send(1, noise(1, 9 * CHUNK)), b.receive(1, on_worker)] {
        finish(transfer).result.unwrap();
    }
    assert_eq!(network.counters().connections_opened, 2);
    (a, b)
}

fn in_child(work: impl FnOnce()) {
    // SAFETY: the child runs only wd, which allows that, and the alarm ends it if it hangs.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(100);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(work)).is_err().into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn a_forked_child_gets_threads_and_counters_of_its_own() {
    let network = small().callback_workers(2).build().unwrap();
    let (a, b) = use_it(&network);
    in_child(|| {
        let _peers = use_it(&network);
        in_child(|| drop(use_it(&network)));
    });
    round_trip(&a, &b);
}
