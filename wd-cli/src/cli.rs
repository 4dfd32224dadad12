//! The subcommands.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    bench::Bench,
    devices::DevicesArgs,
    files::FileArgs,
    level_flags,
    problem::{Problem, Result},
    stdio,
};

/// Fast, standard compression on accelerators and the CPU
#[derive(Debug, Parser)]
#[command(name = "wd", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Compress files, or stdin to stdout
    Compress {
        /// Decompress instead
        #[arg(short, long)]
        decompress: bool,
        #[command(flatten)]
        args: FileArgs,
    },
    /// Decompress files, or stdin to stdout
    Decompress(FileArgs),
    /// List engines, NUMA nodes and accelerators, and say why one cannot be used
    Devices(DevicesArgs),
    /// Measure this machine
    #[command(subcommand)]
    Bench(Bench),
}

/// Reads the command line. For `--help` and `--version`, it prints the answer and gives `None`.
pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Option<Command>> {
    let grammar = Cli::command();
    let args = level_flags::expand(&grammar, args);
    let matches = grammar.try_get_matches_from(args);
    match matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => Ok(Some(cli.command)),
        Err(error) if error.use_stderr() => Err(Problem::Usage(error.to_string())),
        Err(answer) => stdio::print(&answer.to_string()).map(|()| None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }
}
