//! The options that wd shares with pigz and zstd.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::sandbox::{FORMATS, LARGE, Sandbox, text};

fn with_file(len: usize) -> Sandbox {
    let dir = Sandbox::new();
    dir.write("a", text(len));
    dir
}

#[test]
fn the_last_flag_decides_on_the_time() {
    let dir = with_file(100);
    dir.sh("touch -d @1000 a").succeeds();
    for (flags, has_name, time) in [
        ("-m", true, 0),
        ("-nM", false, 1000),
        ("-Mn", false, 0),
        ("-mN", true, 1000),
        ("-Nm", true, 0),
    ] {
        let packed = dir.wd(&format!("-c {flags} a")).succeeds();
        assert_eq!(
            (packed[3] != 0, &packed[4..8]),
            (has_name, &u32::to_le_bytes(time)[..]),
            "{flags}"
        );
    }
    let restored = dir.sh("$WD -c a >b.gz; $WD -dkM b.gz; stat -c %Y b; rm a; touch -d @7 b.gz; $WD -dNm b.gz; stat -c %Y a");
    assert_eq!(restored.prints(), "1000\n7\n");
}

#[test]
fn chunks_follow_their_flags() {
    let dir = with_file(LARGE);
    let markers = |flags: &str| {
        let packed = dir.wd(&format!("-c {flags} a")).succeeds();
        assert!(dir.pipe("-d", &packed).succeeds() == text(LARGE), "{flags}");
        packed.windows(4).filter(|it| it == &[0, 0, 0xff, 0xff]).count()
    };
    assert_eq!(["", "-i", "-b 1024", "-zib64"].map(markers), [5, 17, 3, 33]);
    assert!(markers("-R") > 20);
    dir.wd("-b 31 a").exits(1, "from 32 KiB");
    dir.wd("-i --format zstd a").exits(1, "zstd is not written in chunks");
    dir.wd("--long a").exits(1, "use zstd");
}

#[test]
fn a_small_file_is_rsyncable_too() {
    let dir = with_file(128 << 10);
    let script = "mkdir d; for i in $(seq 20); do cp a d/$i; done; $WD -nRr d; $WD -nR <a | cmp - d/7.gz; $WD -n <a | cmp -s - d/7.gz || echo differs";
    assert_eq!(dir.sh(script).prints(), "differs\n");
}

#[test]
fn no_name_gives_the_same_bytes_at_any_thread_count() {
    let dir = with_file(3 * LARGE);
    for (format, _) in FORMATS {
        let packed = |threads| dir.wd(&format!("-nc --format {format} {threads} a")).succeeds();
        let first = packed("-p1");
        assert!(["-T0", "-T 5"].iter().all(|threads| packed(threads) == first), "{format}");
    }
}

#[test]
fn long_sets_the_window_both_ways() {
    let dir = with_file(3 * LARGE);
    let packed = dir.pipe("--format zstd --long=28 -1", &text(3 * LARGE)).succeeds();
    dir.pipe("-d --long", &packed).exits(1, "--max-window-bits to 28");
    assert!(dir.pipe("-d --long=28", &packed).succeeds() == text(3 * LARGE));
}

#[test]
fn a_named_output_keeps_its_source_and_its_privacy() {
    let dir = with_file(5000);
    dir.sh("chmod 600 a; $WD a -o packed; $WD -d packed -o b; cat packed | $WD -do c; cmp a b; cmp a c").succeeds();
    assert_eq!(dir.path("b").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    dir.wd("a -o b").exits(1, "already exists");
    dir.wd("-f a -o ./a").exits(1, "is the input itself");
    dir.wd("a b -o d").exits(1, "one input");
    dir.wd("-df a -o b").exits(1, "not in gzip");
    dir.sh("$WD a -o - >>a").exits(2, "is the output too");
    assert!(dir.sh("$WD -df packed -o /dev/stdout >>c; cat c").succeeds() == text(5000).repeat(2));
    dir.wd("a -o /dev/null").succeeds();
    assert_eq!(dir.names(), ["a", "b", "c", "packed"]);
    assert!(dir.read("a") == text(5000) && dir.read("b") == text(5000));
}

#[test]
fn zstd_and_lz4_restore_holes() {
    let dir = Sandbox::new();
    let zeros = vec![0; (6 << 20) + 77];
    let image = [&zeros[..], &text(9000), &zeros[..]].concat();
    for (format, suffix) in [("zstd", "zstd"), ("lz4", "lz4")] {
        dir.write(
            format!("a.{suffix}"),
            dir.pipe(&format!("--format {format}"), &image).succeeds(),
        );
        dir.sh(&format!("$WD -df a.{suffix} -o b; $WD -df a.{suffix}")).succeeds();
        for name in ["a", "b"] {
            assert!(dir.read(name) == image);
            assert!(dir.path(name).metadata().unwrap().blocks() < 2048, "{format}");
        }
    }
}

#[test]
#[ignore = "needs zstd"]
fn a_patch_from_a_large_file_applies() {
    let dir = with_file(5000);
    let script = "truncate -s 140M old; cat a >>old; cat a old >new; zstd -q --patch-from=old new -o patch 2>/dev/null
        $WD -dc --dict old patch | cmp - new";
    dir.sh(script).succeeds();
}

#[test]
#[ignore = "needs strace"]
fn synchronous_syncs_what_is_kept() {
    let dir = with_file(100);
    let syncs = |flags| {
        dir.sh(&format!(
            "strace -f -o log -e fsync,fdatasync $WD {flags} a >out; grep -c 'sync(' log || true"
        ))
        .prints()
    };
    assert_eq!(["-fk", "-fk --synchronous", "-c", "-cY"].map(syncs), ["0\n", "2\n", "0\n", "1\n"]);
}
