//! `.Z` and zip, the formats that wd only names, and suffixes that mislead.

use crate::sandbox::{LARGE, Sandbox, text};

/// `abababab`, from `compress`. Its fourth code is used as it is defined.
const LZW: &[u8] = b"\x1f\x9d\x90\x61\xc4\x04\x1c\x28\x06";

#[test]
fn z_files_are_read_every_way() {
    let dir = Sandbox::new();
    dir.write("a.Z", LZW);
    assert_eq!(
        dir.sh("$WD -dcf <a.Z; (echo x | $WD; cat a.Z) | $WD -dcf").prints(),
        "ababababx\nabababab"
    );
    assert!(dir.wd("-lv a.Z").prints().contains("compr "));
    dir.wd("-d --max-output 7 a.Z").exits(1, "--max-output");
    dir.wd("-d a").succeeds();
    assert_eq!((dir.names(), dir.read("a")), (vec!["a".into()], b"abababab".into()));
}

#[test]
fn damaged_z_files_are_kept() {
    let dir = Sandbox::new();
    for (bytes, code, message) in [
        (&LZW[..2], 1, "truncated"),
        (&LZW[..4], 2, "may be truncated"),
        (b"\x1f\x9d\x91abc", 1, "17 bits"),
        (b"\x1f\x9d\x90\x61\xff\xff", 1, "not in its table"),
    ] {
        dir.write("a.Z", bytes);
        dir.wd("-df a.Z").exits(code, message);
        assert_eq!(dir.read("a.Z"), bytes);
    }
}

#[test]
fn other_formats_are_named_and_never_passed_on_if_gzip_reads_them() {
    let dir = Sandbox::new();
    for (magic, name) in [
        (&b"\x1f\x1e"[..], "pack"),
        (b"\x1f\xa0", "LZH"),
        (b"\xfd7zXZ\0", "xz"),
        (b"BZh9", "bzip2"),
    ] {
        let input = [magic, b"data"].concat();
        dir.pipe("-d", &input).exits(1, name);
        let after_gzip = [dir.pipe("", b"").succeeds(), input.clone()].concat();
        for finished in [dir.pipe("-cdf", &input), dir.pipe("-cdf", &after_gzip)] {
            match magic[0] {
                0x1f => assert_eq!(finished.exits(1, name), b""),
                _ => assert_eq!(finished.succeeds(), input),
            }
        }
    }
}

#[test]
fn content_outranks_the_suffix() {
    let dir = Sandbox::new();
    for format in ["zlib", "deflate", "gzip", "zstd"] {
        dir.write("a.deflate", dir.pipe(&format!("--format {format}"), &text(900)).succeeds());
        dir.wd("-df a.deflate").succeeds();
        assert!(dir.read("a") == text(900), "{format}");
    }
    for (packed, plain) in [("b-zz", "b"), ("c.bgzf", "c"), ("d.tlz4", "d.tar"), ("e.ZIP", "e")] {
        assert_eq!(
            dir.sh(&format!("echo x | $WD >{packed}; $WD -d {packed}; cat {plain}")).prints(),
            "x\n"
        );
    }
}

#[test]
#[ignore = "needs compress and gzip"]
fn z_files_read_as_in_gzip() {
    let dir = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    // Noise makes `compress` clear its table.
    let noise: Vec<_> = (0..200_000).map(|_| random.u8(..)).collect();
    dir.write("a", [text(LARGE / 4), noise, vec![0; LARGE], text(5000)].concat());
    for bits in 10..=16 {
        dir.sh(&format!("compress -b {bits} <a >a.Z; $WD -dc a.Z | cmp - a")).succeeds();
    }
    for round in 0..150 {
        let mut packed = dir
            .sh(&format!("head -c {} a | compress -f -b {} || true", round * 37, 9 + round % 3))
            .succeeds();
        if round % 2 == 1 {
            let at = random.usize(3..packed.len());
            packed[at] = random.u8(..);
        }
        dir.write("b.Z", packed);
        let [ours, theirs] = ["$WD", "gzip"].map(|tool| dir.sh(&format!("{tool} -dc b.Z")).0);
        assert_eq!(ours.status.code(), theirs.status.code(), "{round}");
        assert!(ours.stdout == theirs.stdout || !theirs.status.success(), "{round}");
    }
}

#[test]
#[ignore = "needs zip and pigz"]
fn a_zip_of_one_member_is_read() {
    let dir = Sandbox::new();
    for len in [0, 50, LARGE] {
        dir.write("a", text(len));
        for writer in [
            "zip -q b.zip a",
            "zip -q0 b.zip a",
            "zip -qfz b.zip a",
            "zip -q - - <a | cat >b.zip",
            "zip -q -fd b.zip a",
            "pigz -Kc a >b.zip",
        ] {
            let script = format!(
                "{writer}; cat b.zip | $WD -cdf | cmp - a; $WD -df b.zip; cmp a b; test ! -e b.zip # {len}"
            );
            assert_eq!(dir.sh(&script).stderr(), "", "{script}");
            assert_eq!(dir.names(), ["a", "b"], "{script}");
        }
    }
}

#[test]
#[ignore = "needs zip"]
fn a_length_may_look_like_a_zip_signature() {
    Sandbox::new().sh("head -c $((0x02014b50)) /dev/zero | zip -q1 | $WD -t").succeeds();
}

#[test]
#[ignore = "needs zip"]
fn any_other_zip_is_kept() {
    let dir = Sandbox::new();
    dir.write("a", text(5000));
    dir.sh("cp a b; zip -q one.zip a; zip -q two.zip a b").succeeds();
    assert!(dir.wd("-dc two.zip").exits(2, "more than one entry") == text(5000));
    dir.wd("-dr .").succeeds();
    for (writer, message) in [
        ("cp two.zip c.zip", "more than one entry"),
        ("cat one.zip one.zip >c.zip", "more than one entry"),
        ("head -c -1 one.zip >c.zip", "truncated"),
        ("zip -qP secret c.zip a", "encrypted"),
        ("zip -qZ bzip2 c.zip a", "method 12"),
        ("zip -q0 - a | sed s/item/itex/ >c.zip", "checksum"),
    ] {
        dir.sh(&format!("rm -f c.zip; {writer}; $WD -d c.zip")).exits(1, message);
        assert_eq!(dir.names(), ["a", "b", "c.zip", "one.zip", "two.zip"]);
    }
}
