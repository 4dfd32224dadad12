//! The variables that configure the engine.

use crate::sandbox::{Sandbox, WD, run};

#[test]
fn a_bad_value_is_an_error_that_names_the_variable_and_the_piece() {
    let sandbox = Sandbox::new();
    for (name, value, piece) in [
        ("WD_COMP_CTX_NUM", "sync-comp:1@0,sync-zip:1@0", "\"sync-zip:1@0\""),
        ("WD_COMP_EPOLL_EN", "on", "\"on\""),
        ("D_FI_CONFIG", "absent.yaml", "absent.yaml"),
    ] {
        let finished = run(sandbox.command(WD, "compress").env(name, value), b"data");
        assert!(finished.stderr().contains(piece), "{}", finished.stderr());
        assert_eq!(finished.exits(1, &format!("{name}: ")), b"");
    }
}

#[test]
fn stats_tell_of_contexts_that_could_not_be_opened() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(WD, "compress --stats");
    let packed = run(command.env("WD_COMP_CTX_NUM", "Sync-Comp:2@999,\r"), b"data")
        .exits(0, "\nunusable: contexts were asked for on node 999, which has no device\n");
    assert_eq!(sandbox.pipe("decompress", &packed).succeeds(), b"data");
}
