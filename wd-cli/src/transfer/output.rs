//! What `wd recv` writes, and `wd compress -o`.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    sys::stat::{Mode, umask},
    unistd::fsync,
};

use super::{ZEROS, partial::Partial, permissions::SourcePermissions};
use crate::{
    files::{FileLocation, TempOutput, cannot_publish, sync_name},
    problem::{OrCannot, Problem, Result},
    stdio::{Blocking, STDOUT},
};

pub struct Output {
    pub name: PathBuf,
    /// `None` once it is complete.
    sink: Option<Sink>,
    position: u64,
    /// Locked from the start, and not written unless the source turns out to be a file.
    earlier: Option<Partial>,
}

enum Sink {
    /// Stdout, a pipe or a device, which takes the bytes as they come.
    Stream(OwnedFd),
    /// A file that has a temporary name until it is complete.
    TempFile {
        destination: Unfinished,
        target: FileLocation,
        permissions: Permissions,
        overwrite: bool,
    },
}

enum Unfinished {
    /// Removed if anything goes wrong.
    Temporary(TempOutput),
    /// Kept for the next run.
    Partial(Partial),
}

impl Unfinished {
    fn file(&self) -> &File {
        match self {
            Self::Temporary(temporary) => &temporary.file,
            Self::Partial(partial) => &partial.file,
        }
    }

    /// Syncs it, with these permissions, and renames it to `target`.
    fn publish(
        &mut self,
        target: &FileLocation,
        permissions: Permissions,
        overwrite: bool,
    ) -> Result<()> {
        let name = &target.display_path;
        // Some file systems store no mode.
        let set_mode = |file: &File| _ = file.set_permissions(permissions);
        match self {
            Self::Temporary(temporary) => {
                set_mode(&temporary.file);
                fsync(&temporary.file).or_cannot("sync", name)?;
                temporary.publish(target, overwrite).map_err(|error| cannot_publish(target, error))
            }
            // It must be private for as long as it may stay behind, so the mode comes last.
            Self::Partial(partial) => {
                fsync(&partial.file).or_cannot("sync", name)?;
                partial
                    .publish(target, overwrite)
                    .map_err(|error| cannot_publish(target, error))?;
                set_mode(&partial.file);
                // The data is safe already, and at worst a power cut leaves the file private.
                let _ = fsync(&partial.file);
                Ok(())
            }
        }
    }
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
        Ok(Self { name, sink: Some(sink), position: 0, earlier: None })
    }

    /// Locks the partial file of an earlier run, if there is one. A complete output replaces it.
    pub(super) fn claim_partial(&mut self) -> Result<()> {
        if let Some(Sink::TempFile { target, .. }) = &self.sink {
            self.earlier = Partial::find(target)?;
        }
        Ok(())
    }

    /// From now on, a file is written as its partial file. Call it before `limit_to` and any write.
    pub(super) fn make_resumable(&mut self) -> Result<()> {
        if let Some(Sink::TempFile { destination, target, .. }) = &mut self.sink {
            let partial =
                self.earlier.take().map_or_else(|| Partial::find_or_create(target), Ok)?;
            *destination = Unfinished::Partial(partial);
        }
        Ok(())
    }

    pub(super) fn partial(&self) -> Option<&Partial> {
        match &self.sink {
            Some(Sink::TempFile { destination: Unfinished::Partial(partial), .. }) => Some(partial),
            _ => None,
        }
    }

    /// How many bytes it has so far.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Keeps a file from being more readable than its source.
    pub fn limit_to(&mut self, source_permissions: SourcePermissions) -> Result<()> {
        if let Some(Sink::TempFile { destination, permissions, .. }) = &mut self.sink {
            let group = destination.file().metadata().or_cannot("inspect", &self.name)?.gid();
            permissions.set_mode(source_permissions.limit(
                destination.file(),
                permissions.mode(),
                group,
            ));
        }
        Ok(())
    }

    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        match &self.sink {
            Some(Sink::Stream(file)) => Ok(file.as_fd()),
            Some(Sink::TempFile { destination, .. }) => Ok(destination.file().as_fd()),
            None => Err(Problem::error(&self.name, "data came after its end")),
        }
    }

    pub fn is_new_file(&self) -> bool {
        matches!(self.sink, Some(Sink::TempFile { .. }))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = match self.partial() {
            Some(partial) => partial.file.write_all_at(bytes, self.position),
            None => Blocking(self.descriptor()?).write_all(bytes),
        };
        self.position += bytes.len() as u64;
        result.map_err(|error| Problem::cannot_write(&self.name, &error))
    }

    /// Appends zeros, as a hole if this is a file.
    pub(super) fn write_hole(&mut self, len: u64) -> Result<()> {
        let end = self.position + len;
        if let Some(partial) = self.partial() {
            partial.clear(self.position, len).or_cannot("write", &self.name)?;
            self.position = end;
        }
        while self.position < end {
            self.write(&ZEROS[..(end - self.position).min(ZEROS.len() as u64) as usize])?;
        }
        Ok(())
    }

    /// Passes over bytes that the partial file has already.
    pub(super) fn keep(&mut self, len: u64) -> Result<()> {
        self.position += len;
        if self.partial().is_none_or(|partial| self.position > partial.old_len) {
            return Err(Problem::error(&self.name, "the sender left out bytes that never arrived"));
        }
        Ok(())
    }

    /// Does now what dropping it would.
    pub(super) fn abandon(&mut self) {
        (self.sink, self.earlier) = (None, None);
    }

    /// Once this has succeeded, the data and its name outlast a power cut.
    pub fn complete(&mut self) -> Result<()> {
        if let Some(partial) = self.partial() {
            // It may end in a hole, or have been longer.
            partial.file.set_len(self.position).or_cannot("write", &self.name)?;
        }
        match &mut self.sink {
            Some(Sink::TempFile { destination, target, permissions, overwrite }) => {
                destination.publish(target, permissions.clone(), *overwrite)?;
                self.earlier.take().inspect(Partial::remove);
                sync_name(destination.file(), target)
                    .inspect_err(|_| _ = target.remove())
                    .or_cannot("sync", &self.name)
            }
            Some(Sink::Stream(file)) => match fsync(&*file) {
                // Pipes, sockets and terminals have nothing to sync.
                Err(Errno::EINVAL | Errno::EROFS) => Ok(()),
                synced => synced.or_cannot("sync", &self.name),
            },
            None => Ok(()),
        }?;
        self.sink = None;
        Ok(())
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
        let destination =
            Unfinished::Temporary(TempOutput::create(&target).or_cannot("create", path)?);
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
