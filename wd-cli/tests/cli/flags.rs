use crate::sandbox::{Sandbox, text};

#[test]
fn level_flags_mean_the_same_as_the_option() {
    let (dir, data) = (Sandbox::new(), text(30_000));
    let packed = |flags: &str| dir.pipe(&format!("compress {flags}"), &data).succeeds();
    for (flags, option) in [
        ("-9c", "--level 9"),
        ("-kc1", "--level=1"),
        ("-12p2", "--level 12"),
        ("-9 -k -1 -k", "--level 1"),
        ("-p2", "--level 6"),
        ("--format zstd -19", "--format zstd --level 19"),
    ] {
        assert!(packed(flags) == packed(option), "{flags}");
    }
    assert!(packed("-0").len() > data.len());
    assert!(packed("-12").len() < packed("-1").len());
    assert!(packed("--format zstd --level -5").len() > packed("--format zstd").len());
}

#[test]
fn decompression_ignores_the_level() {
    let dir = Sandbox::new();
    let packed = dir.pipe("compress --format zstd -19", b"hello").succeeds();
    assert_eq!(dir.pipe("compress -19 -d", &packed).succeeds(), b"hello");
}

#[test]
fn a_name_after_two_dashes_is_no_flag() {
    let dir = Sandbox::new();
    dir.write("-9", "hello");
    dir.wd("compress -k -- -9").succeeds();
    assert_eq!(dir.names(), ["-9", "-9.gz"]);
}

#[test]
fn usage_errors_exit_with_1_and_touch_nothing() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    for (args, message) in [
        ("compres a", "Usage"),
        ("compress --nonsense a", "--nonsense"),
        ("compress --format lz4-block a", "possible values"),
        ("compress -13 a", "0 to 12"),
        ("compress -99999999999 a", "invalid value"),
        ("compress -p0 a", "threads must be"),
    ] {
        dir.wd(args).exits(1, message);
    }
    assert_eq!(dir.names(), ["a"]);
}

#[test]
fn help_and_version_go_to_stdout() {
    let dir = Sandbox::new();
    assert!(dir.wd("--version").succeeds().starts_with(b"wd "));
    assert!(String::from_utf8(dir.wd("compress -h").succeeds()).unwrap().contains("--level"));
}

#[test]
fn stats_are_printed_after_success_and_failure() {
    let dir = Sandbox::new();
    let line = "engine=cpu requests=1 bytes_in=1000 bytes_out=";
    let mut packed = dir.pipe("compress --stats", &text(1000)).exits(0, line);
    packed.truncate(100);
    dir.pipe("decompress --stats", &packed).exits(1, "\nengine=cpu requests=");
}
