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

#[test]
#[ignore = "needs the bgzip command"]
fn bgzip_seeks_in_our_bgzf() {
    let (dir, data) = (Sandbox::new(), text(LARGE));
    dir.write("a", &data);
    let part =
        dir.sh(r#""$WD" compress --format bgzf a; bgzip -r a.gz; bgzip -b 1000000 -s 50 a.gz"#);
    assert_eq!(part.succeeds(), &data[1_000_000..][..50]);
}

#[test]
#[ignore = "needs GNU tar and gzip"]
fn tar_runs_it_in_both_directions() {
    let dir = Sandbox::new();
    dir.write("a", text(LARGE));
    for options in ["", "-9 -p2", "--format zstd -5", "--format bgzf"] {
        let tar = format!(r#"tar -I "'$WD' compress {options}""#);
        dir.sh(&format!("{tar} -cf t a; {tar} -xOf t | cmp - a")).succeeds();
    }
    dir.sh(r#"tar -xzOf t | cmp - a; tar -czf t a; tar -I "'$WD' compress" -xOf t | cmp - a"#)
        .succeeds();
}
