//! How many descriptors the work on many files may keep open.

use std::{io, iter, os::fd::AsFd};

/// Enough for the default numbers of levels and outputs, the current file and the engine.
const BASE_FDS: usize = 32;
const MAX_FOLDERS: usize = 256;

#[derive(Clone, Copy)]
pub struct FdBudget {
    /// Open directories on the path to the current one, including it.
    pub levels: usize,
    /// Directories that are kept open for uncommitted work.
    pub folders: usize,
    /// Outputs that wait for their sync. With none, files are done strictly one by one.
    pub outputs: usize,
}

impl FdBudget {
    pub const MIN: Self = Self { levels: 1, folders: 0, outputs: 0 };

    pub fn measure() -> Self {
        // Count the free descriptors by duplicating one. The rlimit would not show how many were
        // inherited.
        let copies = iter::from_fn(|| io::stderr().as_fd().try_clone_to_owned().ok());
        match copies.take(BASE_FDS + MAX_FOLDERS).collect::<Vec<_>>().len() {
            ..12 => Self::MIN,
            12..=BASE_FDS => Self { levels: 1, folders: 1, outputs: 1 },
            free => Self { levels: 4, folders: free - BASE_FDS, outputs: 16 },
        }
    }
}
