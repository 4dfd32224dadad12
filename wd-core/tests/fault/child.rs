//! Runs a test again in a process of its own, which has its own environment and global state.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, chown},
    path::Path,
    process::{self, Command},
    thread,
};

const MARK: &str = "WD_TEST_CHILD";
/// Tells a body that ran to its end from a filter that matched no test.
const FINISHED: i32 = 42;

/// In the child, runs `body` and exits without any clean-up.
pub fn body(body: impl FnOnce()) {
    if env::var_os(MARK).is_some() {
        body();
        process::exit(FINISHED);
    }
}

/// Runs this test's body in `dir` with only these variables, and gives its stderr.
#[track_caller]
pub fn run(dir: impl AsRef<Path>, variables: &[(&str, &str)]) -> String {
    run_program(&env::current_exe().unwrap(), dir.as_ref(), variables)
}

/// Like [`run`], in a copy of the program that is set-uid to `nobody`.
#[track_caller]
pub fn run_set_uid(dir: impl AsRef<Path>, variables: &[(&str, &str)]) -> String {
    let (dir, program) = (dir.as_ref(), dir.as_ref().join("set-uid"));
    // A copy made in this process could still be open, in another test's child, when it is run.
    let copied = Command::new("cp").arg(env::current_exe().unwrap()).arg(&program).status();
    assert!(copied.unwrap().success());
    for path in [dir, &program] {
        chown(path, Some(65534), None).unwrap();
    }
    fs::set_permissions(&program, PermissionsExt::from_mode(0o4755)).unwrap();
    run_program(&program, dir, variables)
}

#[track_caller]
fn run_program(program: &Path, dir: &Path, variables: &[(&str, &str)]) -> String {
    let output = Command::new(program)
        .args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"])
        .current_dir(dir)
        .env_clear()
        .env(MARK, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(FINISHED), "{stderr}");
    stderr
}
