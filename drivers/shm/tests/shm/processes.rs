//! Real second processes. Each test starts itself again to play the other part.
#![allow(unsafe_code)]

use std::{
    env,
    fs::File,
    process::{Child, Command, Stdio},
    thread,
};

use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{SigHandler, Signal, signal},
        wait::{WaitStatus, waitpid},
    },
    unistd::{ForkResult, Uid, fork, setuid},
};
use wd_core::link::{Audience, Place, Transport, Uri};
use wd_driver_shm::Shm;

use crate::support::*;

const VARIABLE: &str = "WD_TEST_PEER_URI";
const NOBODY: Uid = Uid::from_raw(65534);

/// The URI that the parent passed, if this process is the child.
fn parents_uri() -> Option<Uri> {
    env::var(VARIABLE).ok().map(|uri| uri.parse().unwrap())
}

fn start_child(uri: &Uri) -> Child {
    Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"])
        .env(VARIABLE, uri.to_string())
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
fn a_killed_peer_is_noticed_after_its_last_message() {
    let data = noise(6, 100_000);
    if let Some(uri) = parents_uri() {
        let mut links = [connect(&uri), connect(&uri)];
        let place = offer(&mut *links[0], &data);
        assert!(
            links[1].send(b"last").unwrap() && links[0].send(&place.key.to_le_bytes()).unwrap()
        );
        links[0].flush().unwrap();
        return thread::sleep(TIMEOUT);
    }
    let mut acceptor = listen();
    let mut child = start_child(&acceptor.uri());
    let (mut sleeper, mut spinner) = (accept(&mut *acceptor), accept(&mut *acceptor));
    assert!(sleeper.peer().contains(&format!("process {} ", child.id())));
    let key = u64::from_le_bytes(wait_for(&mut *sleeper, 1).messages[0][..].try_into().unwrap());
    let landing = FetchBuffer::new(data.len());
    assert!(landing.fetch(&mut *sleeper, 1, Place { key, address: 0 }).unwrap());
    wait_for(&mut *sleeper, 1);
    assert!(landing.bytes() == data);

    let armed = sleeper.arm();
    child.kill().unwrap();
    child.wait().unwrap();
    sleep(Some(armed.unwrap()));
    assert_says(&until_broken(&mut *sleeper).1, "went away");
    let (seen, error) = until_broken(&mut *spinner);
    assert_eq!(seen.messages, [b"last"]);
    assert_says(&error, "went away");
}

#[test]
fn a_forked_child_that_drops_its_copies_breaks_nothing() {
    let (mut acceptor, (mut a, mut b)) = (listen(), pair());
    // SAFETY: the child only frees memory, which the C library allows, and closes descriptors.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            drop((acceptor, a, b));
            // SAFETY: it ends the process at once.
            unsafe { libc::_exit(0) }
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        }
    }
    let fd = b.arm().unwrap();
    assert!(!is_readable(fd) && a.send(b"alive").unwrap());
    a.flush().unwrap();
    assert!(is_readable(fd));
    assert_eq!(wait_for(&mut *b, 1).messages, [b"alive"]);
    let _caller = connect(&acceptor.uri());
    accept(&mut *acceptor);
}

#[test]
fn writing_to_a_closed_peer_raises_no_signal() {
    if parents_uri().is_none() {
        return assert!(start_child(&fresh_uri()).wait().unwrap().success());
    }
    // SAFETY: the default action runs no code of ours.
    unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
    let (mut a, mut b) = pair();
    assert!(b.arm().is_some());
    drop(b);
    assert!(a.send(b"x").unwrap());
    a.flush().unwrap();
    offer(&mut *a, b"x");
}

#[test]
fn a_listener_out_of_descriptors_turns_callers_away_and_recovers() {
    if parents_uri().is_none() {
        return assert!(start_child(&fresh_uri()).wait().unwrap().success());
    }
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    let mut acceptor = listen();
    let mut unlucky = connect(&acceptor.uri());
    let hoard: Vec<_> = (0..64).map_while(|_| File::open("/dev/null").ok()).collect();
    assert!(acceptor.accept().unwrap().is_none() && !is_readable(acceptor.arm().unwrap()));
    assert_says(&until_broken(&mut *unlucky).1, "went away");
    drop(hoard);
    let _lucky = connect(&acceptor.uri());
    accept(&mut *acceptor);
}

#[test]
#[ignore = "needs root, to become another user"]
fn other_users_need_the_consent_of_both_ends() {
    let public = |private: &Uri| format!("{private}-public").parse::<Uri>().unwrap();
    if let Some(private) = parents_uri() {
        setuid(NOBODY).unwrap();
        let error = Shm::new().connect(&public(&private), TIMEOUT).err().unwrap();
        assert_says(&error, "belongs to another user (0)");
        let trusting = Shm::new().connect_to_other_users(true);
        let mut refused = trusting.connect(&private, TIMEOUT).unwrap();
        assert_says(&until_broken(&mut *refused).1, "admits only user 0");
        let mut link = trusting.connect(&public(&private), TIMEOUT).unwrap();
        return assert!(link.send(b"admitted").unwrap());
    }
    let mut private = listen();
    let mut public = Shm::new().listen(&public(&private.uri()), Audience::Anyone).unwrap();
    let mut child = start_child(&private.uri());
    sleep(private.arm());
    assert!(private.accept().unwrap().is_none());
    let mut link = accept(&mut *public);
    assert!(child.wait().unwrap().success());
    assert!(link.peer().ends_with("of user 65534"));
    assert_eq!(wait_for(&mut *link, 1).messages, [b"admitted"]);
}
