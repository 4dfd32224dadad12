//! Reads a file command's options from the command line, `$GZIP` and `$PIGZ`.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt};

use clap::{Args, Command, FromArgMatches, error::ErrorKind};
use wd_comp::Format;

use super::FileArgs;
use crate::{
    level_flags,
    program::{Family, Program},
};

/// gzip takes no other options from its variable, since they would change what scripts do.
const SAFE_OPTIONS: &[&str] = &[
    "-n",
    "-N",
    "-q",
    "-v",
    "--best",
    "--fast",
    "--name",
    "--no-name",
    "--quiet",
    "--rsyncable",
    "--silent",
    "--verbose",
];

/// `command` gives the name and the description.
pub fn parse(command: Command, words: Vec<OsString>) -> Result<FileArgs, clap::Error> {
    let program = Program::current();
    let about = command.get_about().cloned().unwrap_or_default();
    let mut command = FileArgs::augment_args(command).about(about);
    if program.family != Family::Wd {
        command = command.display_name(format!("{} (wd)", program.name));
    }
    let words = [program.flags.iter().map(OsString::from).collect(), words].concat();
    let args = parse_words(&mut command, words.clone())?;
    let mut defaults = Vec::new();
    if args.default_format() == Format::Gzip {
        defaults = level_flags::expand(&command, words_of("GZIP"));
        if !defaults.iter().all(is_safe) || parse_words(&mut command, defaults.clone()).is_err() {
            let cause = format!("{defaults:?} is not valid in the GZIP environment variable\n");
            // Makefiles often use the variable for a program's name, which says nothing to wd.
            if program.family != Family::Wd {
                return Err(clap::Error::raw(ErrorKind::InvalidValue, cause));
            }
            defaults.clear();
        }
    }
    if program.family == Family::Pigz {
        // Behind `--`, this probe would be a file too.
        let probe = [words_of("PIGZ"), vec!["-k".into()]].concat();
        if parse_words(&mut command, probe)?.files != [OsString::from("-")] {
            let cause = "the PIGZ environment variable cannot name files\n";
            return Err(clap::Error::raw(ErrorKind::InvalidValue, cause));
        }
        defaults.extend(words_of("PIGZ"));
    }
    if defaults.is_empty() {
        return Ok(args);
    }
    parse_words(&mut command, [defaults, words].concat())
}

fn parse_words(command: &mut Command, words: Vec<OsString>) -> Result<FileArgs, clap::Error> {
    let words = [vec![command.get_name().into()], level_flags::expand(command, words)].concat();
    let matches = command.try_get_matches_from_mut(words)?;
    let mut args = FileArgs::from_arg_matches(&matches)?;
    // Opening stdout anew would replace a file that the shell appends to.
    args.stdout |=
        args.output.take_if(|path| matches!(path.to_str(), Some("-" | "/dev/stdout"))).is_some();
    // `-n` and `-N` cover the time too, unless `-m` or `-M` comes later.
    let last =
        ["no_name", "name", "no_time", "time"].into_iter().filter(|flag| matches.get_flag(flag));
    let last = last.max_by_key(|flag| matches.index_of(flag));
    (args.no_time, args.time) =
        (matches!(last, Some("no_name" | "no_time")), matches!(last, Some("name" | "time")));
    Ok(args)
}

fn words_of(variable: &str) -> Vec<OsString> {
    let value = env::var_os(variable).unwrap_or_default();
    let value = value.as_bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(value.as_bytes());
    let words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| OsString::from(std::ffi::OsStr::from_bytes(word))).collect()
}

fn is_safe(word: &OsString) -> bool {
    word.to_str().is_some_and(|word| {
        word.starts_with("--level=")
            || (!matches!(word, "-" | "--")
                && SAFE_OPTIONS.iter().any(|safe| safe.starts_with(word)))
    })
}
