//! The logging variables.

use crate::sandbox::{Finished, Sandbox, WD, run};

/// `wd devices` warns about a NUMA node that it cannot make sense of.
fn provoke_warning(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Finished {
    std::fs::create_dir_all(sandbox.path("devices/system/node/node0")).unwrap();
    sandbox.write("devices/system/node/online", "0");
    sandbox.write("devices/system/node/node0/cpulist", "nonsense");
    let mut command = sandbox.command(WD, "devices");
    run(command.env("WD_SYSFS_ROOT", sandbox.path("")).envs(variables.iter().copied()), b"")
}

#[test]
fn warnings_go_to_stderr_unless_masked_or_sent_to_a_file() {
    let sandbox = Sandbox::new();
    provoke_warning(&sandbox, &[]).exits(0, "WARN core: ");
    provoke_warning(&sandbox, &[("D_LOG_MASK", "core=err")]).succeeds();
    provoke_warning(&sandbox, &[("D_LOG_FILE", "wd.log")]).succeeds();
    assert!(String::from_utf8(sandbox.read("wd.log")).unwrap().contains("WARN core: "));
}

#[test]
fn bad_settings_do_not_stop_a_backup() {
    let sandbox = Sandbox::new();
    for (name, value) in [("D_LOG_MASK", "loud"), ("D_LOG_FILE", "absent/log"), ("D_LOG_SIZE", "x")]
    {
        let packed = run(sandbox.command(WD, "compress").env(name, value), b"backup")
            .exits(0, &format!("wd: warning: {name}: "));
        assert_eq!(sandbox.pipe("decompress", &packed).succeeds(), b"backup");
    }
}

#[test]
fn debug_logging_leaves_stdout_to_the_data() {
    let sandbox = Sandbox::new();
    let logged = run(sandbox.command(WD, "compress").env("D_LOG_MASK", "DEBUG"), b"data");
    assert_eq!(logged.exits(0, ""), sandbox.pipe("compress", b"data").succeeds());
}
