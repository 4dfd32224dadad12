//! Interrupted files, and what `wd recv` does with their partial files.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{self, Command},
    sync::LazyLock,
    time::Duration,
};

use nix::sys::signal::Signal::{self, SIGCONT, SIGINT, SIGKILL, SIGSTOP};
use wd_copy::{Destination, Network, Region, Source};

use super::{listen, noise, send_in, shm, start, statistic};
use crate::{
    running::{Running, wait_until},
    sandbox::{Sandbox, WD},
};

const MIB: usize = 1 << 20;
const PARTIAL: &str = "out.wd-partial";

fn len_of(dir: &Sandbox, name: &str) -> usize {
    fs::metadata(dir.path(name)).map_or(0, |file| file.len() as usize)
}

/// A sender and a receiver in the middle of `in`. The sender is stopped.
fn begin(dir: &Sandbox, uri: &str, receiver_args: &str) -> (Running, Running) {
    let (receiver, uri) = listen(dir, uri, &format!("-o out -f {receiver_args}"));
    let mut command = dir.command("env", "--default-signal");
    command.arg(WD).args(["send", "in", &uri, "--chunk-size", "16K"]);
    let sender = Running::start(command.env("LD_PRELOAD", stopper()));
    let stat = format!("/proc/{}/stat", sender.id());
    wait_until("the sender stopped", || fs::read_to_string(&stat).unwrap().contains(") T "));
    wait_until("data arrived", || len_of(dir, PARTIAL) >= 2 * MIB);
    (sender, receiver)
}

/// A library that stops its process at the first read from 3 MiB into a file.
fn stopper() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stopper.so");
        // Another run of the tests may have the old one loaded.
        let new = library.with_extension(process::id().to_string());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/transfers/stopper.c");
        let mut cc = Command::new("cc");
        assert!(cc.args(["-shared", "-fPIC", source, "-o"]).arg(&new).status().unwrap().success());
        fs::rename(new, &library).unwrap();
        library
    });
    &LIBRARY
}

/// Ends one side with `signal`, and runs both again.
pub fn interrupt_and_resume(uri: &str, hits_receiver: bool, signal: Signal) {
    let (dir, data) = (Sandbox::new(), noise(6 * MIB));
    dir.write("in", &data);
    dir.write("out", "previous");
    let (sender, receiver) = begin(&dir, uri, if signal == SIGSTOP { "--timeout 2" } else { "" });
    if hits_receiver {
        receiver.signal(signal);
        receiver.finish();
        sender.signal(SIGCONT);
        sender.finish().exits(1, "unavailable");
    } else {
        sender.signal(signal);
        receiver.finish().exits(1, "out.wd-partial: run both commands again to resume");
    }
    assert_eq!(dir.names(), ["in", "out", PARTIAL]);
    assert_eq!(dir.read("out"), b"previous");
    assert_eq!(fs::metadata(dir.path(PARTIAL)).unwrap().mode() & 0o777, 0o600);
    let arrived = len_of(&dir, PARTIAL);
    let stats = send_in(&dir, uri, "");
    assert_eq!(statistic(&stats, "kept_bytes"), arrived);
    assert!(statistic(&stats, "wire_bytes") < data.len() - arrived + 100, "{stats}");
    assert!(dir.read("out") == data && dir.names() == ["in", "out"]);
}

#[test]
fn only_what_is_missing_is_sent_after_any_interruption() {
    for (hits_receiver, signal) in
        [(false, SIGSTOP), (false, SIGKILL), (true, SIGKILL), (true, SIGINT)]
    {
        interrupt_and_resume(&shm(), hits_receiver, signal);
    }
}

#[test]
fn a_partial_file_counts_only_where_it_equals_the_source() {
    let data = noise(3 * MIB + 5);
    let changed = |len: usize, at: usize| {
        let mut bytes = data[..len].to_vec();
        bytes[at] ^= 1;
        bytes
    };
    for (partial, kept, args) in [
        (data[..1].to_vec(), 1, ""),
        (data.clone(), data.len(), "--chunk-size 8M"),
        ([&data[..], b"more"].concat(), data.len(), ""),
        (changed(3 * MIB, 0), 2 * MIB, "--compress lz4"),
        (changed(3 * MIB, 2 * MIB - 1), 2 * MIB, "--chunk-size 4K"),
        (changed(MIB + 9, MIB + 8), MIB, ""),
        (vec![7; 5 * MIB], 0, ""),
    ] {
        let dir = Sandbox::new();
        dir.write("in", &data);
        dir.write(PARTIAL, partial);
        assert_eq!(statistic(&send_in(&dir, &shm(), args), "kept_bytes"), kept);
        assert!(dir.read("out") == data && dir.names() == ["in", "out"]);
    }
}

#[test]
fn a_partial_file_of_many_pages_is_resumed() {
    let dir = Sandbox::new();
    for name in ["in", PARTIAL] {
        let file = File::create(dir.path(name)).unwrap();
        (0..65).for_each(|block| file.write_all_at(&[block as u8; 4096], block << 20).unwrap());
    }
    let stats = send_in(&dir, &shm(), "");
    assert_eq!(statistic(&stats, "kept_bytes") + statistic(&stats, "hole_bytes"), 64 * MIB + 4096);
    dir.sh("cmp in out").succeeds();
}

#[test]
fn a_pipe_leaves_a_partial_file_alone_until_the_output_is_whole() {
    let dir = Sandbox::new();
    dir.write(PARTIAL, "earlier");
    let (sender, receiver) = super::begin(&dir, &shm(), "", "");
    sender.signal(SIGKILL);
    receiver.finish().exits(1, "unavailable");
    assert!(dir.names() == [PARTIAL] && dir.read(PARTIAL) == b"earlier");
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    dir.pipe(&format!("send - {uri}"), b"new").succeeds();
    receiver.finish().succeeds();
    assert!(dir.names() == ["out"] && dir.read("out") == b"new");
}

