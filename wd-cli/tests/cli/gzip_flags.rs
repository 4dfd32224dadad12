use std::{fs, os::unix::fs::MetadataExt};

use wd_comp::{Codec, Format, GzipHeader};

use crate::sandbox::{FORMATS, LARGE, Sandbox, text};

fn member_named(name: &[u8]) -> Vec<u8> {
    let mut header = GzipHeader::default();
    (header.name, header.mtime) = (Some(name.into()), 1_000_000_000);
    header.replace_in(&Codec::new(Format::Gzip).unwrap().compress(b"hello").unwrap()).unwrap()
}

#[test]
fn the_name_and_time_are_stored_unless_told_otherwise() {
    let dir = Sandbox::new();
    for len in [5, LARGE] {
        dir.write("a", text(len));
        let time = fs::metadata(dir.path("a")).unwrap().mtime() as u32;
        let fields = |args| {
            let header = GzipHeader::peek(&dir.wd(args).succeeds()[..]).unwrap().0;
            (header.name, header.mtime)
        };
        assert_eq!(fields("compress -c ./a"), (Some(b"a".into()), time));
        assert_eq!(fields("compress -nNc a"), (Some(b"a".into()), time));
        assert_eq!(fields("compress -Nnc a"), (None, 0));
    }
}

#[test]
fn a_stored_name_stays_in_the_folder_and_off_the_source() {
    for (stored, restored) in [
        ("b", "b"),
        ("../b", "b"),
        ("x/../../b", "b"),
        ("..", "a"),
        ("b/", "a"),
        ("", "a"),
        ("a.gz", "a"),
    ] {
        let dir = Sandbox::new();
        fs::create_dir(dir.path("in")).unwrap();
        dir.write("in/a.gz", member_named(stored.as_bytes()));
        dir.wd("decompress -fN in/a.gz").succeeds();
        assert_eq!(dir.sh("find . -type f").prints(), format!("./in/{restored}\n"));
        assert_eq!(fs::metadata(dir.path("in").join(restored)).unwrap().mtime(), 1_000_000_000);
    }
}

#[test]
fn a_stored_name_does_not_overwrite_a_linked_source() {
    let dir = Sandbox::new();
    dir.write("real", member_named(b"real"));
    dir.sh(r#"ln -s real a.gz; "$WD" decompress -fN a.gz"#).exits(1, "is the input itself");
    assert_eq!(dir.read("a.gz"), member_named(b"real"));
}

#[test]
fn suffixes_can_be_chosen_and_left_out() {
    let dir = Sandbox::new();
    dir.sh(r#"echo 1 > a; echo 2 > b; "$WD" compress -S -x a; "$WD" compress --format zstd b"#)
        .succeeds();
    assert_eq!(dir.names(), ["a-x", "b.zst"]);
    dir.wd("compress -S /../x a-x").exits(1, "invalid suffix");
    dir.wd("decompress --suffix=-x a b").succeeds();
    assert_eq!(dir.names(), ["a", "b"]);
}

#[test]
fn the_last_level_counts() {
    let (dir, data) = (Sandbox::new(), text(30_000));
    let packed = |flags: &str| dir.pipe(&format!("compress {flags}"), &data).succeeds();
    for (flags, level) in
        [("-9 --fast", "-1"), ("--fast --best", "-9"), ("--best -1", "-1"), ("--best --fast", "-1")]
    {
        assert!(packed(flags) == packed(level), "{flags}");
    }
}

#[test]
fn other_data_passes_through_cdf() {
    let dir = Sandbox::new();
    let mixed = [member_named(b"a"), text(LARGE)].concat();
    let unchanged =
        ["", "\x1f", "plain", "x^2 + y^2", "800 items"].map(|data| (data.into(), data.into()));
    for (input, output) in
        [(mixed, [b"hello".into(), text(LARGE)].concat())].into_iter().chain(unchanged)
    {
        dir.write("a", &input);
        assert!(dir.wd("decompress -cf a").succeeds() == output);
        assert!(dir.pipe("compress -cdf", &input).succeeds() == output);
    }
    let zlib = dir.pipe("compress --format zlib", b"hello").succeeds();
    assert_eq!(dir.pipe("compress -cdf", &zlib).succeeds(), b"hello");
}

#[test]
fn zeros_before_other_data_pass_through_cdf_however_many() {
    let dir = Sandbox::new();
    for zeros in [300_000, 9 << 20] {
        let tail = [vec![0; zeros], b"x".into()].concat();
        let input = [member_named(b"a"), tail.clone()].concat();
        dir.write("a", &input);
        for command in ["decompress -cf -p1", "decompress -cf -p2"] {
            assert!(dir.wd(&format!("{command} a")).succeeds()[5..] == tail, "{command}");
            assert!(dir.pipe(command, &input).succeeds()[5..] == tail, "{command}");
        }
    }
}

#[test]
fn list_gives_the_true_size_of_every_format_and_all_members() {
    let dir = Sandbox::new();
    for (format, suffix) in FORMATS {
        let members = if matches!(format, "zlib" | "deflate") { 1 } else { 3 };
        let packed = dir
            .pipe(&format!("compress --format {format}"), &text(1000))
            .succeeds()
            .repeat(members);
        dir.write(format!("a.{suffix}"), &packed);
        let row = dir.wd(&format!("compress -lq a.{suffix}")).prints();
        let row: Vec<_> = row.split_whitespace().collect();
        assert_eq!(
            [row[0], row[1], row[3]],
            [&packed.len().to_string(), &(members * 1000).to_string(), "a"]
        );
    }
}

#[test]
#[ignore = "needs the time to decode over 4 GiB"]
fn list_counts_past_4_gib() {
    let dir = Sandbox::new();
    dir.write("a.gz", dir.pipe("compress", &vec![0; 16 << 20]).succeeds().repeat(257));
    assert!(dir.wd("compress -l a.gz").prints().contains(&format!(" {} ", 257_u64 << 24)));
}

#[test]
fn test_writes_nothing_and_quiet_keeps_the_exit_code() {
    let dir = Sandbox::new();
    dir.write("a.gz", member_named(b"a"));
    dir.write("b.gz", &member_named(b"b")[..15]);
    assert_eq!(dir.wd("compress -tv a.gz").exits(0, "a.gz:\t OK"), b"");
    dir.wd("compress -tq a.gz b.gz").exits(1, "b.gz: truncated");
    let quiet = dir.wd("compress -q .");
    assert_eq!((quiet.0.status.code(), quiet.stderr()), (Some(2), String::new()));
    assert_eq!(dir.names(), ["a.gz", "b.gz"]);
}
