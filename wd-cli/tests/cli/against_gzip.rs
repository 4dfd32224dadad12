//! The same situations for GNU gzip and for wd.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::sandbox::{Sandbox, run};

/// `a` is plain, `b.gz` holds `b`, and `d` has one of each. Only `$Z` differs between the two runs.
const SETUP: &str = "echo alpha > a; echo beta > b; mkdir -p d/e; echo c > d/c; echo f > d/e/f
    chmod 640 a; touch -d @1000000000 a b d/c d/e/f; gzip b d/e/f; touch -d @1100000000 b.gz";

const SITUATIONS: &[&str] = &[
    "$Z a",
    "$Z -k9 a",
    "$Z --best --keep --verbose a",
    "$Z --fast -n -- a",
    "$Z --dec --to-stdout b.gz",
    "$Z a a",
    "$Z a missing d",
    "$Z -q d",
    "$Z -d b.gz",
    "$Z -d b",
    "$Z -d missing",
    "$Z -dN b.gz",
    "$Z -dNn b.gz",
    "$Z -d a",
    "$Z -dq a",
    "$Z b.gz",
    "$Z -f b.gz",
    "$Z -f a a.gz",
    "$Z -t b.gz",
    "$Z -tv b.gz a",
    "$Z -l b.gz",
    "$Z -lv b.gz",
    "$Z -lq b.gz d/e/f.gz",
    "$Z -l < b.gz",
    "$Z -l a",
    "$Z -r d",
    "$Z -rk .",
    "$Z -dr .",
    "$Z -drv .",
    "$Z -tr .",
    "$Z -lr d",
    "$Z -S .x a",
    "$Z -S .x a; $Z -d --suffix=.x a b",
    "$Z -S '' a",
    "$Z --nonsense a",
    "$Z -c a | od -An -tx1 -N12",
    "$Z -cn a | od -An -tx1 -N10",
    "$Z < a | od -An -tx1 -N10",
    "cat a | $Z | od -An -tx1 -N10",
    "$Z -c a > /dev/full",
    "$Z -cdf a b.gz",
    "$Z -df < a",
    "$Z -cdf < /dev/null",
    "$Z -d < /dev/null",
    "cat b.gz a | $Z -cdf",
    "cat b.gz a > g; $Z -cdf g",
    "cat b.gz a | $Z -cdq",
    "mv a a.gz; $Z -df a.gz",
    "mv b.gz z.gz; $Z -dN z.gz",
    "mv b.gz z.gz; $Z -lN z.gz",
    "mv b.gz b.GZ; $Z -d b.GZ",
    "mv b.gz b-z; $Z -d b",
    "mv b.gz b_z; $Z -d b_z",
    "mv b.gz b.taz; $Z -d b.taz",
    "mv b.gz .gz; $Z -d .gz",
    "cp -p b.gz a.gz; $Z a",
    "cp -p b.gz a.gz; $Z -q a",
    "cp -p b.gz a.gz; $Z -f a",
    "mkdir a.gz; $Z -f a",
    "ln -s a l; $Z l",
    "ln -s a l; $Z -f l",
    "ln -s b.gz l; $Z -cd l",
    "ln -s ../a d/l; $Z -r d",
    "ln a h; $Z -k a",
    "ln a h; $Z -f a h",
    "chmod u+s a; $Z -f a",
    "chmod +t a; $Z a",
    "chmod +t a; $Z -f a",
    "mkfifo p; $Z -f p",
    "touch -d @0 a; $Z a",
    "truncate -s 20 b.gz; touch -r a b.gz; $Z -d b.gz",
    // Without -k, gzip would remove the source, and wd would not.
    "cat a >> b.gz; touch -r a b.gz; $Z -dk b.gz",
];

/// Each file's name, mode, time and decompressed content.
fn describe(dir: &Sandbox, folder: &Path, lines: &mut Vec<String>) {
    for entry in fs::read_dir(dir.path(folder)).unwrap() {
        let entry = entry.unwrap();
        let (name, metadata) = (folder.join(entry.file_name()), entry.metadata().unwrap());
        if metadata.is_dir() {
            describe(dir, &name, lines);
        } else if metadata.is_file() && name != Path::new("g") {
            let plain = run(dir.command("gzip", "-cdf").arg(&name), b"").0.stdout;
            let plain = run(&mut dir.command("gzip", "-cdf"), &plain).0.stdout;
            lines.push(format!(
                "{name:?} {:o} {} {}",
                metadata.mode(),
                metadata.mtime(),
                plain.escape_ascii()
            ));
        } else {
            lines.push(format!("{name:?}"));
        }
    }
}

fn outcome(command: &str, situation: &str) -> (Option<i32>, String, bool, Vec<String>) {
    let (dir, mut files) = (Sandbox::new(), Vec::new());
    dir.sh(SETUP).succeeds();
    let output = dir.sh(&situation.replace("$Z", command)).0;
    describe(&dir, Path::new(""), &mut files);
    files.sort();
    (
        output.status.code(),
        output.stdout.escape_ascii().to_string(),
        output.stderr.is_empty(),
        files,
    )
}

#[test]
#[ignore = "needs GNU gzip 1.12 or later"]
fn exit_codes_output_and_files_are_those_of_gzip() {
    let differences = SITUATIONS.iter().filter_map(|situation| {
        let (theirs, ours) = (outcome("gzip", situation), outcome(r#""$WD" compress"#, situation));
        (theirs != ours).then(|| format!("{situation}\n gzip: {theirs:?}\n   wd: {ours:?}\n"))
    });
    let differences: String = differences.collect();
    assert!(differences.is_empty(), "{differences}");
}
