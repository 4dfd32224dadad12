use std::{fs, path::Path};

use wd_comp::{Engine, ErrorKind, Preference};

use super::{PluginBuildDir, deflate, successes};

#[track_caller]
fn assert_refused(file: &Path, cause: &str) {
    let error = deflate(Engine::builder().plugin(file), Preference::Auto).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.cause().starts_with(&format!("plugin {file:?}: ")), "{error}");
    assert!(error.cause().contains(cause), "{error}");
    assert!(!error.cause().contains('\n'), "{error}");
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_cause() {
    let build_dir = PluginBuildDir::new();
    assert_refused(&build_dir.path().join("missing.so"), "No such file");
    // The system has a library of this name, which must not be found.
    assert_refused(Path::new("libc.so.6"), "No such file");
    assert_refused(Path::new("/dev/null"), "not a regular file");
    assert_refused(&build_dir.path().join("wd_plugin.h"), "not a 64-bit shared object");
    assert_refused(&build_dir.build("int other;", &[]), "no symbol wd_plugin_entry");
    let unlinked = build_dir.stored(&["IN_ENTRY=void absent(void); absent()"]);
    assert_refused(&unlinked, "undefined symbol: absent");
    let cut = build_dir.path().join("cut.so");
    fs::write(&cut, &fs::read(build_dir.stored(&[])).unwrap()[..5000]).unwrap();
    assert_refused(&cut, "cut short: 5000 of");
}

#[test]
fn a_plugin_that_breaks_the_abi_is_refused_with_the_cause() {
    let build_dir = PluginBuildDir::new();
    for (change, cause) in [
        ("IN_ENTRY=return NULL", "entry point returned null"),
        ("IN_ENTRY=plugin.abi_version = host->abi_version + 1", "upgrade wd"),
        ("IN_ENTRY=plugin.abi_version = 0", "ABI version is 0"),
        ("IN_ENTRY=plugin.size = 16", "wd_plugin.size is 16"),
        ("IN_ENTRY=plugin.job_size = 8", "job_size is 8"),
        ("IN_ENTRY=plugin.result_size = 4096", "result_size is 4096"),
        ("IN_ENTRY=plugin.probe = NULL", "wd_plugin.probe is null"),
        ("IN_ENTRY=plugin.name = NULL", "name is null"),
        (r#"NAME="a\nengine=b""#, "letters, digits"),
        (
            r#"IN_PROBE=*cause = "no\nfirmware"; return WD_FAILED"#,
            "device 0: the probe failed: no firmware",
        ),
        ("IN_PROBE=return 99", "unknown status 99"),
        ("IN_PROBE=return WD_OK", "more than 1024 devices"),
        ("IN_PROBE=*found = NULL", "wd_device is null"),
        ("IN_PROBE=device.rank = 1001", "rank 1001"),
        ("IN_PROBE=device.accepts = NULL", "accepts is null"),
        ("IN_PROBE=device.queue = &queue", "exactly one"),
        ("IN_PROBE=device.uacce = NAME", "only the queue shape"),
        ("IN_PROBE=compute.run = NULL", "run is null"),
        (
            "IN_PROBE=device.compute = NULL, device.queue = &queue, queue.quiesce = NULL",
            "quiesce is null",
        ),
    ] {
        assert_refused(&build_dir.stored(&[change]), cause);
    }
}

#[test]
fn a_folder_stands_for_its_plugins_and_each_loads_once() {
    let build_dir = PluginBuildDir::new();
    let first = build_dir.stored(&[r#"NAME="first""#]);
    build_dir.stored(&[r#"NAME="second""#]);
    let builder = Engine::builder().builtin_drivers(false).plugin(first).plugin(build_dir.path());
    let stats = deflate(builder, Preference::Auto).unwrap().engine().stats();
    let drivers: Vec<_> = stats.contexts.iter().map(|context| context.device.driver).collect();
    assert_eq!(drivers, [["first"; 4], ["second"; 4]].concat());
}

#[test]
fn a_device_of_an_unknown_operation_is_passed_over() {
    let build_dir = PluginBuildDir::new();
    let file = build_dir.stored(&["IN_PROBE=device.operation = 77, device.compute = NULL"]);
    let codec = deflate(Engine::builder().plugin(&file), Preference::Auto).unwrap();
    codec.compress(b"text").unwrap();
    assert_eq!(successes(codec.engine()), [("cpu", 1)]);
    let alone = Engine::builder().builtin_drivers(false).plugin(file);
    assert!(deflate(alone, Preference::Auto).unwrap_err().cause().contains("stored has no device"));
}
