//! An output file that gets its name only once it is complete.

use std::{
    fs::{File, FileTimes, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::coder::Named;
use crate::problem::{OrCannot, Problem, Result};

const ACCESS_BITS: u32 = 0o777;
const ALL_MODE_BITS: u32 = 0o7777;

/// Dropping it unpublished removes what was written, and leaves a previous output as it was.
pub struct Destination {
    path: PathBuf,
    /// Only its owner can read it until it has the source's mode.
    temporary: NamedTempFile,
    overwrite: bool,
}

impl Destination {
    pub fn create(path: PathBuf, overwrite: bool) -> Result<Self> {
        match path.symlink_metadata() {
            Ok(_) if !overwrite => return Err(already_exists(&path)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error).or_cannot("create", &path);
            }
            _ => {}
        }
        let temporary = NamedTempFile::with_prefix_in(".wd-", directory_of(&path));
        Ok(Self { temporary: temporary.or_cannot("create", &path)?, path, overwrite })
    }

    pub fn named(&self) -> Named<'_> {
        Named { file: self.temporary.as_file(), name: &self.path }
    }

    /// Call it after the last write. Some file systems store no mode, so failure is only a warning.
    pub fn copy_attributes(&self, source: &Metadata) -> Result<()> {
        copy_attributes(source, self.temporary.as_file()).map_err(|error| {
            Problem::warning(&self.path, format_args!("cannot keep the mode and times: {error}"))
        })
    }

    /// Gives the file its name.
    pub fn publish(self) -> Result<()> {
        let Self { path, temporary, overwrite } = self;
        let renamed =
            if overwrite { temporary.persist(&path) } else { temporary.persist_noclobber(&path) };
        match renamed.map_err(io::Error::from) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(already_exists(&path))
            }
            renamed => renamed.map(drop).or_cannot("create", &path),
        }
    }

    /// Gives the file its name, and returns once both would survive a power cut.
    pub fn publish_durably(self) -> Result<()> {
        let path = self.path.clone();
        self.temporary.as_file().sync_all().or_cannot("sync", &path)?;
        self.publish()?;
        match File::open(directory_of(&path)).and_then(|directory| directory.sync_all()) {
            // Some network file systems have no such call, and commit each rename instead.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            synced => synced.or_cannot("sync its directory", &path),
        }
    }
}

fn copy_attributes(source: &Metadata, file: &File) -> io::Result<()> {
    let times = FileTimes::new().set_accessed(source.accessed()?).set_modified(source.modified()?);
    file.set_times(times)?;
    // Apart, because a user who cannot give a file away may still be able to set its group.
    let group = fchown(file, None, Some(source.gid()));
    let owner = fchown(file, Some(source.uid()), None);
    // Set-ID bits must not pass to another owner.
    let kept_bits = if group.and(owner).is_ok() { ALL_MODE_BITS } else { ACCESS_BITS };
    file.set_permissions(Permissions::from_mode(source.mode() & kept_bits))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn already_exists(path: &Path) -> Problem {
    Problem::warning(path, "already exists; not overwritten without -f")
}
