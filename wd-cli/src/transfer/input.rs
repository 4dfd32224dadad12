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
    sys::stat::{FileStat, fstat},
};

use super::{
    TICK,
    extents::{Extent, Extents},
    permissions::SourcePermissions,
    purpose::{Purpose, Shape},
};
use crate::{
    files::{has_changed, has_type},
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
    /// A regular file as it was when it was opened.
    stat: Option<FileStat>,
    /// Only with a `total`.
    extents: Option<Extents>,
    /// Where the next read begins, counted from the first byte that is sent.
    pub position: u64,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (mut file, name) = match path.to_str() {
            Some("-") => (stdio::stdin()?, Path::new(STDIN)),
            _ => (File::open(path).or_cannot("open", path)?, path),
        };
        let stat = fstat(&file).or_cannot("inspect", name)?;
        if has_type(&stat, libc::S_IFDIR) {
            return Err(Problem::error(name, "is a directory"));
        }
        let stat = has_type(&stat, libc::S_IFREG).then_some(stat);
        // Another program may have read the start of stdin.
        let part = stat
            .map(|stat| stat.st_size as u64)
            .filter(|&size| size > LARGEST_NOMINAL_SIZE)
            .and_then(|size| Some(file.stream_position().ok()?..size))
            .filter(|part| part.start <= part.end);
        let total = part.as_ref().map(|part| part.end - part.start);
        Ok(Self { file, name, total, stat, extents: part.map(Extents::new), position: 0 })
    }

    pub fn purpose(&mut self) -> Purpose {
        let permissions = SourcePermissions::of(&self.file, self.stat.as_ref());
        let first = self.extent_at(0);
        let shape =
            self.total.map(|len| Shape { len, has_holes: first.is_hole || first.end < len });
        Purpose { permissions, shape }
    }

    pub fn extent_at(&mut self, position: u64) -> Extent {
        let all = Extent { is_hole: false, end: u64::MAX };
        self.extents.as_mut().map_or(all, |extents| extents.at(&self.file, position))
    }

    /// Only for an input with a `total`. It leaves `position` alone.
    pub fn read_exact_at(&mut self, position: u64, room: &mut [u8]) -> Result<()> {
        let extents = self.extents.as_mut().expect("only a file is resumed");
        let read = extents.read_exact(&self.file, position, room);
        self.check_unchanged(false)?;
        read.or_cannot("read", self.name)
    }

    /// Gives `None` at the end, and no bytes if none came for a [`TICK`].
    pub fn read<'b>(&mut self, room: &'b mut [u8]) -> Result<Option<&'b [u8]>> {
        if self.stat.is_none() && !self.becomes_ready()? {
            return Ok(Some(&[]));
        }
        let read = match &mut self.extents {
            Some(extents) => extents.read(&self.file, self.position, room),
            None => self.file.read(room),
        };
        let len = match read {
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) =>
            {
                return Ok(Some(&[]));
            }
            read => read.or_cannot("read", self.name)?,
        };
        self.position += len as u64;
        self.check_unchanged(len == 0)?;
        Ok((len > 0).then_some(&room[..len]))
    }

    fn becomes_ready(&self) -> Result<bool> {
        let timeout = PollTimeout::try_from(TICK).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) | Err(Errno::EINTR) => Ok(false),
            polled => polled.map(|_| true).or_cannot("read", self.name),
        }
    }

    /// Called after every read, because the receiver keeps the file as soon as it has the last
    /// byte.
    fn check_unchanged(&self, is_at_end: bool) -> Result<()> {
        let Some(before) = &self.stat else { return Ok(()) };
        let now = fstat(&self.file).or_cannot("inspect", self.name)?;
        let misses_total = |total| self.position > total || (is_at_end && self.position < total);
        if now.st_size != before.st_size || self.total.is_some_and(misses_total) {
            Err(Problem::error(self.name, "changed its length while it was read"))
        } else if has_changed(before, &now) {
            Err(Problem::error(self.name, "changed while it was read"))
        } else {
            Ok(())
        }
    }
}
