//! Runs `wd` on a system that misbehaves, as `shim.c` makes it.

use std::{
    fs,
    path::PathBuf,
    process::{self, Command},
    sync::LazyLock,
};

use crate::sandbox::{Finished, Sandbox, WD, run};

#[derive(Clone, Copy, Debug)]
pub enum Fault<'a> {
    /// This write to a file, counted from 1, gets half done, and then this signal comes.
    SignalInWrite(usize, i32),
    /// The sandbox holds only this many bytes. Further writes get this error number.
    Disk(usize, i32),
    /// Between the opening of this file and its first read, this script runs.
    BeforeRead(&'a str, &'a str),
    /// Only this many threads can start.
    Threads(usize),
}

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("shim.so");
    // Another run of the tests may have the old one loaded.
    let new = library.with_extension(process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/shim.c");
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&new).status().unwrap().success()
    );
    fs::rename(new, &library).unwrap();
    library
});

impl Sandbox {
    pub fn command_with(&self, fault: Fault, args: &str) -> Command {
        let mut command = self.command(WD, args);
        command.env("LD_PRELOAD", &*LIBRARY);
        match fault {
            Fault::SignalInWrite(write, signal) => command
                .env("SHIM_LAST_WRITE", write.to_string())
                .env("SHIM_SIGNAL", signal.to_string()),
            Fault::Disk(bytes, errno) => {
                command.env("SHIM_DISK", bytes.to_string()).env("SHIM_ERRNO", errno.to_string())
            }
            Fault::BeforeRead(file, script) => {
                command.env("SHIM_FILE", file).env("SHIM_BEFORE_READ", script)
            }
            Fault::Threads(count) => command.env("SHIM_THREADS", count.to_string()),
        };
        command
    }

    pub fn wd_with(&self, fault: Fault, args: &str) -> Finished {
        run(&mut self.command_with(fault, args), b"")
    }
}
