//! An input file: which ones are accepted, and when one may be removed.

use std::fs::File;

use nix::{
    errno::Errno,
    fcntl::OFlag,
    sys::stat::{FileStat, fstat},
};

use super::{
    FileArgs,
    doubt::Doubt,
    names::Names,
    place::{Place, has_changed, has_type},
};
use crate::{
    problem::{OrCannot, Problem, Result},
    stdio::{self, STDIN},
};

pub struct Source {
    pub place: Place,
    /// As it was before the file was read.
    pub stat: FileStat,
    pub acl: Option<Vec<u8>>,
}

impl Source {
    pub fn stdin() -> Result<(Self, File)> {
        Self::inspect(Place::named(STDIN.as_ref()), stdio::stdin()?)
    }

    pub fn open(mut place: Place, args: &FileArgs, names: Names) -> Result<(Self, File)> {
        let is_named = place.folder.is_none();
        let accepts_links = args.force || !args.writes_files();
        let mut flags = OFlag::O_RDONLY;
        flags.set(OFlag::O_NOFOLLOW, !(is_named && accepts_links));
        // A blocking open of a named pipe would wait for a writer.
        flags.set(OFlag::O_NONBLOCK, !is_named || args.writes_files());
        let mut opened = place.open(flags);
        if matches!(opened, Err(Errno::ENOENT))
            && !args.compresses()
            && names.suffix_of(&place.name).is_none()
        {
            let meant = names
                .completions(&place.name)
                .map(|name| place.sibling(name))
                .find(|meant| meant.lstat().is_ok());
            if let Some(meant) = meant {
                (opened, place) = (meant.open(flags), meant);
            }
        }
        if matches!(opened, Err(Errno::ELOOP)) && flags.contains(OFlag::O_NOFOLLOW) {
            let problem = if accepts_links { Problem::warning } else { Problem::error };
            let remedy = if is_named { "use -f to follow it" } else { "-r follows none" };
            return Err(problem(&place.shown, format!("is a symbolic link; {remedy}")));
        }
        let file = opened.or_cannot("open", &place.shown)?;
        Self::inspect(place, file)
    }

    fn inspect(place: Place, file: File) -> Result<(Self, File)> {
        let stat = fstat(&file).or_cannot("inspect", &place.shown)?;
        Ok((Self { place, stat, acl: super::acl::read(&file) }, file))
    }

    pub fn is_directory(&self) -> bool {
        has_type(&self.stat, libc::S_IFDIR)
    }

    /// The length, if it is a regular file.
    pub fn size(&self) -> Option<u64> {
        has_type(&self.stat, libc::S_IFREG).then_some(self.stat.st_size as u64)
    }

    /// Refuses what gzip refuses: above all, a file that its output could not stand in for.
    pub fn check(&self, args: &FileArgs) -> Result<()> {
        let has = |bit| self.stat.st_mode & bit != 0;
        let cause = if self.is_directory() {
            "is a directory; ignored"
        } else if self.size().is_none() && (args.writes_files() || self.place.folder.is_some()) {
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
        Err(Problem::warning(&self.place.shown, cause))
    }

    /// Whether `file`, which is this source, has changed since it was opened.
    pub fn has_changed(&self, file: &File) -> bool {
        self.size().is_some() && fstat(file).map_or(true, |now| has_changed(&self.stat, &now))
    }

    /// Removes the file, unless it has changed and so may hold data that the output lacks.
    pub fn remove(&self) -> Result<()> {
        let shown = &self.place.shown;
        if has_changed(&self.stat, &self.place.stat().or_cannot("remove", shown)?) {
            return Doubt::Changed.check(shown, true);
        }
        self.place.remove().or_cannot("remove", shown)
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
        let (source, _) = Source::inspect(Place::named(&path), File::open(&path).unwrap()).unwrap();
        fs::write(&path, "one, two").unwrap();
        assert!(matches!(source.remove(), Err(Problem::Refusal(_))));
        assert!(path.exists());
    }
}
