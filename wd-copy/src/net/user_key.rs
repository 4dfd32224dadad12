//! The per-user key, by which processes of one user authenticate each other when they are given no
//! key.

use std::{
    env,
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use nix::unistd::{User, geteuid};
use wd_core::{Error, ErrorKind, Result};

use super::Key;

/// Reads the key, which is made on first use. It is read for each handshake, so that a listener and
/// its callers still agree after the file has been removed.
pub(super) fn load() -> Result<Key> {
    // Under `sudo -E` or `setpriv`, HOME may be another user's.
    let home = env::home_dir().filter(|home| is_ours(home));
    let home = home.or_else(|| Some(User::from_uid(geteuid()).ok()??.dir).filter(|it| is_ours(it)));
    // Service accounts and containers may have no home that they can write.
    let cannot_write = |error: io::Error| {
        use io::ErrorKind::{NotADirectory, PermissionDenied, ReadOnlyFilesystem};
        matches!(error.kind(), NotADirectory | PermissionDenied | ReadOnlyFilesystem)
    };
    let in_home = home.map(|home| home.join(".local/state/wd"));
    let in_home = in_home.filter(|folder| !make(folder).is_err_and(cannot_write));
    // Symbolic links are followed in the home folder, where only its user can have made them.
    let folder = match in_home {
        Some(folder) => fs::canonicalize(&folder).unwrap_or(folder),
        None => PathBuf::from(format!("/tmp/wd-{}", geteuid())),
    };
    let file = key_file_in(&folder).map_err(|error| {
        let action = format!("no key was given (--key-file), and none can be kept in {folder:?}");
        Error::from_io(ErrorKind::Io, action, error)
    })?;
    Key::from_file(file)
}

fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn is_ours(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() == geteuid().as_raw())
}

fn key_file_in(folder: &Path) -> io::Result<PathBuf> {
    make(folder)?;
    let found = fs::symlink_metadata(folder)?;
    if found.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user; set HOME to a folder of yours"));
    } else if found.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write it; give it mode 700"));
    }
    let path = folder.join("key");
    if !path.try_exists()? {
        let (mut secret, mut file) = ([0; 32], tempfile::NamedTempFile::new_in(folder)?);
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        secret.iter().try_for_each(|byte| write!(file, "{byte:02x}"))?;
        file.as_file().sync_all()?;
        // If two processes start at once, the first one's file wins.
        if let Err(failure) = file.persist_noclobber(&path)
            && failure.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(failure.error);
        }
    }
    Ok(path)
}
