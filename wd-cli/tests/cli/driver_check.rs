//! `wd driver check`.

use serde_json::Value;

use crate::sandbox::Sandbox;

fn with_plugin(defect: &str) -> Sandbox {
    let (sandbox, drivers) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../drivers"));
    let files =
        format!("-I'{drivers}/plugin/include' '{drivers}/conformance/tests/suite/stored.c'");
    sandbox.sh(&format!("cc -shared -fPIC -DQUEUE=0 -DDEFECT={defect} {files} -o p.so")).succeeds();
    sandbox
}

#[test]
fn a_good_plugin_passes() {
    let table = with_plugin("NONE").wd("driver check p.so --timeout 120").prints();
    assert!(table.contains("\nok       stored-0  compress "), "{table}");
    assert!(table.contains("\nn/a      stored-0  quiesce "), "{table}");
    assert!(table.lines().last().unwrap().starts_with("passed: "));
}

#[test]
fn a_plugin_cannot_pass_by_printing_and_exiting() {
    let finished = with_plugin("EXITS").wd("driver check p.so --json --timeout 120");
    assert!(finished.stderr().starts_with("plugin: passed:  [2J\n"), "{}", finished.stderr());
    let report: Value = serde_json::from_slice(&finished.exits(1, "it fails empty")).unwrap();
    assert_eq!(report["passed"], false);
    let empty = report["findings"].as_array().unwrap().iter().find(|one| one["rule"] == "empty");
    assert_eq!(empty.unwrap()["verdict"], "failed");
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = Sandbox::new();
    sandbox.wd("driver check absent.so").exits(1, "No such file");
    sandbox.wd("driver check absent.so --timeout 0").exits(1, "seconds above 0");
}
