use std::{
    env, mem,
    process::{Child, Command, Stdio},
    ptr, thread,
};

use wd_core::{
    ErrorKind,
    link::{Access, Audience, Place, Transport},
};
use wd_driver_fabric::Fabric;

use crate::support::*;

const ROLE: &str = "WD_TEST_FABRIC_CHILD";

/// Runs the calling test again in a new process, which finds `role` in its environment.
fn rerun(role: &str) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(ROLE, role).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_reports_a_killed_peer_and_not_its_unfinished_fetch() {
    const LEN: usize = 40 << 20;
    if let Ok(uri) = env::var(ROLE) {
        let mut end = End::new(Fabric::new().connect(&uri.parse().unwrap(), TIMEOUT).unwrap());
        // A program that outlives its parent must not keep the connection open.
        let mut heir = Command::new("cat").spawn().unwrap();
        let place = end.link.register(&patterned(LEN).0, Access::Offered).unwrap().unwrap();
        end.say(&place.key.to_le_bytes());
        end.wait_for(|end| !end.messages.is_empty());
        // SAFETY: it touches no memory.
        unsafe { libc::raise(libc::SIGKILL) };
        heir.wait().unwrap();
    }
    let mut copy = vec![0; LEN];
    let mut acceptor = listen(&Fabric::new(), LOOPBACK);
    let mut child = rerun(&acceptor.uri().to_string());
    // `cat` ends when this is closed.
    let _input = child.stdin.take();
    let mut end = accept(&mut *acceptor);
    end.wait_for(|end| !end.messages.is_empty());
    let key = u64::from_le_bytes(end.messages[0][..].try_into().unwrap());
    assert!(end.fetch(0, Place { key, address: 0 }, &mut copy));
    end.say(b"die");
    child.wait().unwrap();
    assert_eq!(end.wait_for_error().kind(), ErrorKind::Unavailable);
    assert!(end.link.quiesce() && end.fetched.is_empty() && copy[0] != 0);
}

fn handlers() -> Vec<usize> {
    // SAFETY: zero is a valid action, and the call only fills it in.
    let handler = |signal| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    };
    (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).map(handler).collect()
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_leaves_signals_alone() {
    if env::var_os(ROLE).is_none() {
        return assert!(rerun("fresh").wait().unwrap().success());
    }
    extern "C" fn on_interrupt(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGINT, on_interrupt as *const () as usize) };
    let before = handlers();
    // Explaining a refusal wakes every provider.
    assert!(
        Fabric::new().listen(&"absent://127.0.0.1:0".parse().unwrap(), Audience::Local).is_err()
    );
    drop(pair());
    assert_eq!(handlers(), before);
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_raises_no_sigpipe() {
    let Ok(role) = env::var(ROLE) else {
        return assert!(rerun("sender").wait().unwrap().success());
    };
    if let Ok(uri) = role.parse() {
        let _link = Fabric::new().connect(&uri, TIMEOUT).unwrap();
        std::process::exit(0);
    }
    // SAFETY: it is the default.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let mut acceptor = listen(&Fabric::new(), LOOPBACK);
    let mut child = rerun(&acceptor.uri().to_string());
    let mut end = accept(&mut *acceptor);
    assert!(child.wait().unwrap().success());
    for len in [1, 1000, 1, 1000] {
        end.say(&vec![0; len]);
    }
    assert_eq!(end.wait_for_error().kind(), ErrorKind::Unavailable);
}
