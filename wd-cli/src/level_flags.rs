//! Levels written as flags, such as `-9`, `-19` or `-kc6`, which clap cannot express.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use clap::{Arg, Command};

const LEVEL: &str = "level";

/// Rewrites each run of digits among short flags as `--level=N`, and splits the other flags apart.
///
/// `command` says which options take a value, so that the digits of `-p2` are left alone.
pub fn expand(command: &Command, args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut args, mut expanded) = (args.into_iter(), Vec::new());
    while let Some(arg) = args.next() {
        let value_follows = match arg.as_bytes() {
            b"--" => {
                expanded.push(arg);
                break;
            }
            [b'-', b'-', name @ ..] => {
                let value_follows = long_takes_value(command, name);
                expanded.push(arg);
                value_follows
            }
            [b'-', flags @ ..] if are_flags(command, flags) => {
                split_flags(command, flags, &mut expanded)
            }
            _ => {
                expanded.push(arg);
                false
            }
        };
        if value_follows {
            expanded.extend(args.next());
        }
    }
    expanded.extend(args);
    expanded
}

/// Whether splitting can only yield flags and a value. Anything else is left for clap to refuse.
fn are_flags(command: &Command, flags: &[u8]) -> bool {
    let mut before_value = flags.iter().take_while(|&&flag| !short_takes_value(command, flag));
    !flags.is_empty() && before_value.all(u8::is_ascii_alphanumeric)
}

/// Pushes the flags one by one. Returns whether the last one takes the next argument as its value.
fn split_flags(command: &Command, mut flags: &[u8], expanded: &mut Vec<OsString>) -> bool {
    let mut push = |parts: &[&[u8]]| expanded.push(OsString::from_vec(parts.concat()));
    while let [flag, rest @ ..] = flags {
        if flag.is_ascii_digit() {
            let digits = flags.iter().take_while(|byte| byte.is_ascii_digit()).count();
            push(&[b"--", LEVEL.as_bytes(), b"=", &flags[..digits]]);
            flags = &flags[digits..];
        } else if short_takes_value(command, *flag) {
            push(&[b"-", flags]);
            return rest.is_empty();
        } else {
            push(&[b"-", &[*flag]]);
            flags = rest;
        }
    }
    false
}

fn short_takes_value(command: &Command, flag: u8) -> bool {
    takes_value(command, |option| option.get_short() == Some(char::from(flag)))
}

fn long_takes_value(command: &Command, name: &[u8]) -> bool {
    takes_value(command, |option| option.get_long().map(str::as_bytes) == Some(name))
}

fn takes_value(command: &Command, is_wanted: impl Fn(&Arg) -> bool) -> bool {
    let mut options = command.get_arguments().filter(|option| is_wanted(option));
    options.any(|option| option.get_action().takes_values() && !option.is_require_equals_set())
}

#[cfg(test)]
mod tests {
    use clap::ArgAction;

    use super::*;

    fn expanded(line: &str) -> String {
        let pack = Command::new("pack")
            .arg(Arg::new("level").long("level"))
            .arg(Arg::new("threads").short('p'))
            .arg(Arg::new("keep").short('k').action(ArgAction::SetTrue));
        let args = expand(&pack, line.split(' ').map(OsString::from));
        args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn digits_become_a_level() {
        assert_eq!(expanded("-19 file"), "--level=19 file");
        assert_eq!(expanded("-k0"), "-k --level=0");
        assert_eq!(expanded("-9kp2 -1"), "--level=9 -k -p2 --level=1");
    }

    #[test]
    fn values_and_names_are_left_alone() {
        for line in ["-", "-p12", "-p -1", "--level -5", "-- -9", "-k-9"] {
            assert_eq!(expanded(line), line);
        }
    }
}
