//! A temporary directory in which commands run.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
};

use tempfile::TempDir;

pub const WD: &str = env!("CARGO_BIN_EXE_wd");
pub const FORMATS: [(&str, &str); 5] =
    [("gzip", "gz"), ("zlib", "zz"), ("deflate", "deflate"), ("zstd", "zst"), ("lz4", "lz4")];
/// Long enough for the parallel path, and not a whole number of chunks.
pub const LARGE: usize = (2 << 20) + 12_345;

pub struct Sandbox(TempDir);

/// A command that has ended.
pub struct Finished(pub Output);

/// Data that compresses, and better at higher levels.
pub fn text(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = Vec::new();
    while text.len() < len {
        writeln!(text, "item {} costs {}", random.u8(..), random.u16(..999)).unwrap();
    }
    text.truncate(len);
    text
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// A file that only this user can read.
    pub fn write_key(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.write(name, bytes);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o600)).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Every entry, hidden ones too, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// `args` is split at spaces.
    pub fn command(&self, program: &str, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a shell script, in which `$WD` is the command.
    pub fn sh(&self, script: &str) -> Finished {
        run(self.command("sh", "-ec").arg(script).env("WD", WD), b"")
    }

    pub fn wd(&self, args: &str) -> Finished {
        self.pipe(args, b"")
    }

    pub fn pipe(&self, args: &str, input: &[u8]) -> Finished {
        run(&mut self.command(WD, args), input)
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Finished {
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // A command that fails may leave its input unread.
        scope.spawn(move || stdin.write_all(input).ok());
        Finished(child.wait_with_output().unwrap())
    })
}

impl Finished {
    pub fn stderr(&self) -> String {
        String::from_utf8(self.0.stderr.clone()).unwrap()
    }

    /// Asserts silent success, and gives stdout as text.
    #[track_caller]
    pub fn prints(self) -> String {
        String::from_utf8(self.succeeds()).unwrap()
    }

    /// Asserts silent success, and gives stdout.
    #[track_caller]
    pub fn succeeds(self) -> Vec<u8> {
        assert_eq!((self.0.status.code(), self.stderr().as_str()), (Some(0), ""));
        self.0.stdout
    }

    /// Asserts the exit code and a part of stderr, and gives stdout.
    #[track_caller]
    pub fn exits(self, code: i32, message: &str) -> Vec<u8> {
        let stderr = self.stderr();
        assert_eq!(self.0.status.code(), Some(code), "{stderr}");
        assert!(stderr.contains(message), "{message:?} is not in {stderr:?}");
        self.0.stdout
    }
}
