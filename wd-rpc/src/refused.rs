//! The error that hands a destination's memory back.

use std::{fmt, io};

use wd_copy::{Destination, Region};
use wd_core::{Error, ErrorKind};

/// A transfer that could not begin. `?` turns it into its [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Refused {
    /// Why not.
    pub error: Error,
    /// The destination's regions, untouched.
    pub regions: Vec<Region>,
}

impl Refused {
    pub(crate) fn new(error: Error, destination: impl Into<Destination>) -> Self {
        Self { error, regions: destination.into().into_regions() }
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Refused {}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

impl From<Refused> for io::Error {
    fn from(refused: Refused) -> Self {
        refused.error.into()
    }
}
