//! The entries under a directory, in order of name, at any depth and with few descriptors.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::Arc,
};

use nix::{
    dir::Dir,
    fcntl::OFlag,
    sys::stat::{FileStat, fstat},
};

use super::{
    location::{FileLocation, is_same_file},
    source::Source,
};
use crate::problem::{OrCannot, Problem, Result};

pub struct Walk {
    /// Directories further up are closed, and opened again through `..`.
    open_levels: usize,
    levels: Vec<Level>,
    /// The path of the deepest level.
    display_path: PathBuf,
}

struct Level {
    folder: Option<Arc<File>>,
    stat: FileStat,
    /// Listed in advance, so that a new output is never taken for an input. Sorted in reverse, so
    /// the next one is last.
    names: Vec<OsString>,
}

impl Walk {
    pub fn new(open_levels: usize) -> Self {
        Self { open_levels, levels: Vec::new(), display_path: PathBuf::new() }
    }

    /// Makes the directory's entries the next ones.
    pub fn enter(&mut self, directory: Source, folder: File) -> Result<()> {
        let Source { location, stat, .. } = directory;
        let copy = folder.try_clone().or_cannot("list", &location.display_path)?;
        let mut names = Vec::new();
        for entry in Dir::from_fd(copy.into()).or_cannot("list", &location.display_path)? {
            match entry.or_cannot("list", &location.display_path)?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        names.sort_unstable_by(|one, other| other.cmp(one));
        if let Some(far) = self.levels.iter_mut().nth_back(self.open_levels - 1) {
            far.folder = None;
        }
        self.levels.push(Level { folder: Some(Arc::new(folder)), stat, names });
        self.display_path = location.display_path;
        Ok(())
    }

    pub fn next_entry(&mut self) -> Result<Option<FileLocation>> {
        while let Some(level) = self.levels.last_mut() {
            if let Some(name) = level.names.pop() {
                let display_path = self.display_path.join(&name);
                return Ok(Some(FileLocation {
                    folder: level.folder.clone(),
                    name: name.into(),
                    display_path,
                }));
            }
            self.leave().inspect_err(|_| self.levels.clear())?;
        }
        Ok(None)
    }

    fn leave(&mut self) -> Result<()> {
        let folder = self.levels.pop().and_then(|level| level.folder);
        self.display_path.pop();
        if let Some(parent) = self.levels.last_mut().filter(|level| level.folder.is_none()) {
            let above =
                FileLocation { folder, name: "..".into(), display_path: self.display_path.clone() };
            let file = above.open(OFlag::O_DIRECTORY).or_cannot("open", &above.display_path)?;
            if !is_same_file(&fstat(&file).or_cannot("inspect", &above.display_path)?, &parent.stat)
            {
                return Err(Problem::error(
                    &above.display_path,
                    "a directory in it moved; the rest is skipped",
                ));
            }
            parent.folder = Some(Arc::new(file));
        }
        Ok(())
    }
}
