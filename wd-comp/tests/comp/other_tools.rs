//! wd against programs that it shares no code path with.

use std::{
    io::Write,
    process::{Command, Stdio},
    thread,
};

use wd_comp::{Codec, Format};

use crate::data::*;

pub fn filter(command: &[&str], input: &[u8]) -> Vec<u8> {
    let mut child = Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input).unwrap());
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command:?} failed");
    output.stdout
}

const TOOLS: [(Format, &[&str]); 4] = [
    (Format::Gzip, &["gzip"]),
    (Format::Zlib, &["pigz", "-z"]),
    (Format::Zstd, &["zstd", "-q"]),
    (Format::Lz4, &["lz4", "-q"]),
];

#[test]
#[ignore = "needs gzip, pigz, zstd and lz4"]
fn each_reads_what_the_other_writes() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (format, tool) in TOOLS {
        for len in [0, 1, rng.usize(..70_000), rng.usize(..MIB), rng.usize(3 * MIB..6 * MIB)] {
            let (plain, level) = (mixed(rng.u64(..), len), rng.i32(1..=9));
            let codec = Codec::builder(format).level(level).build().unwrap();
            for ours in [codec.compress(&plain).unwrap(), pack_stream(&codec, &plain[..])] {
                assert!(filter(&[tool, &["-dc"]].concat(), &ours) == plain, "{format} {len}");
            }
            let theirs = filter(&[tool, &["-c", &format!("-{level}")]].concat(), &plain);
            assert!(codec.decompress(&theirs).unwrap() == plain, "{format} {len}");
            assert!(unpack_stream(&codec, dribble(&theirs, 9000)).unwrap() == plain);
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn zlib_reads_joined_raw_deflate() {
    let plain = mixed(2, 3 * MIB + 5);
    let script =
        "import sys, zlib; sys.stdout.buffer.write(zlib.decompress(sys.stdin.buffer.read(), -15))";
    let packed = pack_stream(&codec(Format::Deflate), &plain[..]);
    assert!(filter(&["python3", "-c", script], &packed) == plain);
}
