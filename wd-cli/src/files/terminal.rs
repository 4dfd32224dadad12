//! Dealing with the user's terminal.

use std::{
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
    path::Path,
};

use nix::unistd::{getpgrp, tcgetpgrp};

use crate::{
    problem::{Problem, Result, printable},
    stdio::{self, Blocking, STDIN, STDOUT},
};

/// Whether `stream` is a terminal on which wd is no background job.
pub fn is_ours(stream: impl IsTerminal + AsFd) -> bool {
    stream.is_terminal() && !tcgetpgrp(stream).is_ok_and(|group| group != getpgrp())
}

pub fn ask_to_overwrite(name: &Path) -> bool {
    let question = "already exists; do you wish to overwrite (y or n)?";
    stdio::print_on_stderr(&format!("wd: {} {question} ", printable(name)));
    let mut answer = String::new();
    // A terminal gives one line a read, so the buffer swallows no later answer.
    BufReader::new(Blocking(io::stdin())).read_line(&mut answer).is_ok()
        && answer.trim_start().starts_with(['y', 'Y'])
}

/// For work from stdin to stdout.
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
