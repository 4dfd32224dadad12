//! The subcommands.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::Path,
};

use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind};
use clap_complete::Shell;

use crate::{
    bench::Bench,
    ctl::CtlCommand,
    devices::DevicesArgs,
    driver::DriverCommand,
    files::{self, FileArgs},
    level_flags,
    problem::{Problem, Result},
    program::{Family, Program},
    serve::ServeArgs,
    stdio,
    transfer::{RecvArgs, SendArgs},
};

const COMPRESS: &str = "Compress files, or stdin to stdout";
const DECOMPRESS: &str = "Decompress files, or stdin to stdout";
const AS_GZIP: &str =
    "With no command, wd acts as gzip: it takes the options and files of wd compress.";

/// Fast, standard compression on accelerators and the CPU
#[derive(Debug, Parser)]
#[command(name = "wd", version, args_override_self = true, after_help = AS_GZIP)]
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

/// Reads the command line. For `--help` and `--version`, it prints the answer and gives `None`.
pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Option<Command>> {
    match parse_words(args.into_iter().skip(1).collect()) {
        Ok(command) => Ok(Some(command)),
        Err(error) if error.use_stderr() => Err(Problem::Usage(error.to_string())),
        Err(answer) => stdio::print(&answer.to_string()).map(|()| None),
    }
}

/// A file command builds only its own parser: scripts start wd once per file, so start-up time matters.
fn parse_words(mut words: Vec<OsString>) -> std::result::Result<Command, clap::Error> {
    let program = Program::current();
    let parse_files = |name: &'static str, about, words| {
        files::parse(clap::Command::new(program.name).bin_name(name).about(about), words)
    };
    let args = match words.first().and_then(|word| word.to_str()) {
        _ if program.family != Family::Wd => parse_files(program.name, COMPRESS, words)?,
        Some("compress") => parse_files("wd compress", COMPRESS, words.split_off(1))?,
        Some("decompress") => {
            words[0] = "-d".into();
            parse_files("wd decompress", DECOMPRESS, words)?
        }
        _ if means_a_subcommand(&words) => {
            if words.first().is_some_and(|word| word == "send") {
                words =
                    level_flags::expand(&SendArgs::augment_args(clap::Command::new("send")), words);
            }
            return Ok(Cli::try_parse_from([program.name.into()].into_iter().chain(words))?.command);
        }
        _ => refuse_late_subcommand(parse_files(program.name, COMPRESS, words)?)?,
    };
    Ok(Command::Files(if args.decompress {
        FileCommand::Decompress(args)
    } else {
        FileCommand::Compress(args)
    }))
}

/// A plain word that names no file is taken for a subcommand, even an unknown one. Otherwise a typo would
/// compress the files behind it.
fn means_a_subcommand(words: &[OsString]) -> bool {
    match words.first().map(|word| word.to_str()) {
        None => io::stdout().is_terminal(),
        Some(Some("-h" | "--help" | "-V" | "--version")) => true,
        Some(Some(word)) if !word.starts_with('-') && !word.contains(['.', '/']) => {
            is_subcommand(word) || is_absent(word.as_ref())
        }
        _ => false,
    }
}

fn refuse_late_subcommand(args: FileArgs) -> std::result::Result<FileArgs, clap::Error> {
    match args.files[0].to_str().filter(|&word| is_subcommand(word) && is_absent(word.as_ref())) {
        Some(word) => Err(clap::Error::raw(
            ErrorKind::InvalidSubcommand,
            format!("options go after the subcommand: wd {word} [OPTIONS]\n"),
        )),
        None => Ok(args),
    }
}

fn is_subcommand(word: &str) -> bool {
    word == "help" || Command::has_subcommand(word)
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }
}
