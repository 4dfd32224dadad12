//! The variables that the library reads.

use std::{
    fmt::Display,
    io::{self, Write},
};

use wd_comp::Preference;
use wd_core::trusted_var;

const MAX_THREADS: usize = 64;

/// zlib's calls cannot report a bad setting, and a guest must not stop its host. So this prints the
/// cause, and the library goes on with a default.
pub(crate) fn complain(cause: impl Display) {
    let _ = writeln!(io::stderr(), "wd's libz: {cause}");
}

pub(crate) fn preference() -> Preference {
    read("WD_ENGINE", "auto, cpu or hardware", |word| match word {
        "auto" => Some(Preference::Auto),
        "cpu" => Some(Preference::CpuOnly),
        "hardware" => Some(Preference::PreferHardware),
        _ => None,
    })
    .unwrap_or_default()
}

pub(crate) fn threads() -> usize {
    let parse = |word: &str| word.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    read("WD_ZLIB_THREADS", format_args!("a number from 1 to {MAX_THREADS}"), parse).unwrap_or(1)
}

pub(crate) fn prints_stats() -> bool {
    read("WD_ZLIB_STATS", "0 or 1", |word| matches!(word, "0" | "1").then(|| word == "1"))
        .unwrap_or(false)
}

fn read<T>(name: &str, expected: impl Display, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let value = trusted_var(name)?;
    let word = value.to_string_lossy().trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
    let parsed = parse(&word);
    if parsed.is_none() && !word.is_empty() {
        complain(format_args!("{name}: {value:?}: expected {expected}"));
    }
    parsed
}
