//! Checks that no other user could have created or replaced the file that a path leads to.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{self, Path},
};

use nix::unistd::{getegid, geteuid};

/// The number of symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;
const OTHERS_WRITE: u32 = 0o002;
const GROUP_WRITES: u32 = 0o020;

/// Fails if `path` passes through anything in a folder that others can write, such as `/tmp`, that
/// belongs to neither this user, root nor that folder's owner, or if others can write the file.
pub(super) fn check_path(path: &Path) -> io::Result<()> {
    check(&path::absolute(path)?, &mut { MAX_LINKS })
}

fn check(path: &Path, links_left: &mut usize) -> io::Result<()> {
    for (entry, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        let (metadata, folder_metadata) = (fs::symlink_metadata(entry)?, fs::metadata(folder)?);
        let is_shared = folder_metadata.mode() & (OTHERS_WRITE | GROUP_WRITES) != 0;
        if is_shared && ![0, geteuid().as_raw(), folder_metadata.uid()].contains(&metadata.uid()) {
            return Err(io::Error::other(format!(
                "{entry:?} belongs to user {}, in a folder that other users can write; use a \
                 folder that only its owner can write",
                metadata.uid()
            )));
        }
        // Allow write access for the user's own group: with per-user groups, a umask of 002 is
        // common.
        let writers =
            OTHERS_WRITE | if metadata.gid() == getegid().as_raw() { 0 } else { GROUP_WRITES };
        if metadata.is_file() && metadata.mode() & writers != 0 {
            let message = format!("other users can write it; run: chmod go-w {entry:?}");
            return Err(io::Error::other(message));
        }
        if metadata.is_symlink() {
            *links_left = links_left.checked_sub(1).ok_or(nix::errno::Errno::ELOOP)?;
            // Some links of /proc, such as that to a pipe, name no file.
            let target = folder.join(fs::read_link(entry)?);
            if target.symlink_metadata().is_ok() {
                check(&target, links_left)?;
            }
        }
    }
    Ok(())
}
