//! Files that other programs wrote, sound and damaged.

use std::{env, fs, path::Path};

use crate::sandbox::Sandbox;

/// Beyond this, hashing takes too long, and the frame's own checksum vouches for the content.
const MAX_HASHED: u64 = 1 << 30;

#[test]
#[ignore = "needs the sample files in WD_VECTORS"]
fn every_sample_gives_its_stated_result() {
    let folder = env::var("WD_VECTORS").expect("WD_VECTORS is not set");
    let manifest = fs::read_to_string(Path::new(&folder).join("MANIFEST.tsv")).unwrap();
    let rows: Vec<Vec<_>> =
        manifest.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let [name, format, expected, sha256, len, _, description] = row[..] else {
            panic!("{row:?}")
        };
        let (dir, file) = (Sandbox::new(), format!("{folder}/{name}"));
        let mut wd = String::from(r#""$WD" decompress"#);
        if format == "deflate" {
            wd += " --format deflate";
        }
        if Path::new(&format!("{file}.dict")).exists() {
            wd += &format!(" --dict '{file}.dict'");
        }
        let is_huge = len.parse().is_ok_and(|len: u64| len > MAX_HASHED);
        let (judge, verdict) = if is_huge { ("wc -c", len) } else { ("sha256sum", sha256) };
        for command in [format!("{wd} -c '{file}'"), format!("cat '{file}' | {wd}")] {
            let finished = dir.sh(&format!("{{ set +e; {command}; echo $? > code; }} | {judge}"));
            let (stderr, code) = (finished.stderr(), String::from_utf8(dir.read("code")).unwrap());
            let (wanted_code, cause) = match (expected, description.split([' ', '.']).nth(1)) {
                ("ok", _) => ("0", ""),
                ("warn", _) => ("2", "trailing garbage"),
                (_, Some("window")) => ("1", "--max-window-bits"),
                (_, cause) => ("1", cause.unwrap()),
            };
            assert_eq!(code.trim(), wanted_code, "{command}: {stderr}");
            assert!(stderr.replace(&file, "").contains(cause), "{command}: {stderr}");
            assert_eq!(stderr.is_empty(), expected == "ok", "{command}: {stderr}");
            assert!(
                expected == "error" || finished.0.stdout.starts_with(verdict.as_bytes()),
                "{command}"
            );
        }
    }
}
