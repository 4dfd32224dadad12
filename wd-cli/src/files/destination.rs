//! An output file, which is removed again unless it gets complete.

use std::fs::File;

use nix::{
    errno::Errno,
    fcntl::{OFlag, renameat},
    sys::{
        stat::{FileStat, Mode, fchmod, futimens},
        time::TimeSpec,
    },
    unistd::fchown,
};

use super::{place::Place, signals::Deferral};
use crate::problem::{OrCannot, Problem, Result};

const CREATE: OFlag = OFlag::O_WRONLY.union(OFlag::O_CREAT).union(OFlag::O_EXCL);
const ACCESS_BITS: libc::mode_t = 0o777;

/// Dropping it unpublished removes what was written, and leaves a previous output as it was. Only
/// one may live at a time.
pub struct Destination {
    /// Only its owner can read it until it has the source's mode.
    pub file: File,
    unfinished: Unfinished,
}

struct Unfinished(Option<Place>);

impl Destination {
    /// Under its final name, for content that is ready to be written at once.
    pub fn create(place: Place) -> nix::Result<Self> {
        let deferral = Deferral::begin();
        let file = place.open(CREATE)?;
        deferral.doom(&place);
        Ok(Self { file, unfinished: Unfinished(Some(place)) })
    }

    /// Under a temporary name beside `target`.
    pub fn create_hidden(target: &Place) -> Result<Self> {
        loop {
            match Self::create(target.sibling(format!(".wd-{:012x}", fastrand::u64(..1 << 48)))) {
                Err(Errno::EEXIST) => {}
                created => return created.or_cannot("create", &target.shown),
            }
        }
    }

    /// Call it after the last write.
    pub fn copy_attributes(&self, source: &FileStat, stored_time: Option<u32>) -> nix::Result<()> {
        let modified = stored_time
            .map_or(TimeSpec::new(source.st_mtime, source.st_mtime_nsec), |seconds| {
                TimeSpec::new(seconds.into(), 0)
            });
        let times =
            futimens(&self.file, &TimeSpec::new(source.st_atime, source.st_atime_nsec), &modified);
        // The group comes before the mode, which would open the file to the wrong one, and the owner
        // last, since only an owner may set a mode. Few users may set either, so failure is normal.
        let _ = fchown(&self.file, None, Some(source.st_gid.into()));
        let mode = fchmod(&self.file, Mode::from_bits_truncate(source.st_mode & ACCESS_BITS));
        let _ = fchown(&self.file, Some(source.st_uid.into()), None);
        times.and(mode)
    }

    /// Gives the file its name, and gives it back.
    pub fn publish(mut self, target: &Place, overwrite: bool) -> Result<File> {
        let deferral = Deferral::begin();
        if let Some(place) = self.unfinished.0.as_ref().filter(|place| place.name != target.name) {
            match rename(place, target, overwrite) {
                Err(Errno::EEXIST) => return Err(already_exists(target)),
                renamed => renamed.or_cannot("create", &target.shown)?,
            }
        }
        deferral.spare();
        self.unfinished.0 = None;
        Ok(self.file)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(place) = &self.0 {
            let deferral = Deferral::begin();
            // The failure that led here is the one to tell.
            let _ = place.remove();
            deferral.spare();
        }
    }
}

fn rename(from: &Place, to: &Place, overwrite: bool) -> nix::Result<()> {
    #[cfg(target_env = "gnu")]
    if !overwrite {
        use nix::fcntl::{RenameFlags, renameat2};
        match renameat2(from.base(), &from.name, to.base(), &to.name, RenameFlags::RENAME_NOREPLACE)
        {
            // Some file systems, such as NFS, lack the flag.
            Err(Errno::EINVAL | Errno::ENOSYS) => {}
            renamed => return renamed,
        }
    }
    if !overwrite && to.lstat().is_ok() {
        return Err(Errno::EEXIST);
    }
    renameat(from.base(), &from.name, to.base(), &to.name)
}

pub fn already_exists(target: &Place) -> Problem {
    Problem::refusal(&target.shown, "already exists; not overwritten without -f")
}
