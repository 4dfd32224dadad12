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
use problem::{Result, Status};

fn main() -> ExitCode {
    let mut status = Status::default();
    let result = run(&mut status);
    status.record(result);
    status.conclude()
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
