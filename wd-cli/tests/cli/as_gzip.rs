//! wd in gzip's place: with no subcommand, under other names, and with gzip's variable.

use std::os::unix::fs::symlink;

use crate::sandbox::{Sandbox, WD, text};

/// Has links to wd in `bin`, and the file `a`.
fn with_links() -> Sandbox {
    let dir = Sandbox::new();
    std::fs::create_dir(dir.path("bin")).unwrap();
    for name in ["gzip", "gunzip", "zcat", "pigz", "unpigz"] {
        symlink(WD, dir.path("bin").join(name)).unwrap();
    }
    dir.write("a", text(50_000));
    dir
}

#[test]
fn each_name_acts_as_its_tool() {
    let dir = with_links();
    let script = "cp a want; bin/gzip -9 a; bin/zcat a | cmp - want; bin/gunzip a.gz
        bin/pigz -zp2 a; bin/unpigz a.zz; cmp a want
        mv a serve; bin/gzip serve; bin/zcat <serve.gz";
    assert!(dir.sh(script).succeeds() == text(50_000));
    assert_eq!(dir.names(), ["bin", "serve.gz", "want"]);
    assert!(dir.sh("bin/gunzip -V").prints().starts_with("gzip (wd) "));
}

#[test]
fn no_subcommand_means_gzip() {
    let dir = with_links();
    let script = "$WD <a | $WD -d | cmp - a; $WD -6 <a >b.gz; $WD -d b; cmp a b; $WD b; $WD -t b.gz
        tar -I $WD -cf t.tgz a; rm a; tar -I $WD -xf t.tgz; cat a";
    assert!(dir.sh(script).succeeds() == text(50_000));
}

#[test]
fn a_mistyped_subcommand_touches_no_file() {
    let dir = with_links();
    dir.wd("decompres a").exits(1, "'decompress'");
    dir.wd("unzip a").exits(1, "unrecognized subcommand");
    dir.wd("-f decompress a").exits(1, "options go after the subcommand");
    dir.wd("absent.txt").exits(1, "absent.txt: cannot open");
    assert_eq!(dir.names(), ["a", "bin"]);
}

#[test]
fn gzip_leaves_other_tools_files_alone() {
    let dir = with_links();
    dir.sh("mkdir d; $WD -c --format zstd a >d/a.zst; $WD -c a >d/b.gz; bin/gunzip -r d")
        .succeeds();
    assert_eq!(dir.sh("ls d").prints(), "a.zst\nb\n");
}

#[test]
fn bad_data_gets_gzips_words() {
    let dir = with_links();
    for (input, message) in [
        ("cat a", "not in gzip format"),
        ("$WD <a | head -c 500", "unexpected end of file"),
        ("$WD <a; echo", "unexpected end of file"),
        ("$WD <a | head -c -4; echo abc", "invalid compressed data--length error"),
        ("$WD <a | head -c -8; echo abcdefg", "invalid compressed data--crc error"),
        (r"$WD <a | head -c 10; printf 'd\0\0\0'", "invalid compressed data--format violated"),
        ("$WD <a | head -c 10; echo g", "invalid compressed data--format violated"),
    ] {
        let finished = dir.sh(&format!("({input}) >bad; cat bad | bin/gzip -t"));
        assert_eq!(finished.stderr(), format!("\ngzip: stdin: {message}\n"));
        finished.exits(1, "");
    }
}

#[test]
fn the_variables_give_defaults() {
    let dir = with_links();
    let output = |line: &str| dir.sh(&format!("{line} -c a")).succeeds();
    let (fast, usual) = (output("$WD -n1"), output("$WD"));
    for command in ["bin/gzip", "bin/pigz", "$WD", "$WD compress"] {
        assert!(output(&format!("GZIP='\u{feff} --fast\t-n\r' {command}")) == fast, "{command}");
        assert!(output(&format!("GZIP=-n9 {command} -N6")) == usual, "{command}");
    }
    assert!(output("PIGZ='-1 -p 2' GZIP=-n9 bin/pigz") == fast);
    assert!(output("GZIP=-9 $WD --format zstd") == output("$WD --format zstd"));
    for value in ["-d", "-9k", "--", "-", "a", "--force", "--no", "-S .x"] {
        dir.sh(&format!("GZIP='{value}' bin/gzip a")).exits(1, "not valid in the GZIP");
        assert!(output(&format!("GZIP='{value}' $WD")) == usual, "{value}");
    }
    for value in ["a", "--"] {
        dir.sh(&format!("PIGZ={value} bin/pigz -k a")).exits(1, "cannot name files");
    }
}
