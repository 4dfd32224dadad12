//! Tells whether another user could have chosen what a path leads to.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{self, Path},
};

use nix::unistd::{getegid, geteuid};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const OTHERS_WRITE: u32 = 0o002;
const GROUP_WRITES: u32 = 0o020;

/// Fails if `path` passes through anything in a folder that others can write, such as `/tmp`, that
/// belongs to neither this user, root nor that folder's owner, or if others can write the file.
pub(super) fn refuse(path: &Path) -> io::Result<()> {
    check(&path::absolute(path)?, &mut { MOST_LINKS })
}

fn check(path: &Path, links_left: &mut usize) -> io::Result<()> {
    for (entry, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        let (found, around) = (fs::symlink_metadata(entry)?, fs::metadata(folder)?);
        let is_shared = around.mode() & (OTHERS_WRITE | GROUP_WRITES) != 0;
        if is_shared && ![0, geteuid().as_raw(), around.uid()].contains(&found.uid()) {
            return Err(io::Error::other(format!(
                "{entry:?} belongs to user {}, in a folder that other users can write; use a \
                 folder that only its owner can write",
                found.uid()
            )));
        }
        // Where each user has a group of their own, files are commonly open to it.
        let writers =
            OTHERS_WRITE | if found.gid() == getegid().as_raw() { 0 } else { GROUP_WRITES };
        if found.is_file() && found.mode() & writers != 0 {
            let message = format!("other users can write it; run: chmod go-w {entry:?}");
            return Err(io::Error::other(message));
        }
        if found.is_symlink() {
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
