//! The standard streams, without buffering and without panics.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

use crate::problem::{OrCannot, Problem, Result};

/// What messages call the standard input.
pub const STDIN: &str = "stdin";
/// What messages call the standard output.
pub const STDOUT: &str = "stdout";

pub fn stdin() -> Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from).or_cannot("open", STDIN)
}

/// Rust's own handle would search binary data for line ends and split writes at them.
pub fn stdout() -> Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from).or_cannot("open", STDOUT)
}

pub fn print(text: &str) -> Result<()> {
    stdout()?.write_all(text.as_bytes()).map_err(|error| Problem::cannot_write(STDOUT, &error))
}

pub fn print_on_stderr(text: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(text.as_bytes());
}
