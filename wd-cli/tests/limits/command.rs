//! The numbers in the command's flags and variables.

use std::fs::File;

use crate::{
    caps::{Caps, SMALL},
    rig::{MIB, new_uri},
    sandbox::{Sandbox, text},
};

/// No flag takes these.
const NONSENSE: [&str; 4] = ["-1", "nan", "1e999", "99999999999999999999999999999999999999999"];
const U64_MAX: &str = "18446744073709551615";

/// `#` in `script` stands for each of `values`, and of the nonsense.
#[track_caller]
fn refuses(script: &str, values: &[&str], cause: &str) {
    let dir = Sandbox::new();
    // A server that starts after all must not outlive the test.
    let script = script.replace("wd ", "timeout 60 \"$WD\" ").replace("URI", &new_uri());
    for value in values {
        dir.sh(&script.replace('#', value)).exits(1, cause);
    }
    for value in NONSENSE {
        dir.sh(&script.replace('#', value)).exits(1, value);
    }
}

#[test]
fn flags_of_compress() {
    SMALL.run(|| {
        refuses("wd compress --threads=#", &["0", "1025", U64_MAX], "1 to 1024");
        refuses("wd decompress --max-window-bits=#", &["9", "32"], "10..=31");
        refuses("wd decompress --max-output=#", &["16384P"], "below 2^64");
        let dir = Sandbox::new();
        dir.wd("compress --level=2147483647").exits(1, "0 to 12");
        dir.wd("compress -99999999999999999999").exits(1, "99999999999999999999");
        dir.write("a", text(MIB));
        dir.sh(&format!(
            r#""$WD" compress -p2 <a | "$WD" decompress -p2 --max-output {U64_MAX} | cmp - a"#
        ))
        .succeeds();
    });
}

#[test]
fn the_most_threads() {
    Caps { mib: 4096, ..SMALL }.run(|| {
        let dir = Sandbox::new();
        dir.write("a", text(2 * MIB));
        for format in ["gzip", "bgzf", "zstd", "lz4"] {
            dir.sh(&format!(r#""$WD" compress -1 -p1024 --format {format} <a | "$WD" decompress -p1024 | cmp - a"#)).succeeds();
        }
    });
}

#[test]
fn dictionary() {
    SMALL.run(|| {
        let dir = Sandbox::new();
        let resize = |len| File::create(dir.path("d")).unwrap().set_len(len as u64).unwrap();
        resize(32 * MIB);
        let packed = dir.pipe("compress --format zstd --dict d", b"hello").succeeds();
        assert_eq!(dir.pipe("decompress --dict d", &packed).prints(), "hello");
        resize(2048 * MIB);
        dir.wd("compress --format zstd --dict d").exits(1, "out of memory");
        resize(2048 * MIB + 1);
        dir.wd("compress --format zstd --dict d").exits(1, "2 GiB");
        dir.wd("compress --format zstd --dict /dev/zero").exits(1, "32 MiB");
    });
}

#[test]
fn flags_of_the_network() {
    SMALL.run(|| {
        refuses("wd send - URI --chunk-size=#", &["4095", "65537K", U64_MAX], "4 KiB to 64 MiB");
        refuses("wd send - URI --timeout=#", &["0", "86401", "1e19"], "10 ms to a day");
        refuses("wd send - URI --wait=#", &[], "");
        refuses("wd serve URI --max-input=#", &["0", "1025M", U64_MAX], "1 GiB");
        refuses("wd serve URI --max-output=#", &["0", "1025M", U64_MAX], "1 GiB");
        refuses("wd serve URI --memory=#", &["0"], "must not be 0");
        refuses("wd serve URI --client-memory=#", &["0"], "must not be 0");
        refuses("wd serve URI --drain-timeout=#", &[], "");
        refuses("wd ctl list URI --rank=#", &["4294967295"], "4294967295");
        refuses("wd ctl fault set 1 URI --interval=#", &["4294967296"], "4294967295");
    });
}

#[test]
fn flags_of_the_benchmarks_and_checks() {
    SMALL.run(|| {
        refuses("wd bench copy --size=#", &["1P", U64_MAX], "do not fit");
        refuses("wd bench copy --size 4K --chunk-size=#", &["1", U64_MAX], "4 KiB to 64 MiB");
        refuses("wd bench rpc --inflight=#", &["0", "257"], "1..=256");
        refuses("wd bench rpc --servers=#", &["0", "17"], "1..=16");
        refuses("wd driver check none.so --timeout=#", &["1e19"], "none.so");
        for benchmark in ["comp", "copy", "rpc", "sched"] {
            refuses(&format!("wd bench {benchmark} --seconds=#"), &["0", "1e20"], "above 0");
        }
    });
}

#[test]
fn variables() {
    SMALL.run(|| {
        let polled = "WD_COMP_ASYNC_POLL_EN=1 WD_COMP_ASYNC_POLL_NUM=";
        for list in ["WD_COMP_CTX_NUM=async-comp:", polled] {
            refuses(&format!("{list}#@0 wd compress"), &["0", "1025", U64_MAX], "1 to 1024");
            refuses(&format!("{list}1@# wd compress"), &["1024", U64_MAX], "0 to 1023");
            Sandbox::new().sh(&format!(r#"{list}1024@1023 "$WD" compress"#)).exits(0, "");
        }
        for size in NONSENSE.into_iter().chain(["18446744073709551615G"]) {
            let script = format!(r#"D_LOG_FILE=log D_LOG_SIZE={size} "$WD" compress"#);
            Sandbox::new().sh(&script).exits(0, "D_LOG_SIZE");
        }
    });
}
