//! The log file.

use std::{env, fs, process, thread};

use tempfile::{TempDir, tempdir};

use crate::{child, install, messages};

const FILE: (&str, &str) = ("D_LOG_FILE", "wd.log");

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap()
}

fn log_two() {
    install();
    log::warn!("one");
    log::error!("two");
}

#[test]
fn the_file_is_appended_to_or_truncated_and_grave_records_are_echoed() {
    child::body(log_two);
    let dir = tempdir().unwrap();
    assert_eq!(child::run(&dir, &[FILE]), "");
    let echoed = child::run(&dir, &[FILE, ("DD_STDERR", "err"), ("D_LOG_FILE_APPEND_PID", "0")]);
    assert_eq!(messages(&echoed), ["two"]);
    assert_eq!(messages(&read(&dir, "wd.log")), ["one", "two", "one", "two"]);
    child::run(&dir, &[FILE, ("D_LOG_TRUNCATE", "1")]);
    assert_eq!(messages(&read(&dir, "wd.log")), ["one", "two"]);
}

#[test]
fn the_pid_can_be_added_to_the_name() {
    child::body(|| {
        log_two();
        eprint!("{}", process::id());
    });
    let dir = tempdir().unwrap();
    let pid = child::run(&dir, &[FILE, ("D_LOG_FILE_APPEND_PID", "1")]);
    assert_eq!(messages(&read(&dir, &format!("wd.log{pid}"))), ["one", "two"]);
}

#[test]
fn a_full_file_is_rotated_and_stderr_follows() {
    child::body(|| {
        install();
        fs::create_dir("elsewhere").unwrap();
        env::set_current_dir("elsewhere").unwrap();
        (0..100).for_each(|number| log::warn!("{number}"));
        eprintln!("x: 100");
    });
    let dir = tempdir().unwrap();
    let variables =
        [FILE, ("D_LOG_SIZE", "1k"), ("D_LOG_STDERR_IN_LOG", "1"), ("DD_STDERR", "warn")];
    assert_eq!(child::run(&dir, &variables), "");
    let old = read(&dir, "wd.log.old");
    assert!((900..=1000).contains(&old.len()), "{old}");
    let both = old + &read(&dir, "wd.log");
    let numbers: Vec<u32> = messages(&both).iter().map(|text| text.parse().unwrap()).collect();
    assert_eq!(numbers, (numbers[0]..=100).collect::<Vec<_>>());
}

#[test]
fn racing_writers_lose_nothing_in_a_rotation() {
    child::body(|| {
        install();
        let write = || (0..500).for_each(|_| log::warn!("{:x<200}", ""));
        [(); 4].map(|()| thread::spawn(write)).into_iter().for_each(|done| done.join().unwrap());
    });
    let dir = tempdir().unwrap();
    // The lines fill more than one file and less than two.
    let run = || child::run(&dir, &[FILE, ("D_LOG_SIZE", "600k")]);
    thread::scope(|scope| {
        let test = thread::current().name().unwrap().to_owned();
        thread::Builder::new().name(test).spawn_scoped(scope, || assert_eq!(run(), "")).unwrap();
        assert_eq!(run(), "");
    });
    let both = read(&dir, "wd.log.old") + &read(&dir, "wd.log");
    assert!(messages(&both).iter().all(|message| *message == "x".repeat(200)));
    assert_eq!(both.lines().count(), 4000);
}

#[test]
fn a_file_that_was_moved_away_is_made_again() {
    child::body(|| {
        log_two();
        fs::rename("wd.log", "moved").unwrap();
        log::warn!("three");
    });
    let dir = tempdir().unwrap();
    child::run(&dir, &[FILE]);
    assert_eq!(messages(&read(&dir, "wd.log")), ["three"]);
}

#[test]
fn a_full_disk_is_reported_once() {
    child::body(log_two);
    let told = child::run(".", &[("D_LOG_FILE", "/dev/full")]);
    assert!(told.lines().count() == 1 && told.contains("No space left"), "{told}");
}

#[test]
fn a_pipe_that_nobody_reads_does_not_stop_the_program() {
    child::body(log_two);
    let dir = tempdir().unwrap();
    nix::unistd::mkfifo(&dir.path().join("wd.log"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let told = child::run(&dir, &[FILE]);
    assert!(told.contains("D_LOG_FILE: cannot open") && told.ends_with("two\n"), "{told}");
}

#[test]
#[ignore = "needs root, and a temporary directory that allows set-uid"]
fn a_set_uid_program_opens_no_file() {
    child::body(log_two);
    let dir = tempdir().unwrap();
    assert_eq!(messages(&child::run_set_uid(&dir, &[FILE])), ["one", "two"]);
    assert!(!dir.path().join("wd.log").exists());
}
