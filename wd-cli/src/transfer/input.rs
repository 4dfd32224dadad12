//! What `wd send` reads.

use std::{
    fs::File,
    io::{ErrorKind, Read, Seek},
    os::fd::AsFd,
    path::Path,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};

use super::TICK;
use crate::{
    problem::{OrCannot, Problem, Result},
    stdio::{self, STDIN},
};

/// Files in /proc and /sys claim 0 bytes or a page, whatever they hold.
const LARGEST_NOMINAL_SIZE: u64 = 64 << 10;

pub struct Input<'a> {
    file: File,
    pub name: &'a Path,
    /// How many bytes there will be, if that is known.
    pub total: Option<u64>,
    /// A regular file's size when it was opened.
    size: Option<u64>,
    bytes_read: u64,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (mut file, name) = match path.to_str() {
            Some("-") => (stdio::stdin()?, Path::new(STDIN)),
            _ => (File::open(path).or_cannot("open", path)?, path),
        };
        let metadata = file.metadata().or_cannot("inspect", name)?;
        if metadata.is_dir() {
            return Err(Problem::error(name, "is a directory"));
        }
        let size = metadata.is_file().then_some(metadata.len());
        // Another program may have read the start of stdin.
        let total = size
            .filter(|&size| size > LARGEST_NOMINAL_SIZE)
            .and_then(|size| size.checked_sub(file.stream_position().ok()?));
        Ok(Self { file, name, total, size, bytes_read: 0 })
    }

    /// Gives `None` at the end, and no bytes if none came for a [`TICK`].
    pub fn read<'b>(&mut self, room: &'b mut [u8]) -> Result<Option<&'b [u8]>> {
        if self.size.is_none() && !self.becomes_ready()? {
            return Ok(Some(&[]));
        }
        let len = match self.file.read(room) {
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) =>
            {
                return Ok(Some(&[]));
            }
            read => read.or_cannot("read", self.name)?,
        };
        self.bytes_read += len as u64;
        if self.has_changed(len == 0)? {
            return Err(Problem::error(self.name, "changed its length while it was read"));
        }
        Ok((len > 0).then_some(&room[..len]))
    }

    fn becomes_ready(&self) -> Result<bool> {
        let timeout = PollTimeout::try_from(TICK).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) | Err(Errno::EINTR) => Ok(false),
            polled => polled.map(|_| true).or_cannot("read", self.name),
        }
    }

    fn has_changed(&self, is_at_end: bool) -> Result<bool> {
        if !is_at_end {
            return Ok(self.total.is_some_and(|total| self.bytes_read > total));
        }
        let size_now = self.file.metadata().or_cannot("inspect", self.name)?.len();
        Ok(self.size.is_some_and(|size| size != size_now)
            || self.total.is_some_and(|total| total != self.bytes_read))
    }
}
