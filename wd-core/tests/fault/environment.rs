//! `D_FI_CONFIG`.

use std::fs;

use tempfile::TempDir;
use wd_core::fault::{self, Point};

use crate::child;

/// Starts twice, and tells what happened each time.
fn start_twice() {
    for _ in 0..2 {
        match fault::init_from_env() {
            Ok(()) => eprint!("{} ", Point::new("once", 1).fires().is_some()),
            Err(error) => eprintln!("{error}"),
        }
    }
    eprint!("on={}", fault::is_enabled());
}

fn files() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("good"), "fault_config: [{name: once, max_faults: 1}]").unwrap();
    fs::write(dir.path().join("bad"), "seed: x").unwrap();
    dir
}

#[test]
fn the_file_is_loaded_once_and_turns_the_switch_on() {
    child::body(start_twice);
    let dir = files();
    assert_eq!(child::run(&dir, &[("D_FI_CONFIG", "good")]), "true false on=true");
    assert_eq!(child::run(&dir, &[("D_FI_CONFIG", "")]), "false false on=false");
    assert_eq!(child::run(&dir, &[]), "false false on=false");
    for (file, message) in
        [("bad", "D_FI_CONFIG: \"bad\", line 1"), ("absent", "D_FI_CONFIG: cannot read \"absent\"")]
    {
        let told = child::run(&dir, &[("D_FI_CONFIG", file)]);
        assert!(told.matches(message).count() == 2 && told.ends_with("on=false"), "{told}");
    }
}

#[test]
#[ignore = "needs root, and a temporary directory that allows set-uid"]
fn a_set_uid_program_ignores_the_variable() {
    child::body(start_twice);
    assert_eq!(child::run_set_uid(files(), &[("D_FI_CONFIG", "good")]), "false false on=false");
}
