//! Three plugins in C, whole and with each of their defects.

use std::{ffi::c_int, fs, os::unix::process::parent_id, process::Command, time::Duration};

use wd_conformance::{Report, Rule, Suite, Verdict};

use crate::built_in::{QUEUE_RULES, assert_passes, patient};

/// A source file, and the shape of its device.
type Build = [&'static str; 2];
const COMPUTE: Build = ["tests/suite/stored.c", "-DQUEUE=0"];
const QUEUE: Build = ["tests/suite/stored.c", "-DQUEUE=1"];
const COPIER: Build = ["tests/suite/copier.c", "-DQUEUE=0"];
const COPY_QUEUE: Build = ["tests/suite/copier.c", "-DQUEUE=1"];
const SUMMER: Build = ["tests/suite/summer.c", "-DQUEUE=0"];
const SUM_QUEUE: Build = ["tests/suite/summer.c", "-DQUEUE=1"];

/// LeakSanitizer asks this at exit. In a child that the suite has forked, it would report all that the
/// parent's threads hold. Such a child runs the same program as its parent.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn __lsan_is_turned_off() -> c_int {
    let program = |process: &str| fs::read_link(format!("/proc/{process}/exe")).ok();
    (program("self") == program(&parent_id().to_string())).into()
}

fn check(suite: Suite, build: Build, defect: &str) -> Report {
    check_with_header("-I../plugin/include", suite, build, defect)
}

fn check_with_header(header: &str, suite: Suite, [source, shape]: Build, defect: &str) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("plugin.so");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-shared", "-fPIC", "-pthread", header, source]);
    cc.args([shape, &format!("-DDEFECT={defect}"), "-o"]).arg(&file);
    assert!(cc.status().unwrap().success());
    suite.check_plugin(file).unwrap()
}

/// For defects that show only by keeping the suite waiting.
fn hasty() -> Suite {
    Suite::new().timeout(Duration::from_secs(2))
}

#[track_caller]
fn assert_breaks(report: &Report, rule: Rule, cause: &str) {
    let is_found = report.failures().any(|one| one.rule == rule && one.detail.contains(cause));
    assert!(is_found && !report.passed(), "{report}");
}

#[test]
fn the_whole_plugin_passes_in_both_shapes() {
    // It declines all input with more than one member.
    assert_passes(&check(patient(), COMPUTE, "NONE"), &[QUEUE_RULES, &[Rule::Members]].concat());
    assert_passes(&check(patient(), QUEUE, "NONE"), &[Rule::Wake, Rule::Members]);
}

#[test]
fn a_plugin_that_only_copies_passes_in_both_shapes() {
    assert_passes(&check(patient(), COPIER, "NONE"), &[QUEUE_RULES, &[Rule::CopySum]].concat());
    assert_passes(&check(patient(), COPY_QUEUE, "NONE"), &[Rule::Wake, Rule::CopySum]);
}

#[test]
fn a_plugin_with_checksums_passes_in_both_shapes() {
    // It copies only with a checksum.
    let plain = [Rule::Copy, Rule::Fill];
    assert_passes(&check(patient(), SUMMER, "NONE"), &[QUEUE_RULES, &plain].concat());
    assert_passes(&check(patient(), SUM_QUEUE, "NONE"), &[&plain[..], &[Rule::Wake]].concat());
}

#[test]
fn plugins_built_on_the_first_releases_header_pass() {
    let excused = [QUEUE_RULES, &[Rule::Members, Rule::CopySum]].concat();
    for build in [COMPUTE, QUEUE, COPIER, COPY_QUEUE] {
        let header = "-Itests/suite/first_release";
        assert_passes(&check_with_header(header, patient(), build, "NONE"), &excused);
    }
}

macro_rules! defects {
    ($($defect:ident: $suite:ident, $shape:ident, $rule:ident, $cause:literal;)*) => {
        $(#[test]
        fn $defect() {
            let report = check($suite(), $shape, &stringify!($defect).to_uppercase());
            assert_breaks(&report, Rule::$rule, $cause);
        })*

        #[test]
        fn every_rule_has_a_defect() {
            assert!(Rule::ALL.iter().all(|rule| [$(Rule::$rule),*].contains(rule)));
        }
    };
}

