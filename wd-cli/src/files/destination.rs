//! An output file, which is removed again unless it gets complete.

use std::{fs::File, io};

use nix::{
    errno::Errno,
    fcntl::{OFlag, renameat},
    sys::{
        stat::{Mode, fchmod, futimens},
        time::TimeSpec,
    },
    unistd::fchown,
};

use super::{acl, place::Place, signals::Deferral, source::Source};
use crate::problem::Problem;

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
    /// Under a temporary name beside `target`.
    pub fn create(target: &Place) -> io::Result<Self> {
        loop {
            let place = target.sibling(format!(".wd-{:012x}", fastrand::u64(..1 << 48)));
            let deferral = Deferral::begin();
            let file = match place.open(CREATE) {
                Err(Errno::EEXIST) => continue,
                opened => opened?,
            };
            deferral.doom(&place);
            return Ok(Self { file, unfinished: Unfinished(Some(place)) });
        }
    }

    /// Call it after the last write.
    pub(super) fn copy_attributes(
        &self,
        source: &Source,
        stored_time: Option<u32>,
    ) -> nix::Result<()> {
        let Source { stat: source, acl: list, .. } = source;
        let modified = stored_time
            .map_or(TimeSpec::new(source.st_mtime, source.st_mtime_nsec), |seconds| {
                TimeSpec::new(seconds.into(), 0)
            });
        let times =
            futimens(&self.file, &TimeSpec::new(source.st_atime, source.st_atime_nsec), &modified);
        // The group comes before the mode, which would open the file to the wrong one, and the owner
        // last, since only an owner may set a mode. Few users may set either, so failure is normal.
        let has_group = fchown(&self.file, None, Some(source.st_gid.into())).is_ok();
        let bits = match list {
            Some(list) if has_group && acl::write(&self.file, list) => source.st_mode,
            None if acl::remove(&self.file) => match has_group {
                true => source.st_mode,
                false => for_another_group(source.st_mode),
            },
            _ => source.st_mode & libc::S_IRWXU,
        };
        let mode = fchmod(&self.file, Mode::from_bits_truncate(bits & ACCESS_BITS));
        let _ = fchown(&self.file, Some(source.st_uid.into()), None);
        times.and(mode)
    }

    /// Gives the file its name.
    pub fn publish(&mut self, target: &Place, overwrite: bool) -> io::Result<()> {
        let deferral = Deferral::begin();
        if let Some(place) = &self.unfinished.0 {
            rename(place, target, overwrite)?;
        }
        deferral.spare();
        self.unfinished.0 = None;
        Ok(())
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

/// Another group has other members, so it and the rest get only what both had.
pub fn for_another_group(mode: libc::mode_t) -> libc::mode_t {
    let common = mode >> 3 & mode & libc::S_IRWXO;
    mode & libc::S_IRWXU | common << 3 | common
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

pub fn cannot_publish(target: &Place, error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::AlreadyExists => already_exists(target),
        _ => Problem::error(&target.shown, format_args!("cannot create: {error}")),
    }
}

pub fn already_exists(target: &Place) -> Problem {
    Problem::refusal(&target.shown, "already exists; not overwritten without -f")
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_group_gains_no_access() {
        let modes = [0o640, 0o604, 0o664, 0o755].map(super::for_another_group);
        assert_eq!(modes, [0o600, 0o600, 0o644, 0o755]);
    }
}
