//! Sync calls on whole buffers.

use wd_core::comp::Task;

use crate::{Codec, Error, ErrorKind, Request, Result};

pub(crate) const NO_ROOM: Error =
    Error::new(ErrorKind::Limit, "the room for the output does not fit in memory");

impl Codec {
    /// Compresses `src` into `dst` and returns the bytes written. It is one request, whatever the
    /// length, and allocates nothing.
    ///
    /// [`OutputFull`](crate::ErrorKind::OutputFull) is cheap, so a capped buffer is a good way to
    /// skip data that does not compress. It never happens with [`bound`](Self::bound) bytes of room, but may when the
    /// result would only just fit.
    #[inline]
    pub fn compress_into(&self, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        Ok(self.session.call(Task::Compress, src, dst)?.produced)
    }

    /// Decompresses every member or frame of `src` into `dst` and returns the bytes written. A
    /// buffer of exactly the decoded size is enough.
    #[inline]
    pub fn decompress_into(&self, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        match self.session.call(Task::Decompress, src, dst) {
            Ok(outcome) => Ok(outcome.produced),
            Err(error) => self.retry_as_prefix(error, src, dst),
        }
    }

    /// Decodes again if the only error was trailing data that the codec allows. Drivers do not know
    /// that setting, and their error does not carry the output length.
    #[cold]
    fn retry_as_prefix(&self, error: Error, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        if self.is_allowed_trailing_data(&error) {
            Ok(self.decompress_prefix(src, dst)?.produced)
        } else {
            Err(error)
        }
    }

    /// Whether `error` is about trailing data that the settings allow.
    pub(crate) fn is_allowed_trailing_data(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::TrailingData && self.streams.allows_trailing_data
    }

    /// Runs `request` and waits for it. An accelerator works straight on its buffers, where the
    /// calls on slices copy to and from memory of wd's own. Returns the bytes written.
    ///
    /// If a device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    #[inline]
    pub fn run(&self, request: &mut Request) -> Result<usize> {
        Ok(self.session.run(request)?.produced)
    }

    /// Compresses `src` into a new vector, as one member or frame.
    ///
    /// In gzip, zlib and deflate, a buffer of 2 MiB or more is spread over all the engine's threads
    /// and devices. On the CPU, the bytes do not depend on the number of threads.
    pub fn compress(&self, src: &[u8]) -> Result<Vec<u8>> {
        let mut dst = zeroed(self.bound(src.len()))?;
        let written = if self.is_worth_spreading(src.len()) {
            self.compress_spread(src, &mut dst)?
        } else {
            self.compress_into(src, &mut dst)?
        };
        Ok(trimmed(dst, written))
    }
}

/// Like `vec![0; len]`, which touches no page, but a lack of memory does not abort.
pub(crate) fn zeroed(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| NO_ROOM)
}

pub(crate) fn trimmed(mut buffer: Vec<u8>, len: usize) -> Vec<u8> {
    buffer.truncate(len);
    buffer.shrink_to_fit();
    buffer
}
