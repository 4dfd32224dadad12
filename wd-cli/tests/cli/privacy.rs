//! The command behind a relay on loopback, and beside another user.

use std::{
    fs::{self, Permissions},
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    thread,
};

use nix::{sys::signal::Signal, unistd::geteuid};

use crate::{
    running::Running,
    sandbox::{Sandbox, WD, run, text},
};

const LOOPBACK: &str = "tcp://127.0.0.1:0";
const LEN: usize = 300_000;

/// Passes up to eight connections on to `uri`. Where a caller's stream reaches `altered`, it changes
/// five bytes in a way that keeps any CRC-32 over them. Gives its address, and all that callers sent.
fn relay(uri: &str, altered: Option<usize>) -> (String, Arc<Mutex<Vec<u8>>>) {
    const GENERATOR: [u8; 5] = [0x41, 0x06, 0x71, 0xdb, 0x01];
    let (listener, seen) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    let (target, record) = (uri.strip_prefix("tcp://").unwrap().to_owned(), seen.clone());
    let pass = |mut from: TcpStream,
                mut to: TcpStream,
                altered: Option<usize>,
                seen: Arc<Mutex<Vec<u8>>>| {
        let (mut room, mut offset) = (vec![0; 1 << 16], 0);
        while let Ok(len @ 1..) = from.read(&mut room) {
            seen.lock().unwrap().extend(&room[..len]);
            for (at, byte) in (offset..).zip(&mut room[..len]) {
                let index = altered.and_then(|start| usize::checked_sub(at, start));
                *byte ^= index.and_then(|index| GENERATOR.get(index)).unwrap_or(&0);
            }
            offset += len;
            if to.write_all(&room[..len]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::spawn(move || {
        for caller in listener.incoming().take(8).flatten() {
            let (server, record) = (TcpStream::connect(&target).unwrap(), record.clone());
            let back = (server.try_clone().unwrap(), caller.try_clone().unwrap());
            thread::spawn(move || pass(caller, server, altered, record));
            thread::spawn(move || pass(back.0, back.1, None, Arc::default()));
        }
    });
    (address, seen)
}

fn sandbox() -> Sandbox {
    let dir = Sandbox::new();
    dir.write_key("key", [1; 32]);
    dir.write("in", text(LEN));
    dir
}

fn start(dir: &Sandbox, args: &str) -> Running {
    Running::start(&mut dir.command(WD, args))
}

#[test]
#[ignore = "needs libfabric"]
fn a_relay_reads_only_a_plaintext_fabric() {
    for (flags, is_shown) in [("--key-file key", false), ("", false), ("--plaintext", true)] {
        let dir = sandbox();
        let mut receiver = start(&dir, &format!("recv {LOOPBACK} -o out {flags}"));
        let (uri, seen) = relay(&receiver.address(), None);
        dir.wd(&format!("send in {uri} {flags}")).succeeds();
        receiver.finish().succeeds();
        assert!(dir.read("out") == text(LEN));
        let seen = seen.lock().unwrap();
        assert_eq!(
            (seen.len() > LEN, seen.windows(7).any(|it| it == b" costs ")),
            (true, is_shown)
        );
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_change_on_the_fabric_that_keeps_the_crc_fails_both_sides() {
    let dir = sandbox();
    let mut receiver = start(&dir, &format!("recv {LOOPBACK} -o out --key-file key"));
    let (uri, _) = relay(&receiver.address(), Some(LEN / 2));
    dir.wd(&format!("send in {uri} --key-file key")).exits(1, "altered");
    receiver.finish().exits(1, "altered");
    assert_eq!(dir.names(), ["in", "key"]);
}

#[test]
#[ignore = "needs libfabric"]
fn a_change_on_the_fabric_never_reaches_a_server_s_output() {
    let dir = sandbox();
    let mut server = start(&dir, &format!("serve {LOOPBACK} --key-file key"));
    let (uri, _) = relay(&server.address(), Some(LEN / 2));
    // With no check of the result, only the link stands in the way.
    let flags = format!("--remote {uri} --key-file key --no-verify --engine hardware");
    assert_eq!(dir.wd(&format!("compress in {flags}")).0.status.code(), Some(1));
    assert_eq!(dir.names(), ["in", "key"]);
    server.signal(Signal::SIGTERM);
    server.finish().exits(0, "a chunk failed authentication");
}

#[test]
#[ignore = "needs libfabric"]
fn a_fabric_server_that_is_out_of_descriptors_says_so_to_both_sides() {
    let dir = sandbox();
    let limited = |limit: &str| {
        let mut command = dir.command("prlimit", &format!("--nofile={limit}"));
        Running::start(command.arg(WD).args(["serve", LOOPBACK, "--key-file", "key"]))
    };
    let hold = |uri: &str| {
        let network = wd_rpc::Network::builder().key(wd_rpc::Key::new(&[1; 32]).unwrap());
        let network = network.build().unwrap();
        let purpose = [&b"rpc"[..], &[0; 18]].concat();
        (0..10).map(|_| network.open(uri, &purpose)).collect::<Result<Vec<_>, _>>()
    };
    let mut raised = limited("60:200");
    assert_eq!(hold(&raised.address()).unwrap().len(), 10);

    let mut server = limited("60:60");
    let uri = server.address();
    let error = hold(&uri).unwrap_err();
    assert!(error.cause().contains("out of file descriptors"), "{error}");
    crate::running::wait_until("it served again", || {
        dir.wd(&format!("ctl list {uri} --key-file key")).0.status.success()
    });
    server.signal(Signal::SIGTERM);
    server.finish().exits(0, "out of file descriptors");
}

/// Runs wd as a user who owns nothing, from a copy that this user can reach.
fn as_stranger(dir: &Sandbox, args: &str) -> std::process::Command {
    fs::set_permissions(dir.path(""), Permissions::from_mode(0o1777)).unwrap();
    if !dir.path("wd").exists() {
        fs::copy(WD, dir.path("wd")).unwrap();
    }
    let sudo = if geteuid().is_root() { "" } else { "sudo -n" };
    let become_stranger = "setpriv --reuid 65532 --regid 65532 --clear-groups timeout 60";
    dir.command("env", &format!("-u WD_LIBFABRIC {sudo} {become_stranger} ./wd {args}"))
}

#[test]
#[ignore = "needs libfabric, root or sudo, and setpriv"]
fn with_no_key_loopback_admits_no_other_user_in_either_direction() {
    const CAUSE: &str = "only the same user";
    let dir = sandbox();
    let (mut receiver, mut server) = (
        start(&dir, &format!("recv {LOOPBACK} -o out")),
        start(&dir, &format!("serve {LOOPBACK}")),
    );
    let uri = receiver.address();
    run(&mut as_stranger(&dir, &format!("send in {uri}")), b"").exits(1, CAUSE);
    let steer = format!("ctl policy round-robin {}", server.address());
    run(&mut as_stranger(&dir, &steer), b"").exits(1, CAUSE);
    dir.wd(&format!("send in {uri}")).succeeds();
    receiver.finish().exits(0, CAUSE);

    let mut receiver = Running::start(&mut as_stranger(&dir, &format!("recv {LOOPBACK} -o -")));
    let uri = receiver.address();
    dir.wd(&format!("send in {uri}")).exits(1, CAUSE);
    run(&mut as_stranger(&dir, &format!("send - {uri}")), b"its own").succeeds();
    assert_eq!(receiver.finish().exits(0, CAUSE), b"its own");
}

#[test]
#[ignore = "needs root or sudo"]
fn an_attach_file_that_another_user_could_have_planted_is_refused() {
    let (dir, sudo) = (Sandbox::new(), if geteuid().is_root() { "" } else { "sudo -n" });
    dir.sh(&format!(
        "mkdir -m 1777 shared; mkdir -m 755 own shared/sub
        for folder in own shared shared/sub; do
            printf 'name team\\nsize 0\\nall\\n' > $folder/file
            chmod 644 $folder/file
        done
        cp own/file own/mine; ln -s ../own/mine shared/link; ln -s ../shared/file own/link
        {sudo} chown -h 65532 own/file shared/file shared/link shared/sub"
    ))
    .succeeds();
    for path in ["shared/file", "shared/link", "shared/sub/file", "own/link"] {
        dir.wd(&format!("ctl list {path}")).exits(1, "belongs to user 65532");
    }
    dir.wd("ctl list own/file").exits(1, "has no members");
    dir.sh(&format!("{sudo} rm -r shared")).succeeds();
}

#[test]
fn a_key_file_or_a_shared_attach_file_that_others_can_write_is_refused() {
    let dir = sandbox();
    for mode in [0o640, 0o604, 0o620, 0o602] {
        fs::set_permissions(dir.path("key"), Permissions::from_mode(mode)).unwrap();
        dir.wd("send in shm://absent --key-file key").exits(1, "run: chmod 600 key");
    }
    dir.sh("chmod 1777 .; chmod 666 in; $WD ctl list in").exits(1, "other users can write it");
    dir.sh("chmod 755 .; $WD ctl list in").exits(1, "run: chmod go-w");
}

#[test]
fn a_listener_does_not_start_with_keys_that_would_admit_the_wrong_callers() {
    let dir = sandbox();
    dir.sh(
        "umask 077; sed 's/$/\\r/' key > same; timeout 60 $WD serve shm://unused --key-file key \
            --control-key-file same",
    )
    .exits(1, "the control key must differ");
}

#[test]
#[ignore = "needs libfabric"]
fn a_listener_does_not_start_with_a_user_key_that_others_can_reach() {
    for (damage, cause) in [("644 $state/key", "chmod 600"), ("775 $state", "give it mode 700")] {
        let script = format!(
            "umask 077; export HOME=$PWD; state=.local/state/wd; mkdir -p $state; cp key $state
            chmod {damage}; timeout 60 $WD recv tcp://127.0.0.1:0 -o out"
        );
        sandbox().sh(&script).exits(1, cause);
    }
}
