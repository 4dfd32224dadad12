//! Checksums by a plugin in C.

use std::process::Command;

use futures_executor::block_on;
use wd_sum::{Algorithm, Checksummer, Engine, Preference, Verify};

use crate::{MIB, bitwise, noise};

/// An engine with the conformance suite's plugin.
fn engine_with(flags: [&str; 2]) -> (Engine, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("summer.so");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-shared", "-fPIC", "-I../drivers/plugin/include"]).args(flags);
    cc.args(["../drivers/conformance/tests/suite/summer.c", "-o"]).arg(&file);
    assert!(cc.status().unwrap().success());
    (Engine::builder().plugin(file).build().unwrap(), folder)
}

fn requests(engine: &Engine) -> [u64; 2] {
    let drivers = engine.stats().by_driver();
    ["summer", "cpu"].map(|name| drivers.iter().find(|it| it.0 == name).unwrap().1.requests)
}

#[test]
fn a_device_gets_requests_and_slices_only_if_it_is_required() {
    let (engine, _folder) = engine_with(["-DQUEUE=1", "-DDEFECT=NONE"]);
    let build = |preference| {
        let builder = Checksummer::builder(Algorithm::Crc64Nvme).verify(Verify::Never);
        builder.engine(&engine).preference(preference).build().unwrap()
    };
    let (preferring, data) = (build(Preference::PreferHardware), noise(1, 2 * MIB + 5));
    let expected = preferring.update(!5, &data[..MIB]).unwrap();
    assert_eq!(requests(&engine), [0, 1]);

    let done = block_on(preferring.submit(preferring.request_after(!5, &data[..MIB]).unwrap()));
    assert_eq!((done.driver, done.result.unwrap().detail), ("summer", expected));

    let on_device = build(Preference::RequireHardware).update(!5, &data).unwrap();
    assert_eq!(requests(&engine), [4, 1]);
    assert_eq!(on_device, preferring.update(expected, &data[MIB..]).unwrap());
}

#[test]
fn a_wrong_checksum_is_computed_again_unless_the_device_is_trusted() {
    let data = noise(2, 5000);
    for shape in ["-DQUEUE=0", "-DQUEUE=1"] {
        let (engine, _folder) = engine_with([shape, "-DDEFECT=LOW_HALF"]);
        let is_right = |verify| {
            let builder = Checksummer::builder(Algorithm::Crc64Nvme).engine(&engine).verify(verify);
            let summer = builder.preference(Preference::PreferHardware).build().unwrap();
            let done = block_on(summer.submit(summer.request(&data[..])));
            done.result.unwrap().detail == bitwise(Algorithm::Crc64Nvme, &data)
        };
        assert_eq!([Verify::Never, Verify::Always].map(is_right), [false, true]);
    }
}
