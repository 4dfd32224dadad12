//! The partial file of `wd recv`, which outlasts an interruption.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions, TryLockError},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt},
    },
};

use nix::{errno::Errno, fcntl::OFlag, unistd::geteuid};
use rustix::{
    fs::{CWD, FallocateFlags, RenameFlags, fallocate, renameat_with},
    io::Errno as RawErrno,
};
use sha2::{Digest, Sha256};

use super::{ZEROS, extents::Extents};
use crate::{
    files::FileLocation,
    problem::{OrCannot, Problem, Result},
};

const SUFFIX: &str = ".wd-partial";
const MAX_NAME_LEN: usize = 255;
const PRIVATE: u32 = 0o600;
/// A FIFO under that name must not block the open.
const OPEN: OFlag = OFlag::O_RDWR.union(OFlag::O_NOFOLLOW).union(OFlag::O_NONBLOCK);

/// It is locked for as long as it is open. Dropping it removes it only if it is empty.
pub struct Partial {
    pub file: File,
    pub location: FileLocation,
    /// Its length when it was opened.
    pub old_len: u64,
}

impl Partial {
    /// What an earlier run left for `target`, if anything.
    pub fn find(target: &FileLocation) -> Result<Option<Self>> {
        let location = location_for(target);
        match location.open(OPEN) {
            Err(Errno::ENOENT | Errno::ENAMETOOLONG) => Ok(None),
            Err(Errno::ELOOP) => Err(unusable(&location, "is a symbolic link")),
            opened => {
                Self::adopt(opened.or_cannot("open", &location.display_path)?, location).map(Some)
            }
        }
    }

    pub fn find_or_create(target: &FileLocation) -> Result<Self> {
        let location = location_for(target);
        match location.open(OPEN | OFlag::O_CREAT | OFlag::O_EXCL) {
            Err(Errno::EEXIST) => Self::find(target)?.ok_or_else(|| in_use(&location)),
            opened => Self::lock(opened.or_cannot("create", &location.display_path)?, location),
        }
    }

    /// The name is predictable, so whatever has it may have been planted to make us write elsewhere.
    fn adopt(file: File, location: FileLocation) -> Result<Self> {
        let found = file.metadata().or_cannot("inspect", &location.display_path)?;
        if !found.is_file() {
            return Err(unusable(&location, "is not a regular file"));
        } else if found.uid() != geteuid().as_raw() {
            return Err(unusable(&location, "belongs to another user"));
        } else if found.nlink() > 1 {
            return Err(unusable(&location, "has another hard link"));
        }
        let partial = Self::lock(file, location)?;
        partial.make_private();
        Ok(partial)
    }

    fn lock(file: File, location: FileLocation) -> Result<Self> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(in_use(&location)),
            // Some cluster file systems have no locks. `publish` still checks the name.
            Err(TryLockError::Error(error)) => log::debug!("cannot lock a partial file: {error}"),
            Ok(()) => {}
        }
        let found = file.metadata().or_cannot("inspect", &location.display_path)?;
        // The lock's last holder may have made it the output since we opened it.
        if !is_at(&found, &location) {
            return Err(in_use(&location));
        }
        Ok(Self { file, location, old_len: found.len() })
    }

    fn make_private(&self) {
        // Some file systems store no mode.
        let _ = self.file.set_permissions(Permissions::from_mode(PRIVATE));
    }

    fn has_its_name(&self) -> bool {
        self.file.metadata().is_ok_and(|found| is_at(&found, &self.location))
    }

    /// Makes these bytes zeros, and a hole where the file system can.
    pub fn clear(&self, start: u64, len: u64) -> io::Result<()> {
        let end = self.old_len.min(start + len);
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if start >= end || fallocate(&self.file, punch, start, end - start).is_ok() {
            return Ok(());
        }
        let (mut extents, mut position) = (Extents::new(0..end), start);
        while position < end {
            let mut extent = extents.at(&self.file, position);
            if !extent.is_hole {
                extent.end = extent.end.min(position + ZEROS.len() as u64);
                self.file.write_all_at(&ZEROS[..(extent.end - position) as usize], position)?;
            }
            position = extent.end;
        }
        Ok(())
    }

    /// Renames it to `target`.
    pub fn publish(&self, target: &FileLocation, overwrite: bool) -> io::Result<()> {
        if !self.has_its_name() {
            return Err(io::Error::other("its partial file was removed or replaced"));
        }
        let (from, to) = (&self.location.name, &target.name);
        if !overwrite {
            match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
                // Some file systems, such as NFS, lack the flag.
                Err(RawErrno::INVAL | RawErrno::NOSYS) if target.lstat().is_err() => {}
                Err(RawErrno::INVAL | RawErrno::NOSYS) => return Err(Errno::EEXIST.into()),
                renamed => return Ok(renamed?),
            }
        }
        fs::rename(from, to)
    }

    /// Whether a later run would find anything in it.
    pub fn is_worth_keeping(&self) -> bool {
        self.has_its_name() && self.file.metadata().is_ok_and(|found| found.len() > 0)
    }

    pub fn remove(&self) {
        if self.has_its_name() {
            // A file that stays only takes room.
            let _ = self.location.remove();
        }
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if !self.is_worth_keeping() {
            self.remove();
        }
    }
}

fn is_at(file: &Metadata, location: &FileLocation) -> bool {
    location.lstat().is_ok_and(|named| (named.st_dev, named.st_ino) == (file.dev(), file.ino()))
}

/// A name with no room for the suffix is cut, and a hash of all of it keeps it distinct.
fn location_for(target: &FileLocation) -> FileLocation {
    let mut name = target.name.file_name().unwrap_or_default().as_bytes().to_vec();
    if name.len() + SUFFIX.len() > MAX_NAME_LEN {
        let hash: String =
            Sha256::digest(&name)[..8].iter().map(|it| format!("{it:02x}")).collect();
        let room = MAX_NAME_LEN - SUFFIX.len() - hash.len();
        name.truncate(str::from_utf8(&name).map_or(room, |text| text.floor_char_boundary(room)));
        name.extend(hash.bytes());
    }
    name.extend(SUFFIX.bytes());
    // Messages must say where it really is, which for a link is beside the link's target.
    FileLocation::named(&target.name.with_file_name(OsStr::from_bytes(&name)))
}

fn in_use(location: &FileLocation) -> Problem {
    Problem::error(&location.display_path, "another wd recv is using it")
}

fn unusable(location: &FileLocation, why: &str) -> Problem {
    let cause =
        format_args!("{why}, and cannot be the partial file; remove it or choose another output");
    Problem::error(&location.display_path, cause)
}