defects! {
    no_device: patient, COMPUTE, Load, "has no device";
    crash_at_start: patient, COMPUTE, Load, "SIGSEGV";
    hang_in_probe: hasty, COMPUTE, Load, "it hung";
    declines: patient, COMPUTE, Works, "declined all";
    bad_trailer: patient, COMPUTE, Compress, "gzip trailer";
    bad_decode: patient, COMPUTE, Decompress, "offset 65535";
    final_chunk: patient, COMPUTE, Chunks, "does not join";
    chunk_sum: patient, COMPUTE, Chunks, "chunk's checksum";
    no_empty: patient, COMPUTE, Empty, "it failed";
    hang: hasty, COMPUTE, Empty, "it hung";
    greedy: patient, COMPUTE, ExactRoom, "too small";
    truncates: patient, COMPUTE, ShortRoom, "refuses the output";
    ignores_cut: patient, COMPUTE, Damage, "it succeeded";
    ignores_sum: patient, COMPUTE, Checksums, "it succeeded";
    first_member: patient, COMPUTE, Members, "several members";
    overrun: patient, COMPUTE, Guards, "beyond the destination";
    writes_source: patient, COMPUTE, Source, "wrote to the source";
    claims_room: patient, COMPUTE, Lengths, "follow the stream";
    shallow: patient, QUEUE, FullQueue, "job 8 of 8";
    first_of_batch: patient, QUEUE, Batches, "it reports";
    twice: patient, QUEUE, Once, "reported twice";
    short_tag: patient, QUEUE, Once, "which no job has";
    loses: hasty, QUEUE, Works, "nothing was reported";
    late: patient, QUEUE, LateWrite, "after the job was reported";
    mute: hasty, QUEUE, Wake, "did not turn readable";
    keeps_going: patient, QUEUE, Quiesce, "after quiesce";
    shared_state: patient, COMPUTE, Threads, "";
    thread_bound: patient, QUEUE, MovedQueue, "submit failed";
    accepts_all: patient, COMPUTE, UnknownTasks, "accepts task 0";
    crash_at_exit: patient, COMPUTE, Exit, "SIGABRT";
    cold_tail: patient, COPIER, Copy, "wrong at offset 64 (cold copy";
    signed_byte: patient, COPIER, Fill, "fill with 0x80";
    wide_fill: patient, COPIER, Guards, "beyond the destination";
    wide_copy: patient, COPIER, Guards, "beyond the destination (copy";
    clips: patient, COPIER, ShortRoom, "lengths that are not those";
    short_fill: patient, COPY_QUEUE, Fill, "lengths that are not those";
    copy_claims_room: patient, COPY_QUEUE, Lengths, "lengths that are not those";
    wants_spare: patient, COPIER, ExactRoom, "too little room for a job that fits";
    any_task: patient, COPIER, UnknownTasks, "accepts task 0";
    skips_tail: patient, SUMMER, Sum, "(crc32; 63 bytes";
    low_half: patient, SUMMER, Continued, "(continued crc64nvme";
    sums_room: patient, SUMMER, CopySum, "reports the checksum";
    sum_claims_output: patient, SUMMER, Lengths, "lengths that are not those";
    any_sum: patient, SUMMER, UnknownTasks, "accepts task 0";
}

#[test]
fn the_other_rules_run_after_a_crash_or_an_exit() {
    for (defect, cause) in [("CRASH", "SIGSEGV"), ("EXITS", "ended the process")] {
        let report = check(patient(), COMPUTE, defect);
        assert_breaks(&report, Rule::Empty, cause);
        let of_others = [Rule::Copy, Rule::Fill, Rule::CopySum, Rule::Sum, Rule::Continued];
        let rules = Rule::ALL.iter().filter(|rule| !of_others.contains(rule));
        assert_eq!((report.failures().count(), report.findings.len()), (1, rules.count()));
    }
}

#[test]
fn a_device_that_keeps_hanging_is_given_up() {
    let report = check(Suite::new().timeout(Duration::from_secs(1)), COMPUTE, "HANGS_ALWAYS");
    assert_breaks(&report, Rule::Works, "it hung");
    assert!(report.findings.iter().any(|one| one.verdict == Verdict::NotRun), "{report}");
}

#[test]
#[ignore = "needs libisal-dev and make"]
fn the_isal_plugin_passes() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("isal.so");
    let out = format!("OUT={}", file.display());
    assert!(Command::new("make").args(["-sC", "../isal", &out]).status().unwrap().success());
    let report = patient().check_plugin(file).unwrap();
    assert!(report.passed(), "{report}");
}
