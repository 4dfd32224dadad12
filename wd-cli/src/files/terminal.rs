//! Dealing with the user's terminal.

use std::{
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
    path::Path,
};

use nix::unistd::{getpgrp, tcgetpgrp};

use crate::{
    problem::{Problem, Result, printable},
    program::Program,
    stdio::{self, Blocking, STDIN, STDOUT},
};

/// Whether `stream` is a terminal, and wd is not a background job on it.
pub fn is_foreground_tty(stream: impl IsTerminal + AsFd) -> bool {
    stream.is_terminal() && !tcgetpgrp(stream).is_ok_and(|group| group != getpgrp())
}

pub fn ask_to_overwrite(name: &Path) -> bool {
    let question = "already exists; do you wish to overwrite (y or n)?";
    stdio::print_on_stderr(&format!(
        "{}: {} {question} ",
        Program::current().name,
        printable(name)
    ));
    let mut answer = String::new();
    // A terminal gives one line a read, so the buffer swallows no later answer.
    BufReader::new(Blocking(io::stdin())).read_line(&mut answer).is_ok()
        && answer.trim_start().starts_with(['y', 'Y'])
}

/// Refuses to write compressed data to a terminal, or to read it from one.
pub fn refuse_compressed_data(compresses: bool) -> Result<()> {
    let (is_terminal, name, verb) = if compresses {
        (io::stdout().is_terminal(), STDOUT, "written to")
    } else {
        (io::stdin().is_terminal(), STDIN, "read from")
    };
    if is_terminal {
        let cause = format!("compressed data not {verb} a terminal; use -f to force it");
        return Err(Problem::error(name, cause));
    }
    Ok(())
}
