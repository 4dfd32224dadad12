//! An output file under a temporary name, which is removed unless it is completed.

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

use super::{acl, location::FileLocation, signals::SignalGuard, source::Source};
use crate::problem::Problem;

const CREATE: OFlag = OFlag::O_WRONLY.union(OFlag::O_CREAT).union(OFlag::O_EXCL);
const ACCESS_BITS: libc::mode_t = 0o777;

/// Dropping it before `publish` removes what was written, and leaves a previous output as it was.
/// Only one may exist at a time, because the signal handler tracks one file.
pub struct TempOutput {
    /// Only its owner can read it until it has the source's mode.
    pub file: File,
    unfinished: RemoveOnDrop,
}

struct RemoveOnDrop(Option<FileLocation>);

impl TempOutput {
    /// Under a temporary name beside `target`.
    pub fn create(target: &FileLocation) -> io::Result<Self> {
        loop {
            let location = target.sibling(format!(".wd-{:012x}", fastrand::u64(..1 << 48)));
            let guard = SignalGuard::begin();
            let file = match location.open(CREATE) {
                Err(Errno::EEXIST) => continue,
                opened => opened?,
            };
            guard.remove_on_signal(&location);
            return Ok(Self { file, unfinished: RemoveOnDrop(Some(location)) });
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
        // Set the group before the mode, or the wrong group would briefly get access. Set the owner
        // last, since only an owner may set a mode. Few users may change the group or the owner, so
        // failure is normal.
        let has_group = fchown(&self.file, None, Some(source.st_gid.into())).is_ok();
        let bits = match list {
            Some(list) if has_group && acl::write(&self.file, list) => source.st_mode,
            None if acl::remove(&self.file) => match has_group {
                true => source.st_mode,
                false => mode_for_another_group(source.st_mode),
            },
            _ => source.st_mode & libc::S_IRWXU,
        };
        let mode = fchmod(&self.file, Mode::from_bits_truncate(bits & ACCESS_BITS));
        let _ = fchown(&self.file, Some(source.st_uid.into()), None);
        times.and(mode)
    }

    /// Renames the file to `target`.
    pub fn publish(&mut self, target: &FileLocation, overwrite: bool) -> io::Result<()> {
        let guard = SignalGuard::begin();
        if let Some(location) = &self.unfinished.0 {
            rename(location, target, overwrite)?;
        }
        guard.cancel_removal();
        self.unfinished.0 = None;
        Ok(())
    }
}

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        if let Some(location) = &self.0 {
            let guard = SignalGuard::begin();
            // Ignore a failure: the error that caused this drop is the one to report.
            let _ = location.remove();
            guard.cancel_removal();
        }
    }
}

/// The mode for a copy whose group differs from the source's. The members differ too, so group and
/// others each get only the rights that both had.
pub fn mode_for_another_group(mode: libc::mode_t) -> libc::mode_t {
    let common = mode >> 3 & mode & libc::S_IRWXO;
    mode & libc::S_IRWXU | common << 3 | common
}

fn rename(from: &FileLocation, to: &FileLocation, overwrite: bool) -> nix::Result<()> {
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

pub fn cannot_publish(target: &FileLocation, error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::AlreadyExists => already_exists(target),
        _ => Problem::error(&target.display_path, format_args!("cannot create: {error}")),
    }
}

pub fn already_exists(target: &FileLocation) -> Problem {
    Problem::refusal(&target.display_path, "already exists; not overwritten without -f")
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_group_gains_no_access() {
        let modes = [0o640, 0o604, 0o664, 0o755].map(super::mode_for_another_group);
        assert_eq!(modes, [0o600, 0o600, 0o644, 0o755]);
    }
}
