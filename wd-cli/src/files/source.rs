//! An input file: which ones are accepted, and when one may be removed.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use super::coder::Named;
use crate::problem::{OrCannot, Problem, Result};

pub struct Source<'a> {
    path: &'a Path,
    file: File,
    metadata: Metadata,
}

impl<'a> Source<'a> {
    /// Opens anything that can be read, such as a named pipe or a device.
    pub fn open_any(path: &'a Path) -> Result<Self> {
        Self::open(path, 0)
    }

    /// Opens a file that its output can stand in for. Only `force` accepts links.
    pub fn open_regular(path: &'a Path, force: bool) -> Result<Self> {
        if !force && path.is_symlink() {
            return Err(Problem::error(path, "is a symbolic link; use -f to follow it"));
        }
        // A blocking open of a named pipe would wait for a writer.
        let source = Self::open(path, libc::O_NONBLOCK | if force { 0 } else { libc::O_NOFOLLOW })?;
        if !source.metadata.is_file() {
            return Err(Problem::warning(path, "is not a directory or a regular file; ignored"));
        }
        if !force && source.metadata.nlink() > 1 {
            return Err(Problem::warning(path, "has other hard links; unchanged without -f"));
        }
        Ok(source)
    }

    fn open(path: &'a Path, flags: i32) -> Result<Self> {
        let file = File::options().read(true).custom_flags(flags | libc::O_NOCTTY).open(path);
        let file = file.or_cannot("open", path)?;
        let metadata = file.metadata().or_cannot("inspect", path)?;
        if metadata.is_dir() {
            return Err(Problem::warning(path, "is a directory; ignored"));
        }
        Ok(Self { path, file, metadata })
    }

    pub fn named(&self) -> Named<'_> {
        Named { file: &self.file, name: self.path }
    }

    /// As it was before the file was read.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Removes the file, unless it has changed and so may hold data that the output lacks.
    pub fn remove(self) -> Result<()> {
        let version = |of: &Metadata| (of.dev(), of.ino(), of.len(), of.mtime(), of.mtime_nsec());
        let now = fs::metadata(self.path).or_cannot("remove", self.path)?;
        if version(&now) != version(&self.metadata) {
            return Err(Problem::warning(self.path, "changed while it was read; not removed"));
        }
        fs::remove_file(self.path).or_cannot("remove", self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_grew_is_not_removed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        fs::write(&path, "one").unwrap();
        let source = Source::open_regular(&path, false).unwrap();
        fs::write(&path, "one, two").unwrap();
        assert!(matches!(source.remove(), Err(Problem::Warning(_))));
        assert!(path.exists());
    }
}
