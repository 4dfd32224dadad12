use std::{fs::File, io, os::unix::process::ExitStatusExt};

use crate::sandbox::{FORMATS, LARGE, Sandbox, WD, run, text};

/// From a file and from a pipe, `bad` gives `cause`, and nothing is lost or left behind.
#[track_caller]
fn assert_refused(bad: &[u8], suffix: &str, cause: &str) {
    let (dir, name) = (Sandbox::new(), format!("a.{suffix}"));
    dir.write(&name, bad);
    dir.write("a", "previous output");
    dir.wd(&format!("decompress -f {name}")).exits(1, &format!("wd: {name}: {cause}"));
    assert_eq!(dir.names(), ["a", &name]);
    assert_eq!(dir.read("a"), b"previous output");
    assert!(dir.read(&name) == bad);
    let args = if suffix == "deflate" { "decompress --format deflate" } else { "decompress" };
    dir.pipe(args, bad).exits(1, &format!("wd: stdin: {cause}"));
}

fn packed(format: &str, len: usize) -> Vec<u8> {
    Sandbox::new().pipe(&format!("compress --format {format}"), &text(len)).succeeds()
}

fn full_disk() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}

#[test]
fn truncated_input_is_refused() {
    for (format, suffix) in FORMATS {
        let whole = packed(format, LARGE);
        for len in [0, whole.len() / 2, whole.len() - 1] {
            assert_refused(&whole[..len], suffix, "truncated data");
        }
    }
}

#[test]
fn corrupt_input_is_refused() {
    assert_refused(b"plain text", "gz", "corrupt data: not in gzip");
    let header_lens = [10, 2, 0, 4, 4];
    for ((format, suffix), header_len) in FORMATS.into_iter().zip(header_lens) {
        let mut bad = packed(format, 1000);
        bad[header_len..].fill(0xff);
        assert_refused(&bad, suffix, "corrupt data");
    }
}

#[test]
fn a_wrong_checksum_is_refused() {
    for (format, suffix, from_end) in
        [("gzip", "gz", 8), ("zlib", "zz", 4), ("zstd", "zst", 4), ("lz4", "lz4", 4)]
    {
        let mut bad = packed(format, LARGE);
        let checksum = bad.len() - from_end;
        bad[checksum] ^= 1;
        assert_refused(&bad, suffix, "checksum mismatch");
    }
}

#[test]
fn trailing_garbage_is_a_warning_in_gzip_and_an_error_elsewhere() {
    let with_garbage = |format| [packed(format, 1000), b"garbage".into()].concat();
    let dir = Sandbox::new();
    dir.write("a.gz", with_garbage("gzip"));
    dir.wd("decompress a.gz").exits(2, "a.gz: decompression OK, trailing garbage ignored");
    assert_eq!(dir.read("a"), text(1000));
    assert_refused(&with_garbage("zstd"), "zst", "trailing data");
}

#[test]
fn a_bad_file_stops_no_other_and_an_error_outranks_a_warning() {
    let dir = Sandbox::new();
    dir.write("a", "hello");
    dir.wd("compress missing . a").exits(1, "missing: cannot open: No such file");
    assert_eq!(dir.names(), ["a.gz"]);
}

#[test]
fn a_full_stdout_is_an_error() {
    let dir = Sandbox::new();
    dir.write("a", text(LARGE));
    dir.write("b.gz", packed("gzip", 1000));
    for args in ["compress", "compress -c a", "decompress -c b.gz", "--help"] {
        run(dir.command(WD, args).stdout(full_disk()), b"hello")
            .exits(1, "stdout: cannot write: No space left");
    }
}

#[test]
fn a_full_stderr_keeps_the_exit_code() {
    let dir = Sandbox::new();
    let finished = run(dir.command(WD, "compress --stats .").stderr(full_disk()), b"");
    assert_eq!(finished.0.status.code(), Some(2));
}

#[test]
fn a_failed_write_keeps_the_source_and_leaves_no_output() {
    let (dir, data) = (Sandbox::new(), text(LARGE));
    dir.write("a", &data);
    let script = r#"trap '' XFSZ; ulimit -f 64; exec "$0" compress a"#;
    run(dir.command("sh", "-c").args([script, WD]), b"").exits(1, "a.gz: cannot write");
    assert_eq!(dir.names(), ["a"]);
    assert!(dir.read("a") == data);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let dir = Sandbox::new();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    // More than the pipe holds, in case another test's child has briefly inherited the reader.
    let finished = run(dir.command(WD, "compress -0").stdout(writer), &text(LARGE));
    assert_eq!(finished.0.status.signal(), Some(libc::SIGPIPE));
    assert_eq!(finished.stderr(), "");
}
