//! `--plugin`, `WD_PLUGIN_PATH` and the ISA-L plugin.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::geteuid,
};
use serde_json::{Value, json};

use crate::sandbox::{Finished, LARGE, Sandbox, WD, run, text};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../drivers");
const CHUNK: usize = 512 << 10;

/// A plugin called `NAME`, whose one device takes every job and declines it.
const DECLINER: &str = r#"
#include "wd_plugin.h"
static void run(void *self, const wd_job *job, wd_result *result) { result->status = WD_DECLINED; }
static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) { return 1; }
static const wd_compute_ops ops = {sizeof ops, run};
static const wd_device one = {.size = sizeof one, .operation = WD_OP_COMPRESSION, .name = "unit",
                              .node = -1, .rank = 7, .accepts = accepts, .compute = &ops};
static uint32_t probe(uint32_t index, const wd_device **device, const char **cause) {
    *device = &one;
    return index ? WD_END : WD_OK;
}
static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "NAME", .probe = probe};
const wd_plugin *wd_plugin_entry(const wd_host *host) { return &plugin; }
"#;

/// A plugin with two queue devices, of which the second cannot be opened.
const QUEUES: &str = r#"
#include "wd_plugin.h"
static uint32_t start(void *self, wd_opening *opening) {
    opening->depth = 4;
    opening->cause = self;
    return self ? WD_FAILED : WD_OK;
}
static uint32_t submit(void *queue, const wd_job *jobs, size_t count, const char **cause) {
    return WD_FAILED;
}
static uint32_t reap(void *queue, wd_result *results, size_t room, size_t *count, const char **cause) {
    *count = 0;
    return WD_OK;
}
static uint32_t quiesce(void *queue) { return WD_YES; }
static void end(void *queue) {}
static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) { return WD_YES; }
static const wd_queue_ops ops = {sizeof ops, start, submit, reap, 0, quiesce, end};
#define CARD .size = sizeof(wd_device), .operation = WD_OP_COMPRESSION, .accepts = accepts, .queue = &ops
static const wd_device cards[] = {{CARD, .name = "card-0", .node = 0, .rank = 3},
                                  {CARD, .name = "card-1", .node = -1, .self = "it has no firmware"}};
static uint32_t probe(uint32_t index, const wd_device **device, const char **cause) {
    *device = &cards[index % 2];
    return index < 2 ? WD_OK : WD_END;
}
static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "acme", .probe = probe};
const wd_plugin *wd_plugin_entry(const wd_host *host) { return &plugin; }
"#;

fn compile(dir: &Sandbox, file: &str, source: &str) {
    let mut cc = dir.command("cc", &format!("-shared -fPIC -x c - -o {file} -I"));
    run(cc.arg(format!("{DRIVERS}/plugin/include")), source.as_bytes()).succeeds();
}

fn with_decliners(names: &[&str]) -> Sandbox {
    let dir = Sandbox::new();
    for name in names {
        compile(&dir, &format!("{name}.so"), &DECLINER.replace("NAME", name));
    }
    dir
}

#[test]
fn a_plugin_is_checked_unless_the_user_opts_out() {
    let (dir, data) = (Sandbox::new(), text(3 * CHUNK));
    let lie = "WD_OK; result->consumed = job->src_len;";
    compile(&dir, "liar.so", &DECLINER.replace("WD_DECLINED;", lie));
    let compress = |flags: &str, variable: &str| {
        let mut command = dir.command(WD, &format!("compress --plugin liar.so {flags}"));
        run(command.env("WD_VERIFY", variable), &data)
    };
    for (flags, variable, is_checked) in [
        ("", "", true),
        ("", "always", true),
        ("--verify", "never", true),
        ("--no-verify --verify", "", true),
        ("", "\u{feff} Never\r", false),
        ("--no-verify", "always", false),
    ] {
        let packed = compress(flags, variable).succeeds();
        let is_right = wd_comp::Codec::new(wd_comp::Format::Gzip).unwrap().decompress(&packed);
        assert_eq!(is_right.is_ok_and(|plain| plain == data), is_checked, "{flags} {variable}");
    }
    compress("", "no").exits(1, "WD_VERIFY: \"no\": expected always or never");
}

fn with_isal() -> Sandbox {
    let dir = Sandbox::new();
    let mut make = dir.command("make", "OUT=isal.so -f");
    // A compiler's warning would show on stderr.
    run(make.arg(format!("{DRIVERS}/isal/Makefile")).env_remove("MAKEFLAGS"), b"").succeeds();
    dir
}

fn wd_with_path(dir: &Sandbox, path: &str, args: &str, input: &[u8]) -> Finished {
    run(dir.command(WD, args).env("WD_PLUGIN_PATH", path), input)
}

