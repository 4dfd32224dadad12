//! A backend for the `log` crate that follows CaRT's `D_LOG_*` and `DD_*` variables.
//!
//! wd logs through `log`, so any backend works; this one is optional. With no variable set, it
//! writes warnings and errors to stderr. It holds no lock and no buffer, so a forked child can log
//! and nothing is lost at exit.
//!
//! ```
//! let logger = wd_core::logger::Logger::from_env(&["my_app"]);
//! for problem in logger.problems() {
//!     eprintln!("warning: {problem}");
//! }
//! logger.install()?;
//! log::warn!(target: "my_app::net", "the peer is slow");
//! # Ok::<(), wd_core::Error>(())
//! ```

mod file;
mod filter;
mod line;
mod target;
mod variables;

use std::{io, os::fd::AsFd, path::PathBuf, process};

use log::{LevelFilter, Log, Metadata, Record};
use nix::errno::Errno;

use crate::{Error, ErrorKind, Result, privilege};
use file::{FileSettings, LogFile};
use filter::Filter;
use target::Target;
use variables::Variables;

const DEFAULT_FILE_BYTES: u64 = 1_000_000_000;

/// The logger, as the environment configures it.
#[derive(Debug)]
pub struct Logger {
    filter: Filter,
    file: Option<LogFile>,
    /// Which of the file's records go to stderr too.
    echo: LevelFilter,
    problems: Vec<Error>,
}

impl Logger {
    /// Reads the variables, and opens the log file if they name one.
    ///
    /// The variables may name wd's facilities, CaRT's, and `own_facilities`: the program's crates
    /// and explicit log targets. A variable with a bad value counts as unset, and is reported in
    /// [`problems`](Self::problems).
    pub fn from_env(own_facilities: &[&str]) -> Self {
        let mut variables = Variables::default();
        let filter = Filter::from_variables(&mut variables, own_facilities);
        let echo = variables.parse("DD_STDERR", variables::level).unwrap_or(LevelFilter::Off);
        // Every record is written at once, which satisfies any level.
        variables.parse("D_LOG_FLUSH", variables::level);
        let file = if privilege::is_elevated() { None } else { open_file(&mut variables) };
        Self { filter, file, echo, problems: variables.problems }
    }

    /// An error for each variable that was ignored, with its name and the bad piece.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// Makes this the process's logger.
    ///
    /// # Errors
    /// The process already has one.
    pub fn install(self) -> Result<()> {
        let max_level = self.filter.max_level();
        log::set_boxed_logger(Box::new(self))
            .map_err(|_| Error::new(ErrorKind::InvalidSetting, "a logger is already installed"))?;
        log::set_max_level(max_level);
        Ok(())
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.filter.allows(metadata.level(), &Target::of(metadata))
    }

    fn log(&self, record: &Record) {
        let target = Target::of(record.metadata());
        if !self.filter.allows(record.level(), &target) {
            return;
        }
        let line = line::format(record.level(), &target, record.args());
        if let Some(file) = &self.file {
            file.append(&line);
            if record.level() > self.echo || file.redirects_stderr() {
                return;
            }
        }
        print_on_stderr(&line);
    }

    fn flush(&self) {}
}

fn open_file(variables: &mut Variables) -> Option<LogFile> {
    let append_pid = variables.parse("D_LOG_FILE_APPEND_PID", |text| {
        // CaRT takes any word for yes here.
        variables::boolean(text).or(Ok(true))
    });
    let settings = FileSettings {
        truncate: variables.parse("D_LOG_TRUNCATE", variables::boolean).unwrap_or(false),
        max_bytes: variables.parse("D_LOG_SIZE", variables::size).unwrap_or(DEFAULT_FILE_BYTES),
        redirects_stderr: variables
            .parse("D_LOG_STDERR_IN_LOG", variables::boolean)
            .unwrap_or(false),
    };
    let mut path = variables::value("D_LOG_FILE")?;
    if append_pid == Some(true) {
        path.push(process::id().to_string());
    }
    let path = PathBuf::from(path);
    let failure = |error| {
        let action = format!("D_LOG_FILE: cannot open {path:?}");
        variables.problems.push(Error::from_io(ErrorKind::InvalidSetting, action, error));
    };
    LogFile::open(&path, settings).map_err(failure).ok()
}

fn print_on_stderr(line: &str) {
    // There is nowhere left to report a failure.
    let _ = write_line(io::stderr(), line);
}

/// Bypasses std's lock on stderr, which a forked child may find held for ever.
fn write_line(to: impl AsFd, line: &str) -> io::Result<()> {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match nix::unistd::write(&to, rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => rest = &rest[written..],
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
