//! Copies by a plugin in C.

use std::{path::PathBuf, process::Command};

use wd_copy::Copier;
use wd_sched::{Engine, Verify};

use crate::{MIB, is_all, noise};

/// Builds one of the conformance suite's plugins.
pub fn compile(source: &str, flags: [&str; 2]) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("plugin.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-I../drivers/plugin/include"]).args(flags);
    cc.arg(format!("../drivers/conformance/tests/suite/{source}")).arg("-o").arg(&file);
    assert!(cc.status().unwrap().success());
    (folder, file)
}

/// Copies and fills with a plugin, and returns the requests that each driver ran.
fn requests_with(defect: &str, verify: Verify) -> [u64; 2] {
    let (_folder, file) = compile("copier.c", ["-DQUEUE=0", defect]);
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
