//! The async writer, apart from any runtime's traits.

use std::{
    fmt, io,
    task::{Context, Poll, ready},
    thread,
};

use super::transcoder::{STEP_INPUT, Transcoder};
use crate::{Error, ErrorKind, Flush, Summary};

const FINISHED: Error = Error::new(ErrorKind::InvalidSetting, "the stream is finished");

/// Polls the writer underneath.
pub(super) type WriteTo<W> = fn(&mut W, &mut Context<'_>, &[u8]) -> Poll<io::Result<usize>>;

/// Compresses or decompresses on the engine's threads, and writes to `W`. Made by
/// [`Codec::async_writer`](crate::Codec::async_writer) and
/// [`Codec::async_decompressing_writer`](crate::Codec::async_decompressing_writer).
///
/// It is tokio's or futures-io's `AsyncWrite`, whichever `W` is. `W` must be `Unpin`: use `Box::pin` if it
/// is not. After a flush, a reader can decode everything so far.
///
/// **End it with `shutdown` or `close`**, which also ends `W`. A drop cannot wait, so it leaves a stream that
/// reads as truncated, and logs an error. wd's errors are final, and after one of `W` the call can be repeated.
#[must_use = "shut it down, or the stream is never ended"]
pub struct AsyncWriter<W> {
    output: W,
    stream: Stream,
}

struct Stream {
    transcoder: Transcoder,
    gathered: Vec<u8>,
    /// Whether it has input that no shutdown has been asked for.
    is_open: bool,
    is_finishing: bool,
}

impl<W> AsyncWriter<W> {
    pub(super) fn new(transcoder: Transcoder, output: W) -> Self {
        Self {
            output,
            stream: Stream {
                transcoder,
                gathered: Vec::new(),
                is_open: false,
                is_finishing: false,
            },
        }
    }

    /// The totals so far. They are complete after a shutdown.
    pub fn summary(&self) -> Summary {
        self.stream.transcoder.summary()
    }

    /// The writer underneath.
    pub fn get_ref(&self) -> &W {
        &self.output
    }

    /// The writer underneath. What is written to it directly lands within the stream.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.output
    }

    /// The writer underneath. Before a shutdown, this gives the stream up.
    pub fn into_inner(mut self) -> W {
        self.stream.is_open = false;
        self.output
    }

    pub(super) fn poll_take(
        &mut self,
        context: &mut Context<'_>,
        input: &[u8],
        write: WriteTo<W>,
    ) -> Poll<io::Result<usize>> {
        if self.stream.is_finishing {
            return Poll::Ready(Err(FINISHED.into()));
        }
        if self.stream.gathered.len() == STEP_INPUT {
            ready!(self.poll_drain(context, write))?;
            self.stream.start(Flush::None);
        }
        self.stream.transcoder.end().transpose()?;
        let len = input.len().min(STEP_INPUT - self.stream.gathered.len());
        self.stream.gathered.extend_from_slice(&input[..len]);
        self.stream.is_open |= len > 0;
        Poll::Ready(Ok(len))
    }

    /// Passes on all output, after a [`Flush::Sync`] or a [`Flush::Finish`].
    pub(super) fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        flush: Flush,
        write: WriteTo<W>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(context, write))?;
        let stream = &mut self.stream;
        let has_input = !stream.gathered.is_empty() || stream.transcoder.holds_input();
        if !stream.is_finishing && (has_input || flush == Flush::Finish) {
            stream.start(flush);
        }
        self.poll_drain(context, write)
    }

    fn poll_drain(&mut self, context: &mut Context<'_>, write: WriteTo<W>) -> Poll<io::Result<()>> {
        loop {
            let output = ready!(self.stream.transcoder.poll_output(context))?;
            if output.is_empty() {
                return Poll::Ready(Ok(()));
            }
            match ready!(write(&mut self.output, context, output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.stream.transcoder.consume(len),
            }
        }
    }
}

impl Stream {
    fn start(&mut self, flush: Flush) {
        // A decoder that has ended drops the trailing data that its codec allows.
        if self.transcoder.end().is_none() {
            let len = self.gathered.len();
            self.transcoder.start(&mut self.gathered, len, flush);
        }
        self.gathered.clear();
        self.is_finishing = flush == Flush::Finish;
        self.is_open &= !self.is_finishing;
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_open && self.transcoder.end().is_none() && !thread::panicking() {
            log::error!(
                "an AsyncWriter was dropped before its shutdown, so its output is cut short"
            );
        }
    }
}

impl<W> fmt::Debug for AsyncWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncWriter").field("summary", &self.summary()).finish_non_exhaustive()
    }
}
