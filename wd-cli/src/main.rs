//! The `wd` command.
#![forbid(unsafe_code)]
// The print macros panic when their stream is closed or full.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod cli;
mod devices;
mod engine;
mod files;
mod formats;
mod level_flags;
mod problem;
mod stdio;

use std::{env, process::ExitCode};

use cli::Command;
use files::Direction;
use problem::{Problem, Result, Status};
use wd_core::logger::Logger;

fn main() -> ExitCode {
    let mut status = Status::default();
    start_logging(&mut status);
    let result = run(&mut status);
    status.record(result);
    status.conclude()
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
        Command::Compress { decompress: false, args } => {
            files::run(Direction::Compress, &args, status)
        }
        Command::Compress { decompress: true, args } | Command::Decompress(args) => {
            files::run(Direction::Decompress, &args, status)
        }
        Command::Devices(devices) => devices.run(),
        Command::Bench(bench) => bench.run(),
    }
}
