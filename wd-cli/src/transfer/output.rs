//! What `wd recv` writes, and `wd compress -o`.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    sys::stat::{Mode, umask},
    unistd::fsync,
};

use super::permissions::SourcePermissions;
use crate::{
    files::{FileLocation, TempOutput, cannot_publish, sync_name},
    problem::{OrCannot, Problem, Result},
    stdio::{Blocking, STDOUT},
};

pub struct Output {
    pub name: PathBuf,
    /// `None` once it is complete.
    sink: Option<Sink>,
}

enum Sink {
    /// Stdout, a pipe or a device, which takes the bytes as they come.
    Stream(OwnedFd),
    /// A file that has a temporary name until it is complete.
    TempFile {
        destination: TempOutput,
        target: FileLocation,
        permissions: Permissions,
        overwrite: bool,
    },
}

impl Output {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let (name, sink) = match path.to_str() {
            Some("-") => {
                let stdout = io::stdout().as_fd().try_clone_to_owned().or_cannot("open", STDOUT)?;
                (STDOUT.into(), Sink::Stream(stdout))
            }
            _ => (path.into(), Sink::open(path, overwrite)?),
        };
        Ok(Self { name, sink: Some(sink) })
    }

    /// Keeps a file from being more readable than its source.
    pub fn limit_to(&mut self, source_permissions: SourcePermissions) -> Result<()> {
        if let Some(Sink::TempFile { destination, permissions, .. }) = &mut self.sink {
            let group = destination.file.metadata().or_cannot("inspect", &self.name)?.gid();
            permissions.set_mode(source_permissions.limit(
                &destination.file,
                permissions.mode(),
                group,
            ));
        }
        Ok(())
    }

    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        match &self.sink {
            Some(Sink::Stream(file)) => Ok(file.as_fd()),
            Some(Sink::TempFile { destination, .. }) => Ok(destination.file.as_fd()),
            None => Err(Problem::error(&self.name, "data came after its end")),
        }
    }

    pub fn is_new_file(&self) -> bool {
        matches!(self.sink, Some(Sink::TempFile { .. }))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = Blocking(self.descriptor()?).write_all(bytes);
        result.map_err(|error| Problem::cannot_write(&self.name, &error))
    }

    /// Once this has succeeded, the data and its name outlast a power cut.
    pub fn complete(&mut self) -> Result<()> {
        match self.sink.take() {
            Some(Sink::TempFile { mut destination, target, permissions, overwrite }) => {
                // Some file systems store no mode.
                let _ = destination.file.set_permissions(permissions);
                fsync(&destination.file).or_cannot("sync", &self.name)?;
                destination
                    .publish(&target, overwrite)
                    .map_err(|error| cannot_publish(&target, error))?;
                sync_name(&destination.file, &target)
                    .inspect_err(|_| _ = target.remove())
                    .or_cannot("sync", &self.name)
            }
            Some(Sink::Stream(file)) => match fsync(file) {
                // Pipes, sockets and terminals have nothing to sync.
                Err(Errno::EINVAL | Errno::EROFS) => Ok(()),
                synced => synced.or_cannot("sync", &self.name),
            },
            None => Ok(()),
        }
    }
}

impl Sink {
    fn open(path: &Path, overwrite: bool) -> Result<Self> {
        let exists = || Problem::error(path, "already exists; not overwritten without -f");
        let mut target = FileLocation::named(path);
        let mode = match fs::metadata(path) {
            Ok(old) if old.is_dir() => return Err(Problem::error(path, "is a directory")),
            Ok(old) if !overwrite && (old.is_file() || old.file_type().is_block_device()) => {
                return Err(exists());
            }
            Ok(old) if old.is_file() => {
                // Replace the target of a symbolic link, such as /dev/stdout, and not the link
                // itself.
                target.name = fs::canonicalize(path).or_cannot("inspect", path)?;
                old.permissions().mode() & 0o777
            }
            Ok(_) => {
                let file = File::options().write(true).open(path);
                return file.map(|file| Self::Stream(file.into())).or_cannot("open", path);
            }
            Err(error) if error.kind() != ErrorKind::NotFound || !ends_in_a_name(path) => {
                return Err(error).or_cannot("create", path);
            }
            Err(_) if !overwrite && path.is_symlink() => return Err(exists()),
            Err(_) => mode_of_new_files(),
        };
        let destination = TempOutput::create(&target).or_cannot("create", path)?;
        Ok(Self::TempFile {
            destination,
            target,
            permissions: Permissions::from_mode(mode),
            overwrite,
        })
    }
}

/// False for `a/` and `a/.`. Without this check, the rename would fail only after the transfer.
fn ends_in_a_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()))
}

fn mode_of_new_files() -> u32 {
    // The mask can be read only by setting it.
    let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
    umask(mask);
    0o666 & !mask.bits()
}
