//! Reading and writing with wd's errors.

use std::io::{self, Read, Write};

use crate::{Error, ErrorKind, Result};

pub(crate) const PANICKED: Error =
    Error::new(ErrorKind::Io, "an earlier write to this stream panicked");
/// The `expect` message for an adapter's inner writer.
pub(crate) const WRITER_PRESENT: &str = "only a call that consumes the adapter takes its writer";

/// Reads go this far into their buffer. malloc starts a large one 16 bytes into a page, and AMD's Zen 3 copies
/// several times slower to a place that is less than 32 bytes ahead of its source within a page.
pub(crate) const READ_MARGIN: usize = 48;

pub(crate) fn read_error(source: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot read", source)
}

pub(crate) fn write_error(source: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot write", source)
}

/// Converts a writer's error. Those errors are permanent, so none may have the kind `WouldBlock`,
/// which tells the caller to retry.
pub(crate) fn non_retryable(error: Error) -> io::Error {
    match error.io_error().map(io::Error::kind) {
        Some(io::ErrorKind::WouldBlock) => io::Error::other(error),
        _ => error.into(),
    }
}

/// Flushes, and retries on `Interrupted`. Stored as the writer's permanent error, that kind would
/// make `write_all` loop for ever.
pub(crate) fn flush(output: &mut impl Write) -> Result<()> {
    loop {
        match output.flush() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map_err(write_error),
        }
    }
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

/// A writer that counts the bytes written.
pub(crate) struct Sink<W> {
    pub(crate) writer: W,
    pub(crate) written: u64,
}

impl<W: Write> Sink<W> {
    pub(crate) fn new(writer: W) -> Self {
        Self { writer, written: 0 }
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(write_error)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        flush(&mut self.writer)
    }
}
