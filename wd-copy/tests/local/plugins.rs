//! Copies by a plugin in C.

use std::process::Command;

use wd_copy::Copier;
use wd_sched::{Engine, Verify};

use crate::{MIB, is_all, noise};

/// Copies and fills with the conformance suite's plugin, and returns the requests that each driver ran.
fn requests_with(defect: &str, verify: Verify) -> [u64; 2] {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("copier.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-I../drivers/plugin/include", "-DQUEUE=0", defect]);
    cc.args(["../drivers/conformance/tests/suite/copier.c", "-o"]).arg(&file);
    assert!(cc.status().unwrap().success());

    let engine = Engine::builder().plugin(file).build().unwrap();
    let copier = Copier::builder().engine(&engine).verify(verify).build().unwrap();
    let (src, mut dst) = (noise(1, 5 * MIB), vec![0; 5 * MIB]);
    copier.copy(&src, &mut dst).unwrap();
    assert!(dst == src);
    copier.fill(&mut dst, 0xee).unwrap();
    assert!(is_all(&dst, 0xee));
    ["copier", "cpu"].map(|driver| {
        let contexts = engine.stats().contexts.into_iter();
        contexts.filter(|one| one.device.driver == driver).map(|one| one.totals.requests).sum()
    })
}

#[test]
fn a_named_plugin_outranks_the_cpu_driver() {
    assert_eq!(requests_with("-DDEFECT=NONE", Verify::Never), [10, 0]);
}

#[test]
fn verification_redoes_what_a_plugin_gets_wrong() {
    assert_eq!(requests_with("-DDEFECT=SIGNED_BYTE", Verify::Always), [10, 5]);
}