/// Asserts that `--stats` shows work by `driver` alone, and gives stdout.
#[track_caller]
fn done_by(driver: &str, finished: Finished) -> Vec<u8> {
    let stats = finished.stderr();
    let busy = stats.lines().filter(|line| line.starts_with("engine="));
    let busy: Vec<_> = busy.filter(|line| !line.contains(" requests=0 ")).collect();
    assert!(busy.len() == 1 && busy[0].ends_with(" fallbacks=0"), "{stats}");
    assert!(busy[0].starts_with(&format!("engine={driver} ")), "{stats}");
    finished.exits(0, "")
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

#[test]
fn a_plugin_that_does_not_load_fails_the_command_once_and_first() {
    let dir = with_decliners(&["good"]);
    dir.write("text.so", text(1000));
    compile(&dir, "library.so", "int unrelated;");
    let head = "sizeof plugin, 99, sizeof(wd_job), sizeof(wd_result)";
    compile(&dir, "newer.so", &DECLINER.replace("WD_PLUGIN_HEAD", head));
    dir.write("a", "one");
    dir.write("b.gz", dir.pipe("compress", b"two").succeeds());
    let before = dir.names();
    for (file, cause) in [
        ("missing.so", "No such file"),
        ("text.so", "not a 64-bit shared object"),
        ("library.so", "wd_plugin_entry"),
        ("newer.so", "99"),
    ] {
        for command in ["compress a a", "decompress --engine cpu b.gz", "devices", "bench comp a"] {
            for finished in [
                dir.wd(&format!("{command} --plugin good.so --plugin {file}")),
                wd_with_path(&dir, &format!("good.so:{file}"), command, b""),
            ] {
                let stderr = finished.stderr();
                assert!(stderr.lines().count() == 1 && stderr.contains(file), "{stderr}");
                assert_eq!(finished.exits(1, cause), b"");
            }
        }
    }
    assert_eq!(dir.names(), before);
}

#[test]
fn the_cpu_takes_over_what_a_plugin_declines() {
    let (dir, data) = (with_decliners(&["idle"]), text(1000));
    for engine in ["auto", "cpu"] {
        let args = format!("compress --stats --engine {engine} --plugin idle.so");
        let packed = dir.pipe(&args, &data).exits(0, " fallbacks=1 ");
        assert!(dir.pipe("decompress", &packed).succeeds() == data);
    }
}

#[test]
fn devices_lists_each_plugin_once() {
    let dir = with_decliners(&["first", "second"]);
    let listed = |finished: Finished| {
        serde_json::from_str::<Value>(&finished.prints()).unwrap()["plugins"].take()
    };
    let devices = ["first", "second"].map(|driver| {
        json!({"driver": driver, "name": "unit", "class": "cpu", "node": null, "rank": 7,
               "simulated": false, "operations": ["compress", "decompress"]})
    });
    let args = "devices --json --plugin second.so --plugin ./first.so";
    let both = listed(wd_with_path(&dir, "first.so", args, b""));
    assert_eq!(both, json!({"devices": devices, "unusable": []}));
    assert_eq!(listed(dir.wd("devices --json")), json!({"devices": [], "unusable": []}));

    let table = dir.wd("devices --plugin first.so").prints();
    assert!(
        table.contains("\nfirst   unit    cpu    -     7     no         compress,decompress\n"),
        "{table}"
    );
    dir.wd("devices --check --plugin first.so").exits(1, "cannot be used with");
}

#[test]
fn devices_lists_a_queue_plugins_devices_and_why_one_cannot_be_opened() {
    let dir = Sandbox::new();
    compile(&dir, "acme.so", QUEUES);
    let report = dir.wd("devices --json --plugin acme.so").prints();
    let plugins = serde_json::from_str::<Value>(&report).unwrap()["plugins"].take();
    let card = json!({"driver": "acme", "name": "card-0", "class": "hardware", "node": 0, "rank": 3,
                      "simulated": false, "operations": ["compress", "decompress"]});
    assert_eq!(plugins["devices"], json!([card]));
    let [Value::String(cause)] = &plugins["unusable"].as_array().unwrap()[..] else {
        panic!("{plugins}")
    };
    assert!(cause.contains("card-1") && cause.contains("it has no firmware"), "{cause}");

    let table = dir.wd("devices --plugin acme.so").prints();
    assert!(
        table.contains("\nacme    card-0  hardware  0     3     no         compress,decompress\n"),
        "{table}"
    );
    assert!(table.contains(cause.as_str()), "{table}");
}

#[test]
fn a_plugin_with_checksums_is_listed_and_checked() {
    let (dir, suite) = (Sandbox::new(), "../drivers/conformance/tests/suite");
    let source = std::fs::canonicalize(format!("{suite}/summer.c")).unwrap();
    compile(
        &dir,
        "summer.so",
        &format!("#define QUEUE 0\n#define DEFECT NONE\n#include {source:?}\n"),
    );
    let table = dir.wd("devices --plugin summer.so").prints();
    assert!(
        table.contains("\nsummer  summer-0  cpu    -     0     no         copy,sum\n"),
        "{table}"
    );

    let report = dir.wd("driver check --json --timeout 120 summer.so").prints();
    let report = serde_json::from_str::<Value>(&report).unwrap();
    for rule in ["sum", "continued", "copy-sum"] {
        let mut findings = report["findings"].as_array().unwrap().iter();
        assert_eq!(findings.find(|it| it["rule"] == rule).unwrap()["verdict"], "passed");
    }
}

/// `decode` gets the compressed bytes, and then the original ones.
fn assert_isal_round_trips(format: &str, decode: impl Fn(&Sandbox, &[u8], &[u8]) -> Vec<u8>) {
    let dir = with_isal();
    // ISA-L has paths of its own for a leading run and for stored blocks.
    let mut looks_flushed = noise(CHUNK);
    looks_flushed[CHUNK - 4..].copy_from_slice(&[0, 0, 0xff, 0xff]);
    let mixed = [vec![0; CHUNK + 5000], text(CHUNK - 5000), looks_flushed, noise(CHUNK + 1)];
    for data in [text(0), text(1), text(1000), noise(70_000), mixed.concat()] {
        for level in 1..=3 {
            let args = format!("compress -{level} --format {format} --plugin isal.so --stats");
            let finished = dir.pipe(&args, &data);
            // Empty BGZF is a fixed marker, which no driver makes.
            let is_fixed = format == "bgzf" && data.is_empty();
            let packed = if is_fixed { finished.exits(0, "") } else { done_by("isal", finished) };
            assert!(decode(&dir, &packed, &data) == data, "level {level}, {} bytes", data.len());
        }
    }
}

#[test]
#[ignore = "needs libisal-dev, make and gzip"]
fn gzip_reads_isals_gzip_and_bgzf() {
    for format in ["gzip", "bgzf"] {
        assert_isal_round_trips(format, |dir, packed, _| {
            run(&mut dir.command("gzip", "-dc"), packed).succeeds()
        });
    }
}

#[test]
#[ignore = "needs libisal-dev, make and pigz"]
fn pigz_reads_isals_zlib() {
    assert_isal_round_trips("zlib", |dir, packed, _| {
        run(&mut dir.command("pigz", "-dzc"), packed).succeeds()
    });
}

#[test]
#[ignore = "needs libisal-dev, make and gzip"]
fn gzip_reads_isals_deflate_once_it_is_framed() {
    assert_isal_round_trips("deflate", |dir, packed, data| {
        let header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
        let [crc, len] = [crc32fast::hash(data), data.len() as u32].map(u32::to_le_bytes);
        run(&mut dir.command("gzip", "-dc"), &[&header, packed, &crc, &len].concat()).succeeds()
    });
}

#[test]
#[ignore = "needs libisal-dev and make"]
fn isal_leaves_other_work_to_the_cpu() {
    let (dir, data) = (with_isal(), text(100_000));
    for options in ["-0", "-4", "-6", "-1 --format zstd", "-1 --format lz4"] {
        let args = format!("compress {options} --plugin isal.so --stats");
        let packed = done_by("cpu", dir.pipe(&args, &data));
        let unpacked = dir.pipe("decompress --plugin isal.so --stats", &packed);
        assert!(unpacked.exits(0, "engine=isal requests=0 ") == data);
    }
}

#[test]
#[ignore = "needs libisal-dev and make"]
fn isals_bytes_depend_on_neither_the_threads_nor_how_it_is_named() {
    let (dir, data) = (with_isal(), text(LARGE));
    for level in 1..=3 {
        let args = format!("compress -{level} --stats");
        let expected = done_by("isal", wd_with_path(&dir, "isal.so", &args, &data));
        for options in ["-p1", "-p2 --engine cpu", "-p7"] {
            let finished = dir.pipe(&format!("{args} {options} --plugin isal.so"), &data);
            assert!(done_by("isal", finished) == expected, "level {level}, {options}");
        }
    }
}

#[test]
#[ignore = "needs root or sudo, and setpriv"]
fn a_set_uid_wd_ignores_the_plugin_path() {
    let dir = with_decliners(&["idle"]);
    let is_nosuid = statvfs(&dir.path("")).unwrap().flags().contains(FsFlags::ST_NOSUID);
    let script = [
        // Only this shell sees the mount, and it goes with it.
        if is_nosuid { "mount -t tmpfs -o mode=755 none bin" } else { "" },
        // Neither of these users owns anything, so the copy gives nobody any rights.
        r#"install -o 65533 -g 65533 -m "$1" "$0" bin/wd"#,
        "setpriv --reuid 65532 --regid 65532 --clear-groups \
         env WD_PLUGIN_PATH=./idle.so bin/wd compress --stats",
    ];
    fs::create_dir(dir.path("bin")).unwrap();
    for path in ["", "bin", "idle.so"] {
        fs::set_permissions(dir.path(path), Permissions::from_mode(0o755)).unwrap();
    }
    let sudo = if geteuid().is_root() { "" } else { "sudo -n" };
    let unshare = if is_nosuid { "unshare --mount" } else { "" };
    for (mode, obeys) in [("755", true), ("4755", false)] {
        let mut command = dir.command("env", &format!("{sudo} {unshare} sh -ec"));
        let finished = run(command.args([&script.join("\n"), WD, mode]), b"text");
        assert_eq!(finished.stderr().contains("engine=idle "), obeys, "{}", finished.stderr());
        finished.exits(0, "engine=cpu ");
    }
}
