//! Where a coder writes.

use std::{
    io::{self, Write},
    os::fd::BorrowedFd,
    path::Path,
};

use nix::unistd::{Whence, ftruncate, lseek};

/// The smallest hole that file systems keep.
const BLOCK: usize = 4096;

pub struct Output<'a> {
    writer: &'a mut dyn Write,
    pub name: &'a Path,
    /// Whether input that is not compressed may be copied to it, as under `-cdf`.
    pub allows_passthrough: bool,
    /// The new, empty file that `writer` writes to, if zeros may become holes in it.
    pub sparse_file: Option<BorrowedFd<'a>>,
    /// The most that may be written.
    pub limit: u64,
    written: u64,
    pub has_failed: bool,
    pub is_over_limit: bool,
}

impl<'a> Output<'a> {
    pub fn new(writer: &'a mut dyn Write, name: &'a Path) -> Self {
        Self {
            writer,
            name,
            allows_passthrough: false,
            sparse_file: None,
            limit: u64::MAX,
            written: 0,
            has_failed: false,
            is_over_limit: false,
        }
    }

    pub fn with_passthrough(self, allows_passthrough: bool) -> Self {
        Self { allows_passthrough, ..self }
    }

    pub fn with_holes_in(self, sparse_file: Option<BorrowedFd<'a>>) -> Self {
        Self { sparse_file, ..self }
    }

    /// A seek past the end does not lengthen a file.
    pub fn finish(&mut self) -> io::Result<()> {
        Ok(self.sparse_file.map_or(Ok(()), |file| ftruncate(file, self.written as i64))?)
    }

    /// Writes or skips the first run of blocks that are all data, or all zeros.
    fn write_sparsely(&mut self, file: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
        let is_zero = |block: &[u8]| block == &[0; BLOCK][..block.len()];
        let (first, rest) = bytes.split_at(bytes.len().min(BLOCK - self.written as usize % BLOCK));
        let is_hole = is_zero(first);
        let alike = rest.chunks(BLOCK).take_while(|block| is_zero(block) == is_hole);
        let len = first.len() + alike.map(<[u8]>::len).sum::<usize>();
        match is_hole {
            true => Ok(lseek(file, len as i64, Whence::SeekCur).map(|_| len)?),
            false => self.writer.write(&bytes[..len]),
        }
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_over_limit = self.written + bytes.len() as u64 > self.limit;
        let result = match self.sparse_file {
            _ if self.is_over_limit => Err(io::ErrorKind::FileTooLarge.into()),
            Some(file) => self.write_sparsely(file, bytes),
            None => self.writer.write(bytes),
        };
        self.has_failed = result.is_err();
        result.inspect(|&len| self.written += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
