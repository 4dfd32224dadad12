//! The standard streams, without buffering and without panics.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd,
};

use crate::problem::{OrCannot, Problem, Result};

/// What messages call the standard input.
pub const STDIN: &str = "stdin";
/// What messages call the standard output.
pub const STDOUT: &str = "stdout";

/// Waits for a descriptor even if it is non-blocking. That flag is shared with the process that
/// set it, so it is not ours to clear.
pub struct Blocking<F>(pub F);

pub fn stdin() -> Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from).or_cannot("open", STDIN)
}

/// Rust's own handle would search binary data for line ends and split writes at them.
pub fn stdout() -> Blocking<io::Stdout> {
    Blocking(io::stdout())
}

pub fn print(text: &str) -> Result<()> {
    stdout().write_all(text.as_bytes()).map_err(|error| Problem::cannot_write(STDOUT, &error))
}

pub fn print_on_stderr(text: &str) {
    // There is nowhere left to report a failure.
    let _ = Blocking(io::stderr().lock()).write_all(text.as_bytes());
}

impl<F: AsFd> Blocking<F> {
    fn when_ready(
        &self,
        event: PollFlags,
        mut attempt: impl FnMut() -> nix::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match attempt() {
                Err(Errno::EAGAIN) => {
                    poll(&mut [PollFd::new(self.0.as_fd(), event)], PollTimeout::NONE)?
                }
                result => return Ok(result?),
            };
        }
    }
}

impl<F: AsFd> Read for Blocking<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLIN, || unistd::read(&self.0, buffer))
    }
}

impl<F: AsFd> Write for Blocking<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLOUT, || unistd::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
