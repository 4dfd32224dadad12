//! The `wd` command: it compresses files with gzip's flags, on accelerators and the CPU, moves them
//! between processes and machines, and lends one machine's engines to others.
//!
//! ```sh
//! wd compress big.log                       # replaces it with big.log.gz
//! wd decompress big.log.gz
//! tar -I wd -cf src.tar.gz src               # with no subcommand, it acts as gzip
//! wd devices                                # what can do the work here
//! wd recv shm://logs -o copy.log & wd send big.log shm://logs
//! ```
//!
//! `wd --help` lists the commands, and `docs/operating/cli.md` describes them.
// The print macros panic when their stream is closed or full.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod cli;
mod ctl;
mod devices;
mod driver;
mod engine;
mod files;
mod formats;
mod group_name;
#[cfg(target_env = "gnu")]
mod heap;
mod level_flags;
mod manual;
mod metrics;
mod network;
mod problem;
mod program;
mod serve;
mod stdio;
mod transfer;

use std::{env, process::ExitCode};

use cli::{Command, FileCommand};
use problem::{Problem, Result, Status};
use wd_core::logger::Logger;

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    heap::fit_to_limits();
    let mut status = Status::default();
    start_logging(&mut status);
    let result = run(&mut status);
    status.record(result);
    status.into_exit_code()
}

/// Bad logging settings must not stop a backup, nor change its exit code.
fn start_logging(status: &mut Status) {
    let mut warn = |error: &wd_core::Error| {
        status.record(Err(Problem::Notice(format!("warning: {} (ignored)", error.cause()))));
    };
    let logger = Logger::from_env(&[]);
    logger.problems().iter().for_each(&mut warn);
    logger.install().unwrap_or_else(|error| warn(&error));
}

fn run(status: &mut Status) -> Result<()> {
    let Some(command) = cli::parse(env::args_os())? else { return Ok(()) };
    match command {
        Command::Files(FileCommand::Compress(args) | FileCommand::Decompress(args)) => {
            files::run(&args, status)
        }
        Command::Send(send) => send.run(),
        Command::Recv(recv) => recv.run(),
        Command::Serve(serve) => serve.run(),
        Command::Ctl(ctl) => ctl.run(),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man => manual::print_man_page(),
        Command::Devices(devices) => devices.run(),
        Command::Driver(driver) => driver.run(),
        Command::Bench(bench) => bench.run(),
    }
}
