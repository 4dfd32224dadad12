//! The log file, which threads and processes append to and rotate without waiting for each other.

use std::{
    fs::{self, File, Metadata, OpenOptions, TryLockError},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwap;
use log::Level;

use super::{line, print_on_stderr, target::Target, write_line};

#[derive(Debug)]
pub(super) struct FileSettings {
    pub(super) truncate: bool,
    pub(super) max_bytes: u64,
    pub(super) redirects_stderr: bool,
}

#[derive(Debug)]
pub(super) struct LogFile {
    current: ArcSwap<File>,
    /// The real path of a regular file. Devices, pipes and links are never renamed.
    path: Option<PathBuf>,
    settings: FileSettings,
    has_warned: AtomicBool,
}

impl LogFile {
    pub(super) fn open(path: &Path, settings: FileSettings) -> io::Result<Self> {
        let file = open_to_append(path)?;
        let is_regular = file.metadata()?.is_file();
        if is_regular && settings.truncate {
            file.set_len(0)?;
        }
        if settings.redirects_stderr {
            nix::unistd::dup2_stderr(&file)?;
        }
        Ok(Self {
            current: ArcSwap::from_pointee(file),
            path: path.canonicalize().ok().filter(|_| is_regular),
            settings,
            has_warned: false.into(),
        })
    }

    pub(super) fn redirects_stderr(&self) -> bool {
        self.settings.redirects_stderr
    }

    pub(super) fn append(&self, line: &str) {
        if let Some(path) = &self.path
            && let Err(error) = self.rotate_if_needed(path, line.len() as u64)
        {
            self.warn_once("rotate", &error);
        }
        if let Err(error) = write_line(&**self.current.load(), line) {
            self.warn_once("write to", &error);
        }
    }

    /// Rotates a full file, and follows a rotation by anybody else.
    fn rotate_if_needed(&self, path: &Path, line_bytes: u64) -> io::Result<()> {
        let current = self.current.load().metadata()?;
        if !self.is_full(&current, line_bytes) && is_same_file(path, &current) {
            return Ok(());
        }
        let mut file = open_to_append(path)?;
        if self.is_full(&file.metadata()?, line_bytes) {
            rotate(path, &file)?;
            file = open_to_append(path)?;
        }
        if self.settings.redirects_stderr {
            nix::unistd::dup2_stderr(&file)?;
        }
        self.current.store(Arc::new(file));
        Ok(())
    }

    fn is_full(&self, file: &Metadata, line_bytes: u64) -> bool {
        file.len() > 0 && file.len() + line_bytes > self.settings.max_bytes
    }

    /// Reports only the first failure, because a full disk would otherwise flood stderr.
    fn warn_once(&self, action: &str, error: &io::Error) {
        if !self.has_warned.swap(true, Relaxed) {
            let target = Target { facility: "clog", stream: "any" };
            let message = format_args!("D_LOG_FILE: cannot {action} the file: {error}");
            print_on_stderr(&line::format(Level::Warn, &target, &message));
        }
    }
}

/// Without `O_NONBLOCK`, a pipe that nobody reads would stop the program.
fn open_to_append(path: &Path) -> io::Result<File> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    OpenOptions::new().append(true).create(true).custom_flags(flags).open(path)
}

/// Renames `file` to `.old`, unless somebody else is doing so or has: a second rename would replace
/// the full file with a nearly empty one.
fn rotate(path: &Path, file: &File) -> io::Result<()> {
    // On a file system without locks, go on without.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(());
    }
    let renamed = match file.metadata() {
        Ok(file) if is_same_file(path, &file) => fs::rename(path, path.with_added_extension("old")),
        other => other.map(drop),
    };
    // Closing is not enough: a child forked meanwhile would keep the lock.
    let _ = file.unlock();
    renamed
}

fn is_same_file(path: &Path, file: &Metadata) -> bool {
    fs::metadata(path).is_ok_and(|named| (named.dev(), named.ino()) == (file.dev(), file.ino()))
}
