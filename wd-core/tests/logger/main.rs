//! The logger. A process has only one, so each case runs in a child.

#[path = "../fault/child.rs"]
mod child;
mod file;
mod filter;
mod fork;

use wd_core::logger::Logger;

fn install() {
    let logger = Logger::from_env(&["my_app"]);
    for problem in logger.problems() {
        eprintln!("problem: {}", problem.cause());
    }
    logger.install().unwrap();
}

/// Each line without its time, ids, level and facility.
fn messages(log: &str) -> Vec<&str> {
    log.lines().map(|line| line.split_once(": ").unwrap().1).collect()
}

#[test]
fn a_record_is_one_line_with_control_characters_escaped() {
    child::body(|| {
        install();
        log::error!(target: "wd_driver_hisi::queue", "é\nforged\r\x1b[2J\u{2028}");
        assert!(Logger::from_env(&[]).install().is_err());
    });
    let log = child::run(".", &[]);
    let (time, rest) = log.split_once(" [").unwrap();
    assert!(humantime::parse_rfc3339(time).is_ok(), "{time}");
    assert_eq!(rest.split_once("] ").unwrap().1, "ERR  hisi: é\\nforged\\r\\u{1b}[2J\\u{2028}\n");
}