#[test]
fn a_planted_partial_file_is_refused_and_left_alone() {
    for (plant, cause) in [
        ("ln -s victim", "is a symbolic link"),
        ("ln -s absent", "is a symbolic link"),
        ("ln victim", "another hard link"),
        ("mkfifo", "not a regular file"),
        ("mkdir", "Is a directory"),
    ] {
        let dir = Sandbox::new();
        dir.sh(&format!("echo mine > victim; {plant} {PARTIAL}")).succeeds();
        start(&dir, &format!("recv {} -o out", shm())).finish().exits(1, cause);
        assert!(dir.names() == [PARTIAL, "victim"] && dir.read("victim") == b"mine\n");
    }
}

#[test]
fn a_link_that_is_planted_while_the_receiver_waits_fails_both_sides() {
    let dir = Sandbox::new();
    dir.write("in", noise(MIB));
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    symlink("victim", dir.path(PARTIAL)).unwrap();
    dir.wd(&format!("send in {uri}")).exits(1, "is a symbolic link");
    receiver.finish().exits(1, "is a symbolic link");
    assert_eq!(dir.names(), ["in", PARTIAL]);
}

#[test]
fn a_second_receiver_is_refused_and_a_replaced_partial_file_is_never_the_output() {
    let dir = Sandbox::new();
    dir.write("in", noise(4 * MIB));
    let (sender, receiver) = begin(&dir, &shm(), "--timeout 60");
    start(&dir, &format!("recv {} -o out", shm())).finish().exits(1, "another wd recv");
    dir.sh(&format!("rm {PARTIAL}; echo other > {PARTIAL}")).succeeds();
    sender.signal(SIGCONT);
    sender.finish().exits(1, "removed or replaced");
    receiver.finish().exits(1, "removed or replaced");
    assert!(dir.names() == ["in", PARTIAL] && dir.read(PARTIAL) == b"other\n");
}

#[test]
fn an_output_that_appears_meanwhile_stays_and_so_does_all_that_arrived() {
    let dir = Sandbox::new();
    dir.write("in", noise(MIB));
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    dir.write("out", "other");
    dir.wd(&format!("send in {uri}")).exits(1, "already exists");
    receiver.finish().exits(1, PARTIAL);
    assert_eq!(dir.read("out"), b"other");
    assert_eq!(fs::metadata(dir.path(PARTIAL)).unwrap().mode() & 0o777, 0o600);
    assert_eq!(statistic(&send_in(&dir, &shm(), ""), "kept_bytes"), MIB);
}

#[test]
fn a_resumed_file_gets_its_mode_and_the_longest_name_works() {
    let (dir, name, uri) = (Sandbox::new(), "é".repeat(127), shm());
    dir.write("in", noise(MIB));
    fs::set_permissions(dir.path("in"), Permissions::from_mode(0o644)).unwrap();
    let run = |limit| {
        dir.sh(&format!(
            "umask 022; trap '' XFSZ; $WD send in {uri} --wait 60 --stats --chunk-size 4K &
            (ulimit -f {limit}; exec $WD recv {uri} -o {name}); wait $!"
        ))
    };
    run("600").exits(1, ".wd-partial: run both commands again");
    let resumed = run("unlimited");
    assert!(statistic(&resumed.stderr(), "kept_bytes") >= 600 * 512);
    assert!(dir.read(&name) == noise(MIB) && dir.names().len() == 2);
    assert_eq!(fs::metadata(dir.path(&name)).unwrap().mode() & 0o777, 0o644);
}

#[test]
fn a_program_sends_plainly_to_wd_recv_and_receives_plainly_from_wd_send() {
    let (dir, network, data) = (Sandbox::new(), Network::new().unwrap(), noise(3 * MIB));
    dir.write(PARTIAL, "earlier");
    let (receiver, uri) = listen(&dir, &shm(), "-o out");
    network.connect(&uri).unwrap().send(0, data.clone()).wait().result.unwrap();
    receiver.finish().succeeds();
    assert!(dir.read("out") == data && dir.names() == ["out"]);

    File::options().write(true).open(dir.path("out")).unwrap().set_len(5 << 20).unwrap();
    let mut listener = network.listen(&uri).unwrap();
    let sender = start(&dir, &format!("send out {uri}"));
    let connection = listener.accept_connection(Duration::from_secs(60)).unwrap().unwrap();
    let room = Destination::from(Region::from(vec![1; 5 * MIB]));
    let finished = network.peer(connection).unwrap().receive(0, room).wait();
    assert!(finished.result.is_ok() && *finished.regions[0] == dir.read("out"));
    sender.finish().succeeds();
}

#[test]
fn records_that_do_not_make_the_file_are_refused() {
    let record = |kind: u8, len: u64| [&[kind][..], &len.to_le_bytes()].concat();
    for (records, cause) in [
        (record(1, 99), "do not make up"),
        (record(1, 101), "do not make up"),
        (record(2, 100), "never arrived"),
    ] {
        let (dir, network) = (Sandbox::new(), Network::new().unwrap());
        let (receiver, uri) = listen(&dir, &shm(), "-o out");
        let purpose = [&b"sized"[..], &100_u64.to_le_bytes(), &[1]].concat();
        let peer = network.peer(network.open(&uri, &purpose).unwrap()).unwrap();
        assert_eq!(peer.receive(1, Region::from(vec![0; 1])).wait().result.unwrap().bytes, 0);
        assert!(peer.send(2, Source::from(records)).wait().result.is_err());
        receiver.finish().exits(1, cause);
        assert_eq!(dir.names(), [""; 0]);
    }
}
