use std::{
    io::{BufRead, BufReader},
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::sandbox::{Sandbox, WD};

fn report(args: &str) -> Value {
    let json = Sandbox::new().wd(&format!("bench copy --json --seconds 0.05 {args}")).succeeds();
    serde_json::from_slice(&json).unwrap()
}

fn number(object: &Value, key: &str) -> f64 {
    object[key].as_f64().unwrap_or_else(|| panic!("no {key} in {object}"))
}

fn check_link(link: &str) {
    for (size, bytes) in [("1", 1), ("301k", 301 << 10)] {
        let report = report(&format!("--link {link} --size {size} --chunk-size 64K"));
        assert!(report["link"] == link.to_lowercase() && report["size_bytes"] == bytes, "{report}");
        let ratio = number(&report, "gb_per_s") / number(&report, "memcpy_gb_per_s");
        assert!((ratio / number(&report, "over_memcpy") - 1.0).abs() < 1e-9, "{report}");
        assert_eq!(report["waiting_cpu_percent"].is_number(), link != "local");
    }
}

#[test]
fn local_copies_and_shared_memory_stand_beside_memcpy() {
    check_link("local");
    check_link("SHM");
}

#[test]
#[ignore = "needs libfabric"]
fn tcp_stands_beside_memcpy() {
    check_link("tcp");
}

#[test]
fn overlap_reports_the_sleeps_within_each_arm() {
    let report = report("--overlap --chunk-size 64K");
    assert_eq!(report["size_bytes"], 32 << 16);
    for arm in ["serial", "overlapped"] {
        let slept_ms = 32e-3 * number(&report["overlap"], &format!("{arm}_sleep_us_per_chunk"));
        let total_ms = number(&report["overlap"], &format!("{arm}_ms"));
        assert!(0.0 < slept_ms && slept_ms < total_ms, "{report}");
    }
}

#[test]
fn the_table_has_every_figure() {
    let table = Sandbox::new().wd("bench copy --overlap --chunk-size 4K --seconds 0.05").prints();
    for start in ["shm ", "memcpy ", "a waiting receiver", "afterwards", "overlapped", "ratio"] {
        assert!(table.lines().any(|line| line.starts_with(start)), "{start} in {table}");
    }
}

#[test]
fn unusable_settings_are_errors() {
    let dir = Sandbox::new();
    dir.wd("bench copy --size 0").exits(1, "at least 1 byte");
    dir.wd("bench copy --size lots").exits(1, "whole number");
    dir.wd("bench copy --size 9P").exits(1, "do not fit");
    dir.wd("bench copy --chunk-size 1").exits(1, "from 4 KiB to 64 MiB");
    dir.wd("bench copy --overlap --link local").exits(1, "--overlap needs");
    dir.wd("bench copy --overlap --size 1M").exits(1, "cannot be used with");
}

#[test]
fn a_receiver_ends_when_its_parent_is_gone() {
    let (dir, uri) = (Sandbox::new(), format!("shm://orphan-{}", std::process::id()));
    let mut child = dir.command(WD, &format!("bench copy-receiver {uri} 1")).spawn().unwrap();
    let listening = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(listening.contains(&uri), "{listening}");
    drop(child.stdin.take());
    let deadline = Instant::now() + Duration::from_secs(20);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    assert!(child.wait().unwrap().success());
}
