//! A source goes only when its output can stand in for it.

use std::{fs, os::unix::process::ExitStatusExt};

use crate::{
    sandbox::{LARGE, Sandbox, text},
    shim::Fault,
};

const BGZF_END: usize = 28;
/// It also puts the modification time back, so only the time of the last status change tells.
pub const REWRITE: &str =
    "touch -r a .time; sleep 0.02; printf X 1<> a; touch -r .time a; rm .time";

/// Alone and in a batch, `name` is decompressed to `plain`, and stays with a warning.
#[track_caller]
fn assert_stays(name: &str, packed: &[u8], flags: &str, plain: &[u8], cause: &str) {
    for others in [0, 20] {
        let dir = Sandbox::new();
        dir.write("dict", text(3000));
        dir.write(name, packed);
        let other = dir.pipe("compress", b"hello").succeeds();
        let others: Vec<_> = (0..others).map(|index| format!("{index}.gz")).collect();
        others.iter().for_each(|name| dir.write(name, &other));
        let finished = dir.wd(&format!("decompress {flags} {name} {}", others.join(" ")));
        assert!(finished.stderr().ends_with("; not removed\n"), "{}", finished.stderr());
        finished.exits(2, cause);
        assert!(dir.read(name) == packed && dir.read("a") == plain);
        assert!(others.iter().all(|name| !dir.path(name).exists()));
    }
}

#[test]
fn an_unread_member_keeps_the_source() {
    for len in [1000, LARGE] {
        let member = Sandbox::new().pipe("compress", &text(len)).succeeds();
        let mut packed = member.repeat(2);
        packed[member.len()] ^= 1;
        assert_stays("a.gz", &packed, "", &text(len), "trailing garbage");
    }
}

#[test]
fn zero_padding_goes_with_the_source() {
    let dir = Sandbox::new();
    dir.write("a.gz", [dir.pipe("compress", b"hello").succeeds(), vec![0; 512]].concat());
    dir.wd("decompress a.gz").succeeds();
    assert_eq!(dir.names(), ["a"]);
}

#[test]
fn bgzf_without_its_end_keeps_the_source() {
    let dir = Sandbox::new();
    for len in [1000, LARGE] {
        let whole = dir.pipe("compress --format bgzf", &text(len)).succeeds();
        let cut = &whole[..whole.len() - BGZF_END];
        assert_stays("a.gz", cut, "", &text(len), "probably truncated");
        assert!(dir.pipe("decompress", cut).exits(2, "probably truncated") == text(len));
        dir.pipe("decompress -t", cut).exits(2, "probably truncated");
        dir.pipe("decompress -t", &whole).succeeds();
    }
}

#[test]
fn legacy_lz4_keeps_the_source() {
    let packed = b"\x02\x21\x4c\x18\x06\0\0\0\x50hello";
    assert_stays("a.lz4", packed, "", b"hello", "marks no end");
    assert_eq!(Sandbox::new().pipe("decompress", packed).succeeds(), b"hello");
}

#[test]
fn a_dictionary_needs_a_checksum_for_the_source_to_go() {
    let (dir, data) = (Sandbox::new(), text(2000));
    dir.write("dict", text(3000));
    let packed = dir.pipe("compress --format deflate --dict dict", &data).succeeds();
    assert_stays("a.deflate", &packed, "--dict dict", &data, "no checksum");
    dir.pipe("decompress --format deflate --dict dict", &packed).succeeds();
    for (flags, name) in [("zstd --dict dict", "a.zst"), ("deflate", "a.deflate")] {
        dir.write("a", &data);
        dir.wd(&format!("compress --format {flags} a")).succeeds();
        dir.wd(&format!("decompress --format {flags} {name}")).succeeds();
        assert_eq!(dir.names(), ["a", "dict"]);
    }
}

