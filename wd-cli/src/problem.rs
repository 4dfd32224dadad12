//! Errors and warnings, how they are printed, and the exit code that results.

use std::{fmt::Display, io, os::unix::ffi::OsStrExt, path::Path, process::ExitCode};

use signal_hook::{consts::SIGPIPE, low_level::emulate_default_handler};

use crate::{program::Program, stdio};

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub enum Problem {
    /// Worth a message, but not an exit code.
    Notice(String),
    Warning(String),
    /// A warning that `-q` does not hide.
    Refusal(String),
    Error(String),
    /// An error that starts on a fresh line, as gzip's do when output may have come before them.
    BadData(String),
    /// clap's error message about the command line.
    Usage(String),
    /// Nobody reads stdout any more.
    ClosedPipe,
}

impl Problem {
    pub fn notice(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Notice(about(file.as_ref(), cause))
    }

    pub fn warning(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Warning(about(file.as_ref(), cause))
    }

    pub fn refusal(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Refusal(about(file.as_ref(), cause))
    }

    pub fn error(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Error(about(file.as_ref(), cause))
    }

    pub fn bad_data(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::BadData(about(file.as_ref(), cause))
    }

    pub fn cannot_write(file: impl AsRef<Path>, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::error(file, format_args!("cannot write: {error}")),
        }
    }
}

impl From<wd_comp::Error> for Problem {
    fn from(error: wd_comp::Error) -> Self {
        Self::Error(error.to_string())
    }
}

/// Adds a file's name and the failed action to an error of the operating system.
pub trait OrCannot<T> {
    fn or_cannot(self, action: &str, file: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> OrCannot<T> for std::result::Result<T, E> {
    fn or_cannot(self, action: &str, file: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            Problem::error(file, format_args!("cannot {action}: {}", error.into()))
        })
    }
}

/// The most severe problem so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Success,
    Warning,
    Error,
    ClosedPipe,
}

impl Status {
    /// Tells the user about a problem, if there is one, and remembers it.
    pub fn record(&mut self, result: Result<()>) {
        let Err(problem) = result else { return };
        let name = Program::current().name;
        let (status, text) = match problem {
            Problem::Notice(message) => (Self::Success, format!("{name}: {message}\n")),
            Problem::Warning(message) | Problem::Refusal(message) => {
                (Self::Warning, format!("{name}: {message}\n"))
            }
            Problem::Error(message) => (Self::Error, format!("{name}: {message}\n")),
            Problem::BadData(message) => (Self::Error, format!("\n{name}: {message}\n")),
            Problem::Usage(text) => {
                (Self::Error, text.lines().map(|line| escape(line.as_bytes()) + "\n").collect())
            }
            Problem::ClosedPipe => (Self::ClosedPipe, String::new()),
        };
        stdio::print_on_stderr(&text);
        *self = status.max(*self);
    }

    /// gzip's exit code. After a closed pipe the process dies of SIGPIPE instead, as gzip does:
    /// shells and tar take that, and no exit code, to mean that the reader had had enough.
    pub fn into_exit_code(self) -> ExitCode {
        match self {
            Self::Success => ExitCode::SUCCESS,
            Self::Warning => ExitCode::from(2),
            Self::Error => ExitCode::FAILURE,
            Self::ClosedPipe => {
                let _ = emulate_default_handler(SIGPIPE);
                ExitCode::FAILURE
            }
        }
    }
}

fn about(file: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", printable(file))
}

/// A file's name, escaped so that it cannot control a terminal or forge a line of a log.
pub fn printable(file: &Path) -> String {
    escape(file.as_os_str().as_bytes())
}

fn escape(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
