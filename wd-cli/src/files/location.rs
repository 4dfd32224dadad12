//! A file's location: a name relative to an open directory, so that deep trees do not exceed
//! `PATH_MAX`.

use std::{
    ffi::OsStr,
    fs::File,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{
    fcntl::{AT_FDCWD, AtFlags, OFlag, openat},
    sys::stat::{FileStat, Mode, fstatat},
    unistd::{UnlinkatFlags, unlinkat},
};

#[derive(Clone, Debug)]
pub struct FileLocation {
    /// The directory in which `-r` found it. Without one, the user named it.
    pub folder: Option<Arc<File>>,
    pub name: PathBuf,
    /// The path to show in messages.
    pub display_path: PathBuf,
}

impl FileLocation {
    pub fn named(path: &Path) -> Self {
        Self { folder: None, name: path.into(), display_path: path.into() }
    }

    pub fn sibling(&self, name: impl AsRef<OsStr>) -> Self {
        let (name, display_path) =
            (self.name.with_file_name(&name), self.display_path.with_file_name(&name));
        Self { folder: self.folder.clone(), name, display_path }
    }

    pub fn base(&self) -> BorrowedFd<'_> {
        self.folder.as_ref().map_or(AT_FDCWD, |folder| folder.as_fd())
    }

    /// A file that this creates is private to its owner.
    pub fn open(&self, flags: OFlag) -> nix::Result<File> {
        let (flags, mode) =
            (flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, Mode::S_IRUSR | Mode::S_IWUSR);
        openat(self.base(), &self.name, flags, mode).map(File::from)
    }

    pub fn open_parent(&self) -> nix::Result<File> {
        self.sibling(".").open(OFlag::O_DIRECTORY)
    }

    pub fn stat(&self) -> nix::Result<FileStat> {
        fstatat(self.base(), &self.name, AtFlags::empty())
    }

    /// Like `stat`, but does not follow a symbolic link.
    pub fn lstat(&self) -> nix::Result<FileStat> {
        fstatat(self.base(), &self.name, AtFlags::AT_SYMLINK_NOFOLLOW)
    }

    pub fn remove(&self) -> nix::Result<()> {
        unlinkat(self.base(), &self.name, UnlinkatFlags::NoRemoveDir)
    }
}

pub fn has_type(stat: &FileStat, kind: libc::mode_t) -> bool {
    stat.st_mode & libc::S_IFMT == kind
}

/// Whether a file's content may have changed between two `stat` calls.
pub fn has_changed(before: &FileStat, now: &FileStat) -> bool {
    let content = |of: &FileStat| (of.st_size, of.st_mtime, of.st_mtime_nsec);
    // A writer can put the modification time back, but not the time of the last status change.
    let is_touched = (before.st_ctime, before.st_ctime_nsec) != (now.st_ctime, now.st_ctime_nsec);
    // wd itself changes that time when it removes another link to the same file.
    let has_lost_a_link = now.st_nlink < before.st_nlink;
    !is_same_file(before, now)
        || content(before) != content(now)
        || (is_touched && !has_lost_a_link)
}

pub fn is_same_file(one: &FileStat, other: &FileStat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}
