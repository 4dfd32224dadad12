//! The async reader, apart from any runtime's traits.

use std::{
    fmt, io,
    task::{Context, Poll, ready},
};

use super::transcoder::{STEP_INPUT, Transcoder};
use crate::{Flush, Summary};

/// The room for the first read. It doubles while reads fill it.
const FIRST_READ: usize = 8 << 10;

/// Reads from `R`, and decompresses or compresses on the engine's threads. Made by
/// [`Codec::async_reader`](crate::Codec::async_reader) and
/// [`Codec::async_compressing_reader`](crate::Codec::async_compressing_reader).
///
/// It is tokio's or futures-io's `AsyncRead` and `AsyncBufRead`, whichever `R` is. `R` must be `Unpin`: use
/// `Box::pin` if it is not. It reports the end only when every checksum has been checked. wd's errors are
/// final, and after one of `R` it can be read on.
pub struct AsyncReader<R> {
    input: R,
    transcoder: Transcoder,
    buffer: Vec<u8>,
    read_len: usize,
}

impl<R> AsyncReader<R> {
    pub(super) fn new(transcoder: Transcoder, input: R) -> Self {
        Self { input, transcoder, buffer: Vec::new(), read_len: FIRST_READ }
    }

    /// The totals so far, and how the stream ended.
    pub fn summary(&self) -> Summary {
        self.transcoder.summary()
    }

    /// The reader underneath.
    pub fn get_ref(&self) -> &R {
        &self.input
    }

    /// The reader underneath. What is read from it directly is missing from the stream.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.input
    }

    /// The reader underneath, which may have been read beyond what was delivered.
    pub fn into_inner(self) -> R {
        self.input
    }

    /// The next output, which is empty at the end. `read` polls the reader underneath.
    pub(super) fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        read: impl Fn(&mut R, &mut Context<'_>, &mut [u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<&[u8]>> {
        while ready!(self.transcoder.poll_output(context))?.is_empty()
            && self.transcoder.end().is_none()
        {
            self.buffer.resize(self.read_len, 0);
            let (len, flush) = match read(&mut self.input, context, &mut self.buffer)? {
                Poll::Ready(0) => (0, Flush::Finish),
                Poll::Ready(len) => (len, Flush::None),
                Poll::Pending if self.transcoder.holds_input() => (0, Flush::Sync),
                Poll::Pending => return Poll::Pending,
            };
            if len == self.read_len {
                self.read_len = STEP_INPUT.min(2 * len);
            }
            self.transcoder.start(&mut self.buffer, len, flush);
        }
        self.transcoder.poll_output(context).map_err(Into::into)
    }

    pub(super) fn take_output(&mut self, len: usize) {
        self.transcoder.consume(len);
    }
}

impl<R> fmt::Debug for AsyncReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncReader").field("summary", &self.summary()).finish_non_exhaustive()
    }
}
