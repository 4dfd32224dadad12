//! Why a device cannot be used, and what to do about it.

use std::fmt;

use wd_core::{Error, ErrorKind};

/// The reason why a program cannot use a device. It displays as `NAME: cause; remedy`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The device's name.
    pub name: String,
    /// What is wrong.
    pub cause: String,
    /// What would put it right.
    pub remedy: String,
    /// The shell commands that the remedy speaks of, for root to run in this order.
    pub commands: Vec<String>,
    is_busy: bool,
}

impl Obstacle {
    pub(crate) fn new(name: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (name, cause, remedy) = (name.into(), cause.into(), remedy.into());
        Self { name, cause, remedy, commands: Vec::new(), is_busy: false }
    }

    pub(crate) fn with_commands(self, commands: Vec<String>) -> Self {
        Self { commands, ..self }
    }

    pub(crate) fn busy(self) -> Self {
        Self { is_busy: true, ..self }
    }

    /// Whether the device is sound, and only has no free queue now.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.name, self.cause, self.remedy)?;
        // A machine has up to 16 devices, and their commands would bury the cause.
        if self.commands.is_empty() { Ok(()) } else { f.write_str(" (`wd devices` prints them)") }
    }
}

impl std::error::Error for Obstacle {}

impl From<Obstacle> for Error {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle.is_busy {
            true => Self::no_free_queue(obstacle.to_string()),
            false => Self::with_message(ErrorKind::Unavailable, obstacle.to_string()),
        }
    }
}
