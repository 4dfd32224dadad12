//! A forked child of a client. It is alone in its binary, so that no other test's thread holds a lock.
#![allow(unsafe_code)]

use std::{process, thread, time::Duration};

use nix::{
    libc,
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, alarm, fork},
};
use wd_comp::{Codec, Engine, Format, Preference};
use wd_remote::{Network, Remote, Server};

#[test]
fn a_child_connects_anew_and_leaves_its_parents_links_alone() {
    let uri = format!("shm://wd-remote-fork-{}", process::id());
    let server = Server::builder(&Engine::builder().build().unwrap()).listen(&uri).build().unwrap();
    let remote = Remote::follow(&Network::new().unwrap(), [&uri]).unwrap();
    let engine = Engine::builder().driver(remote).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    let gzip = gzip.engine(&engine).build().unwrap();
    let packed = gzip.compress(b"hello").unwrap();
    // Until the threads that have just worked are asleep.
    thread::sleep(Duration::from_millis(100));

    // SAFETY: the child uses only wd, which allows that, and ends without running exit handlers.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            alarm::set(60);
            let is_right = gzip.compress(b"hello").is_ok_and(|again| again == packed);
            drop((gzip, engine));
            // SAFETY: it has no precondition.
            unsafe { libc::_exit((!is_right).into()) }
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 0));
        }
    }
    assert_eq!(gzip.compress(b"hello").unwrap(), packed);
    assert_eq!(server.engine().stats().by_driver()[0].1.requests, 3);
}
