//! Facilities and debug streams, and how a log target names them.

use log::{Level, Metadata};

/// wd's, then those that only CaRT has.
pub(super) const FACILITIES: &[&str] = &[
    "core", "sched", "comp", "copy", "rpc", "remote", "capi", "cli", "cpu", "hisi", "idxd",
    "plugin", "shm", "fabric", "sim", "fi", "crt", "bulk", "corpc", "grp", "lm", "hg", "pmix",
    "st", "iv", "ctl", "misc", "mem", "swim", "clog",
];
pub(super) const STREAMS: &[&str] = &["any", "trace", "mem", "net", "io", "test"];

/// Where a record comes from.
pub(super) struct Target<'a> {
    pub(super) facility: &'a str,
    pub(super) stream: &'static str,
}

impl<'a> Target<'a> {
    pub(super) fn of(metadata: &Metadata<'a>) -> Self {
        let mut path = metadata.target().split("::");
        let facility = facility(path.next().unwrap_or_default());
        let unnamed = if metadata.level() == Level::Trace { "trace" } else { "any" };
        Self { facility, stream: path.next().and_then(stream).unwrap_or(unnamed) }
    }
}

/// The facility of a crate.
pub(super) fn facility(name: &str) -> &str {
    match name {
        "wd" => "cli",
        "" => "misc",
        _ => name.strip_prefix("wd_driver_").or(name.strip_prefix("wd_")).unwrap_or(name),
    }
}

pub(super) fn stream(name: &str) -> Option<&'static str> {
    STREAMS.iter().copied().find(|stream| stream.eq_ignore_ascii_case(name))
}
