//! An input file: which ones are accepted, and when one may be removed.

use std::fs::File;

use nix::{
    errno::Errno,
    fcntl::OFlag,
    sys::stat::{FileStat, fstat},
};

use super::{
    FileArgs,
    keep_reason::KeepReason,
    location::{FileLocation, has_changed, has_type},
    names::Names,
};
use crate::{
    problem::{OrCannot, Problem, Result},
    stdio::{self, STDIN},
};

pub struct Source {
    pub location: FileLocation,
    /// As it was before the file was read.
    pub stat: FileStat,
    pub acl: Option<Vec<u8>>,
}

impl Source {
    pub fn stdin() -> Result<(Self, File)> {
        Self::inspect(FileLocation::named(STDIN.as_ref()), stdio::stdin()?)
    }

    pub fn open(mut location: FileLocation, args: &FileArgs, names: Names) -> Result<(Self, File)> {
        let is_named = location.folder.is_none();
        let accepts_links = args.force || !args.writes_files();
        let mut flags = OFlag::O_RDONLY;
        flags.set(OFlag::O_NOFOLLOW, !(is_named && accepts_links));
        // A blocking open of a named pipe would wait for a writer.
        flags.set(OFlag::O_NONBLOCK, !is_named || args.writes_files());
        let mut opened = location.open(flags);
        if matches!(opened, Err(Errno::ENOENT))
            && !args.compresses()
            && names.suffix_of(&location.name).is_none()
        {
            let meant = names
                .completions(&location.name)
                .map(|name| location.sibling(name))
                .find(|meant| meant.lstat().is_ok());
            if let Some(meant) = meant {
                (opened, location) = (meant.open(flags), meant);
            }
        }
        if matches!(opened, Err(Errno::ELOOP)) && flags.contains(OFlag::O_NOFOLLOW) {
            let problem = if accepts_links { Problem::warning } else { Problem::error };
            let remedy = if is_named { "use -f to follow it" } else { "-r follows none" };
            return Err(problem(&location.display_path, format!("is a symbolic link; {remedy}")));
        }
        let file = opened.or_cannot("open", &location.display_path)?;
        Self::inspect(location, file)
    }

    fn inspect(location: FileLocation, file: File) -> Result<(Self, File)> {
        let stat = fstat(&file).or_cannot("inspect", &location.display_path)?;
        Ok((Self { location, stat, acl: super::acl::read(&file) }, file))
    }

    pub fn is_directory(&self) -> bool {
        has_type(&self.stat, libc::S_IFDIR)
    }

    /// The length, if it is a regular file.
    pub fn size(&self) -> Option<u64> {
        has_type(&self.stat, libc::S_IFREG).then_some(self.stat.st_size as u64)
    }

    /// Refuses what gzip refuses: mainly files with properties that the output could not preserve.
    pub fn check(&self, args: &FileArgs) -> Result<()> {
        let has = |bit| self.stat.st_mode & bit != 0;
        let cause = if self.is_directory() {
            "is a directory; ignored"
        } else if self.size().is_none() && (args.writes_files() || self.location.folder.is_some()) {
            "is not a directory or a regular file; ignored"
        } else if !args.writes_files() {
            return Ok(());
        } else if has(libc::S_ISUID) {
            "is set-user-ID on execution; ignored"
        } else if has(libc::S_ISGID) {
            "is set-group-ID on execution; ignored"
        } else if has(libc::S_ISVTX) && !args.force {
            "has the sticky bit set; unchanged without -f"
        } else if self.stat.st_nlink > 1 && !args.force {
            "has other hard links; unchanged without -f"
        } else {
            return Ok(());
        };
        Err(Problem::warning(&self.location.display_path, cause))
    }

    /// Whether `file`, which is this source, has changed since it was opened.
    pub fn has_changed(&self, file: &File) -> bool {
        self.size().is_some() && fstat(file).map_or(true, |now| has_changed(&self.stat, &now))
    }

    /// Removes the file, unless it has changed and so may hold data that the output lacks.
    pub fn remove(&self) -> Result<()> {
        let display_path = &self.location.display_path;
        if has_changed(&self.stat, &self.location.stat().or_cannot("remove", display_path)?) {
            return KeepReason::Changed.check(display_path, true);
        }
        self.location.remove().or_cannot("remove", display_path)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_grew_is_not_removed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        fs::write(&path, "one").unwrap();
        let (source, _) =
            Source::inspect(FileLocation::named(&path), File::open(&path).unwrap()).unwrap();
        fs::write(&path, "one, two").unwrap();
        assert!(matches!(source.remove(), Err(Problem::Refusal(_))));
        assert!(path.exists());
    }
}
