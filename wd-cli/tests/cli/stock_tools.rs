use crate::sandbox::{LARGE, Sandbox, run, text};

/// `tool` is also the name of its format.
fn assert_interoperates(tool: &str) {
    let dir = Sandbox::new();
    for data in [0, 1000, LARGE].map(text) {
        let ours = dir.pipe(&format!("compress --format {tool}"), &data).succeeds();
        assert!(run(&mut dir.command(tool, "-dc"), &ours).succeeds() == data);
        let theirs = run(&mut dir.command(tool, "-c"), &data).succeeds();
        assert!(dir.pipe("decompress", &theirs).succeeds() == data);
    }
}

#[test]
#[ignore = "needs the gzip command"]
fn gzip_reads_ours_and_we_read_its() {
    assert_interoperates("gzip");
}

#[test]
#[ignore = "needs the zstd command"]
fn zstd_reads_ours_and_we_read_its() {
    assert_interoperates("zstd");
}

#[test]
#[ignore = "needs the lz4 command"]
fn lz4_reads_ours_and_we_read_its() {
    assert_interoperates("lz4");
}
