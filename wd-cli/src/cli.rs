//! The subcommands.

use std::ffi::OsString;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::{
    bench::Bench,
    ctl::CtlCommand,
    devices::DevicesArgs,
    driver::DriverCommand,
    files::FileArgs,
    level_flags,
    problem::{Problem, Result},
    serve::ServeArgs,
    stdio,
    transfer::{RecvArgs, SendArgs},
};

const COMPRESS: &str = "Compress files, or stdin to stdout";
const DECOMPRESS: &str = "Decompress files, or stdin to stdout";

/// Fast, standard compression on accelerators and the CPU
#[derive(Debug, Parser)]
#[command(name = "wd", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Files(FileCommand),
    /// Send a file, or stdin, to wd recv
    Send(SendArgs),
    /// Listen for one wd send, and store what it sends
    Recv(RecvArgs),
    /// Offer this machine's engines to other machines' --remote
    Serve(ServeArgs),
    /// Inspect and steer a group of wd serve processes
    #[command(subcommand)]
    Ctl(CtlCommand),
    /// List engines, NUMA nodes and accelerators, and say why one cannot be used
    Devices(DevicesArgs),
    /// Check a driver
    #[command(subcommand)]
    Driver(DriverCommand),
    /// Measure this machine
    #[command(subcommand)]
    Bench(Bench),
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the man page
    Man,
}

#[derive(Debug, Subcommand)]
pub enum FileCommand {
    #[command(about = COMPRESS)]
    Compress(FileArgs),
    #[command(about = DECOMPRESS)]
    Decompress(FileArgs),
}

/// Every subcommand and option.
pub fn clap_command() -> clap::Command {
    Cli::command()
}

/// Builds only the parser of a file command if that is what runs. Scripts start wd once per file,
/// so start-up time matters.
fn clap_command_for(subcommand: Option<&OsString>) -> clap::Command {
    let (name, about) = match subcommand.and_then(|name| name.to_str()) {
        Some("compress") => ("compress", COMPRESS),
        Some("decompress") => ("decompress", DECOMPRESS),
        _ => return clap_command(),
    };
    let only = FileArgs::augment_args(clap::Command::new(name)).about(about);
    clap::Command::new("wd").disable_help_subcommand(true).subcommand(only)
}

/// Reads the command line. For `--help` and `--version`, it prints the answer and gives `None`.
pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Option<Command>> {
    let args: Vec<_> = args.into_iter().collect();
    let clap_command = clap_command_for(args.get(1));
    let args = level_flags::expand(&clap_command, args);
    let matches = clap_command.try_get_matches_from(args);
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
