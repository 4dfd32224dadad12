//! Where a file has data and where holes, and reading it without reading the holes.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
};

use nix::{
    errno::Errno,
    unistd::{Whence, lseek},
};

#[derive(Clone, Copy)]
pub struct Extent {
    pub is_hole: bool,
    pub end: u64,
}

/// The extents of one part of a file. Positions count from that part's start. Every call may move
/// the file's offset.
pub struct Extents {
    part: Range<u64>,
    /// The last answer, and the position it was for. Finding the end of a long extent is slow.
    known: (u64, Extent),
}

impl Extents {
    pub fn new(part: Range<u64>) -> Self {
        Self { part, known: (0, Extent { is_hole: false, end: 0 }) }
    }

    /// The extent that `position` is in. What a file system does not call a hole is data, and so is
    /// all beyond the part.
    pub fn at(&mut self, file: &File, position: u64) -> Extent {
        if !(self.known.0..self.known.1.end).contains(&position) {
            self.known = (position, self.find(file, self.part.start + position));
        }
        self.known.1
    }

    fn find(&self, file: &File, offset: u64) -> Extent {
        if offset >= self.part.end {
            return Extent { is_hole: false, end: u64::MAX };
        }
        let seek = |whence| lseek(file, offset as libc::off_t, whence).map(|found| found as u64);
        let (is_hole, end) = match seek(Whence::SeekData) {
            Ok(data) if data > offset => (true, data),
            Err(Errno::ENXIO) => (true, u64::MAX),
            _ => (false, seek(Whence::SeekHole).ok().filter(|&at| at > offset).unwrap_or(u64::MAX)),
        };
        Extent { is_hole, end: end.min(self.part.end) - self.part.start }
    }

    /// Like one `read`, which ends with its extent.
    pub fn read(&mut self, mut file: &File, position: u64, room: &mut [u8]) -> io::Result<usize> {
        let extent = self.at(file, position);
        let len = (extent.end - position).min(room.len() as u64) as usize;
        if extent.is_hole {
            room[..len].fill(0);
            return Ok(len);
        }
        file.seek(SeekFrom::Start(self.part.start + position))?;
        file.read(&mut room[..len])
    }

    pub fn read_exact(&mut self, file: &File, position: u64, room: &mut [u8]) -> io::Result<()> {
        let mut done = 0;
        while done < room.len() {
            match self.read(file, position + done as u64, &mut room[done..]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => done += read?,
            }
        }
        Ok(())
    }
}