#[test]
fn a_source_that_changes_is_told_of_and_stays() {
    let changes = ["echo more >> a", "truncate -s 500 a", REWRITE];
    for (len, others) in [(1000, "b"), (LARGE, "")] {
        for flags in ["", "-k", "-c", "--format zstd", "--format zstd -c"] {
            for change in changes {
                let dir = Sandbox::new();
                dir.write("a", text(len));
                dir.write("b", "hello");
                dir.wd_with(
                    Fault::BeforeRead("a", change),
                    &format!("compress -q {flags} a {others}"),
                )
                .exits(2, "a: changed while it was read");
                assert!(dir.path("a").exists());
                // What gets a name holds all that could be read.
                for name in ["a.gz", "a.zst"].into_iter().filter(|name| dir.path(name).exists()) {
                    assert!(dir.wd(&format!("decompress -c {name}")).succeeds() == dir.read("a"));
                }
            }
        }
    }
}

#[test]
fn a_new_mode_hides_no_rewrite() {
    let dir = Sandbox::new();
    dir.write("a", text(LARGE));
    let change = format!("{REWRITE}; chmod 400 a");
    dir.wd_with(Fault::BeforeRead("a", &change), "compress a")
        .exits(2, "changed while it was read");
    assert!(dir.path("a").exists());
}

#[test]
fn removing_one_link_is_no_change_to_another() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    fs::hard_link(dir.path("a"), dir.path("b")).unwrap();
    dir.wd("compress -f a b").succeeds();
    assert_eq!(dir.names(), ["a.gz", "b.gz"]);
}

#[test]
fn a_file_that_misstates_its_size_is_read_to_its_end() {
    let dir = Sandbox::new();
    for path in ["/proc/version", "/sys/devices/system/cpu/possible"] {
        for format in ["gzip", "zstd"] {
            let packed = dir.wd(&format!("compress -cn --format {format} {path}")).succeeds();
            assert_eq!(dir.pipe("decompress", &packed).succeeds(), fs::read(path).unwrap());
        }
    }
}

#[test]
#[ignore = "needs zstd"]
fn zstd_states_the_length_of_a_file() {
    let (dir, len) = (Sandbox::new(), 3 * LARGE);
    dir.write("a", text(len));
    let wd = r#""$WD" compress --format zstd"#;
    for (script, stated) in [
        (format!("{wd} -kf a"), len),
        (format!("{wd} < a > a.zst"), len),
        (format!("{{ head -c 10 > /dev/null; {wd}; }} < a > a.zst"), len - 10),
    ] {
        let listing = dir.sh(&format!("{script}; zstd -qt a.zst; zstd -lv a.zst 2>&1")).prints();
        let line = listing.lines().find(|line| line.starts_with("Decompressed Size"));
        assert!(line.is_some_and(|line| line.contains(&format!("({stated} B)"))), "{listing}");
    }
}

#[test]
fn no_unfinished_file_has_its_name_after_sigkill() {
    let data = text(20_000);
    let packed = Sandbox::new().pipe("compress", &data).succeeds();
    for write in [1, 7, 20] {
        let dir = Sandbox::new();
        (0..20).for_each(|index| dir.write(format!("{index}.gz"), &packed));
        let killed = dir.wd_with(Fault::SignalInWrite(write, libc::SIGKILL), "decompress -r .");
        assert_eq!(killed.0.status.signal(), Some(libc::SIGKILL));
        let outputs: Vec<_> = dir.names().into_iter().filter(|name| !name.contains('.')).collect();
        assert_eq!(outputs.len(), write - 1);
        assert!(outputs.iter().all(|name| dir.read(name) == data));
    }
}

#[test]
fn an_abort_leaves_only_the_source() {
    let dir = Sandbox::new();
    dir.write("a", text(LARGE));
    let aborted = dir.wd_with(Fault::SignalInWrite(2, libc::SIGABRT), "compress a");
    assert_eq!(aborted.0.status.signal(), Some(libc::SIGABRT));
    assert!(!dir.names().iter().any(|name| name.starts_with(".wd-") || name == "a.gz"));
}

#[test]
fn the_dictionary_is_neither_removed_nor_overwritten() {
    let dir = Sandbox::new();
    dir.write("dict", text(3000));
    dir.write("a", text(2000));
    dir.wd("compress --format zstd --dict dict a dict").exits(2, "dict: is the dictionary");
    assert_eq!(dir.names(), ["a.zst", "dict"]);
    dir.write("dict.zst", dir.read("a.zst"));
    dir.wd("decompress -f --dict dict dict.zst").exits(1, "dict: is the dictionary");
    assert!(dir.read("dict") == text(3000));
}
