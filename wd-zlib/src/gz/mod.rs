//! The `gz*` calls. Those of zlib-rs are tied to its own codecs, so these are wd's.

mod exports;
mod mode;
mod reader;
mod source;
mod writer;

use std::{
    ffi::{CString, c_int, c_uint},
    io, ptr,
};

use libz_rs_sys::{Z_BUF_ERROR, Z_DATA_ERROR, Z_ERRNO, Z_MEM_ERROR, Z_STREAM_ERROR};
use reader::Reader;
use wd_comp::{Error, ErrorKind};
use writer::Writer;

/// What a `gzFile` points to.
#[repr(C)]
struct GzFile {
    cursor: Cursor,
    /// For messages.
    path: Vec<u8>,
    /// zlib's code, and the message that `gzerror` returns.
    error: Option<(c_int, CString)>,
    /// A seek forward that has not been carried out.
    skip: u64,
    /// Whether anything has been read or written, after which `gzbuffer` is refused.
    is_used: bool,
    side: Side,
}

/// The `gzgetc` macro of `zlib.h` changes these fields directly.
#[repr(C)]
struct Cursor {
    /// The decoded bytes that wait at `next`. The reader goes by this, and only sets `next`.
    have: c_uint,
    next: *const u8,
    /// In the decoded data.
    position: i64,
}

enum Side {
    Reading(Box<Reader>),
    Writing(Box<Writer>),
}

/// zlib's code for an error, and its cause.
struct Failure(c_int, String);

type Result<T = ()> = std::result::Result<T, Failure>;

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // Programs print it as they would `strerror`.
        Self(Z_ERRNO, error.to_string().split(" (os error").next().unwrap_or_default().into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Corrupt | ErrorKind::Checksum => Z_DATA_ERROR,
            ErrorKind::Limit => Z_MEM_ERROR,
            _ => Z_STREAM_ERROR,
        };
        Self(code, error.cause().into())
    }
}

impl From<c_int> for Failure {
    fn from(code: c_int) -> Self {
        Self(
            code,
            if code == Z_MEM_ERROR { "out of memory" } else { "invalid level or strategy" }.into(),
        )
    }
}

impl GzFile {
    fn new(path: Vec<u8>, side: Side) -> Self {
        let cursor = Cursor { have: 0, next: ptr::null(), position: 0 };
        Self { cursor, path, error: None, skip: 0, is_used: false, side }
    }

    fn code(&self) -> c_int {
        self.error.as_ref().map_or(0, |&(code, _)| code)
    }

    /// Input that ends too soon may yet grow, so that error alone leaves the file usable.
    fn has_failed(&self) -> bool {
        self.error.is_some() && self.code() != Z_BUF_ERROR
    }

    fn fail(&mut self, Failure(code, cause): Failure) {
        let message = [&self.path, &b": "[..], cause.as_bytes()].concat();
        self.error = Some((code, CString::new(message).unwrap_or_default()));
        if self.has_failed() {
            self.cursor.have = 0;
        }
    }

    /// Runs `work` after any seek that waits. `None` if the file is not being read, or has failed.
    fn read<T>(&mut self, work: impl FnOnce(&mut Reader, &mut Cursor) -> Result<T>) -> Option<T> {
        let (false, Side::Reading(reader)) = (self.has_failed(), &mut self.side) else {
            return None;
        };
        self.is_used = true;
        let cursor = &mut self.cursor;
        let result =
            reader.skip(cursor, std::mem::take(&mut self.skip)).and_then(|()| work(reader, cursor));
        if reader.source.take_truncation() {
            self.fail(Failure(Z_BUF_ERROR, "unexpected end of file".into()));
        }
        result.map_err(|failure| self.fail(failure)).ok()
    }

    /// Like [`read`](Self::read). `work` returns how many bytes it has taken.
    fn write(&mut self, work: impl FnOnce(&mut Writer) -> Result<usize>) -> Option<usize> {
        let (None, Side::Writing(writer)) = (&self.error, &mut self.side) else { return None };
        let zeros = std::mem::take(&mut self.skip);
        let result = writer.write_zeros(zeros).and_then(|()| work(writer));
        let len = result.map_err(|failure| self.fail(failure)).ok()?;
        self.cursor.position += (zeros + len as u64) as i64;
        self.is_used |= len > 0;
        Some(len)
    }

    fn tell(&self) -> i64 {
        self.cursor.position + self.skip as i64
    }

    fn seek(&mut self, target: i64) -> Option<i64> {
        if self.has_failed() || target < 0 {
            return None;
        }
        if let Side::Reading(reader) = &mut self.side
            && (target < self.cursor.position || reader.source.is_copying())
        {
            reader.move_towards(&mut self.cursor, target).ok()?;
            self.error = None;
        }
        self.skip = u64::try_from(target - self.cursor.position).ok()?;
        if let Side::Reading(reader) = &mut self.side {
            // The macro must not find bytes that the seek has passed over.
            self.skip -= reader.consume(&mut self.cursor, self.skip as usize).len() as u64;
        }
        Some(target)
    }
}
