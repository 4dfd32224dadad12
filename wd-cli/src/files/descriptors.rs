//! How many descriptors the work on many files may keep open.

use std::{io, iter, os::fd::AsFd};

/// Enough for the usual levels and outputs, the file at hand and the engine.
const USUAL: usize = 32;
const MOST_FOLDERS: usize = 256;

#[derive(Clone, Copy)]
pub struct Allowance {
    /// Directories on the way down to the current one, which is among them.
    pub levels: usize,
    /// Directories that hold unsettled work.
    pub folders: usize,
    /// Outputs that wait for their sync. With none, files are done strictly one by one.
    pub outputs: usize,
}

impl Allowance {
    pub const LEAST: Self = Self { levels: 1, folders: 0, outputs: 0 };

    pub fn measure() -> Self {
        // The limit alone would not tell how many descriptors were inherited.
        let copies = iter::from_fn(|| io::stderr().as_fd().try_clone_to_owned().ok());
        match copies.take(USUAL + MOST_FOLDERS).collect::<Vec<_>>().len() {
            ..12 => Self::LEAST,
            12..=USUAL => Self { levels: 1, folders: 1, outputs: 1 },
            free => Self { levels: 4, folders: free - USUAL, outputs: 16 },
        }
    }
}
