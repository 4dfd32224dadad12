//! Levels, facilities and streams.

use crate::{child, install, messages};

fn log_samples() {
    install();
    log::error!(target: "wd_core::buffer", "core-err");
    log::warn!(target: "wd_sched::ring", "sched-warn");
    log::warn!(target: "misc", "misc-warn");
    log::info!(target: "wd_comp", "comp-info");
    log::info!(target: "my_app::db", "own-info");
    log::debug!(target: "rpc", "rpc-any");
    log::debug!(target: "rpc::net", "rpc-net");
    log::trace!(target: "wd_rpc::call", "rpc-trace");
}

#[test]
fn variables_choose_the_records() {
    child::body(log_samples);
    let mask = |value| ("D_LOG_MASK", value);
    for (variables, expected) in [
        (&[][..], "core-err sched-warn misc-warn"),
        (&[mask(" ")], "core-err sched-warn misc-warn"),
        (&[mask("NOTE"), ("D_LOG_FLUSH", "emit")], "core-err sched-warn misc-warn"),
        (&[mask("info")], "core-err sched-warn misc-warn comp-info own-info"),
        (&[mask(" Err , RPC = dbug ,\r")], "core-err rpc-any rpc-net rpc-trace"),
        (&[mask("rpc=DEBUG,ERR")], "core-err"),
        (&[mask("CRIT,my_app=INFO,wd_comp=INFO,comp=ERR,hg=DEBUG")], "own-info"),
        (
            &[mask("EMRG,rpc=DEBUG,core=ERR"), ("DD_MASK", "Net, trace")],
            "core-err rpc-net rpc-trace",
        ),
        (&[mask("OFF,rpc=DEBUG"), ("DD_MASK", "any")], "rpc-any"),
        (&[mask("OFF,rpc=DEBUG"), ("DD_MASK", "io,ALL")], "rpc-any rpc-net rpc-trace"),
        (&[mask("INFO"), ("DD_SUBSYS", "SCHED, comp")], "sched-warn misc-warn comp-info"),
    ] {
        assert_eq!(messages(&child::run(".", variables)).join(" "), expected, "{variables:?}");
    }
}

#[test]
fn a_bad_value_is_named_and_its_variable_ignored() {
    child::body(log_samples);
    for (name, value, piece) in [
        ("D_LOG_MASK", "DEBUG,rpc=loud", "loud"),
        ("D_LOG_MASK", "shced=DEBUG", "shced"),
        ("DD_SUBSYS", "core,shced", "shced"),
        ("DD_MASK", "net,disk", "disk"),
        ("DD_STDERR", "7", "7"),
        ("D_LOG_FLUSH", "a\nb", "a\nb"),
        ("D_LOG_SIZE", "big", "big"),
        ("D_LOG_TRUNCATE", "maybe", "maybe"),
        ("D_LOG_STDERR_IN_LOG", "maybe", "maybe"),
        ("D_LOG_FILE", "absent/log", "absent/log"),
    ] {
        let log = child::run(".", &[(name, value)]);
        let lines = messages(&log);
        assert!(lines[0].starts_with(name) && lines[0].contains(&format!("{piece:?}")), "{log}");
        assert_eq!(lines[1..], ["core-err", "sched-warn", "misc-warn"]);
    }
}
