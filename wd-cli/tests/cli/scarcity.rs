//! The command finishes with little disk space, memory, threads or descriptors, and on
//! non-blocking streams.

use std::{
    fs,
    io::{self, Read, Write},
    os::fd::AsFd,
};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::{
    running::{Running, wait_until},
    sandbox::{FORMATS, LARGE, Sandbox, WD, text},
    shim::Fault,
};

#[test]
fn sources_that_wait_for_a_sync_give_up_their_room() {
    for (len, errno) in [(50_000, libc::ENOSPC), (200_000, libc::EDQUOT)] {
        let (dir, data) = (Sandbox::new(), text(len));
        (0..40).for_each(|index| dir.write(index.to_string(), &data));
        let (names, disk) = (dir.names(), Fault::Disk(41 * len, errno));
        dir.wd_with(disk, "compress -r .").succeeds();
        dir.wd_with(disk, "decompress -r .").succeeds();
        dir.wd_with(Fault::Disk(40 * len + 100, errno), "compress -r .").exits(1, "cannot write");
        assert_eq!(dir.names(), names);
        assert!(names.iter().all(|name| dir.read(name) == data));
    }
}

#[test]
fn a_tree_round_trips_with_three_free_descriptors_or_more() {
    let (dir, data) = (Sandbox::new(), text(LARGE / 3));
    let name = |index: usize| format!("t/{}{}/{index}", "d/".repeat(index / 8), index % 3);
    let content = |index: usize| &data[..if index % 25 == 24 { data.len() } else { index }];
    for index in 0..50 {
        fs::create_dir_all(dir.path(name(index)).parent().unwrap()).unwrap();
        dir.write(name(index), content(index));
    }
    for limit in [6, 8, 12, 15, 16, 24, 36] {
        let both = r#""$WD" compress -rp4 t; "$WD" decompress -rp4 t"#;
        dir.sh(&format!("ulimit -n {limit}; {both}")).succeeds();
        assert!((0..50).all(|index| dir.read(name(index)) == content(index)));
    }
}

#[test]
fn the_work_goes_on_when_threads_cannot_start() {
    // zstd starts threads only for more than one job.
    let (dir, data) = (Sandbox::new(), text(3 * LARGE));
    dir.write("a", &data);
    (0..20).for_each(|index| dir.write(index.to_string(), "hello"));
    for threads in [0, 1, 3].map(Fault::Threads) {
        for format in FORMATS.map(|(format, _)| format).into_iter().chain(["bgzf"]) {
            dir.wd_with(threads, &format!("compress -1 -rp4 --format {format} .")).succeeds();
            dir.wd_with(threads, "decompress -rp4 .").succeeds();
            assert!(dir.read("a") == data && dir.read("19") == b"hello", "{format}, {threads:?}");
        }
    }
}

#[test]
fn every_format_round_trips_under_a_limit_on_memory() {
    let (dir, data) = (Sandbox::new(), text(LARGE).repeat(10));
    dir.write("a", &data);
    for (limit, threads) in
        [("-v 1000000", 16), ("-v 200000", 64), ("-v 60000", 4), ("-d 30000", 16)]
    {
        for format in ["gzip", "bgzf", "zstd", "lz4"] {
            dir.sh(&format!(
                r#"ulimit -c 0; ulimit {limit}
                   "$WD" compress -1 -p{threads} --format {format} a; "$WD" decompress -p{threads} a.*"#
            ))
            .succeeds();
            assert!(dir.names() == ["a"] && dir.read("a") == data, "{format}, {limit}");
        }
    }
}

fn stop_blocking(end: impl AsFd) {
    fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
}

/// Waits until the command sleeps, as on a stream that is not ready, or has ended.
fn wait_for_a_pause(command: &Running) {
    wait_until("the command paused", || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", command.id())).unwrap();
        stat.contains(") S ") || stat.contains(") Z ")
    });
}

#[test]
fn stdin_need_not_block() {
    let dir = Sandbox::new();
    let (reader, mut writer) = io::pipe().unwrap();
    stop_blocking(&reader);
    let command = Running::start(dir.command(WD, "compress").stdin(reader));
    wait_for_a_pause(&command);
    writer.write_all(b"hello").unwrap();
    drop(writer);
    assert_eq!(dir.pipe("decompress", &command.finish().succeeds()).succeeds(), b"hello");
}

#[test]
fn stdout_and_stderr_need_not_block() {
    let (dir, data) = (Sandbox::new(), text(100_000));
    dir.write("a.gz", dir.pipe("compress", &data).succeeds());
    let missing = b"wd: b.gz: cannot open: No such file or directory (os error 2)\n";
    for (args, expected) in [("decompress -c a.gz", &data[..]), ("decompress b.gz", missing)] {
        let (mut reader, mut writer) = io::pipe().unwrap();
        stop_blocking(&writer);
        let full: usize = std::iter::from_fn(|| writer.write(&[0; 4096]).ok()).sum();
        let command = Running::start(
            dir.command(WD, args).stdout(writer.try_clone().unwrap()).stderr(writer),
        );
        wait_for_a_pause(&command);
        let mut written = Vec::new();
        reader.read_to_end(&mut written).unwrap();
        assert!(written[full..] == *expected, "{args}");
    }
}
