//! Reading and writing with wd's errors.

use std::io::{self, Read, Write};

use crate::{Error, ErrorKind, Result};

pub(crate) fn read_error(source: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot read", source)
}

pub(crate) fn write_error(source: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot write", source)
}

/// One read; 0 means the end.
pub(crate) fn read_some(input: &mut impl Read, buffer: &mut [u8]) -> Result<usize> {
    loop {
        match input.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map_err(read_error),
        }
    }
}

/// Fills `buffer`, unless the input ends first.
pub(crate) fn read_full(input: &mut impl Read, buffer: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match read_some(input, &mut buffer[filled..])? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(filled)
}

/// A writer that counts.
pub(crate) struct Sink<W> {
    pub(crate) writer: W,
    pub(crate) written: u64,
}

impl<W: Write> Sink<W> {
    pub(crate) fn new(writer: W) -> Self {
        Self { writer, written: 0 }
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.writer.write_all(bytes).map_err(write_error)
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(write_error)
    }
}
