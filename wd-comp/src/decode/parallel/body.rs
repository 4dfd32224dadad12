//! The deflate blocks of one member. Some are decoded here, and some speculatively by workers.

use wd_core::{
    Outcome,
    comp::{Compression, Task},
};
use wd_sched::Stream;
use zlib_rs::{adler32::adler32_combine, crc32::crc32_combine};

use crate::{Codec, Format, Result};

const WINDOW: usize = 32 << 10;

pub(super) struct Body {
    format: Format,
    /// `None` after a skipped chunk, whose output it has not seen. It is then rebuilt from
    /// `history`.
    stream: Option<Stream>,
    /// Ends with the member's last [`WINDOW`] bytes.
    history: Vec<u8>,
    pub(super) checksum: u32,
    /// Whether the next input byte starts a block.
    pub(super) at_marker: bool,
}

impl Body {
    pub(super) fn new(format: Format) -> Self {
        Self { format, stream: None, history: Vec::new(), checksum: 0, at_marker: false }
    }

    pub(super) fn begin_member(&mut self) {
        self.history.clear();
        (self.checksum, self.at_marker) = (u32::from(self.format == Format::Zlib), false);
    }

    /// Skips a chunk that a worker has decoded to `plain`.
    pub(super) fn skip(&mut self, plain: &[u8], checksum: u32) {
        self.stream = None;
        self.record_output(plain, checksum);
    }

    pub(super) fn step(
        &mut self,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            absent => absent.insert(resume(codec, &self.history)?),
        };
        let step = codec.session.step(stream, Task::Inflate, src, dst)?;
        self.at_marker = step.detail.at_marker;
        self.record_output(&dst[..step.produced], step.detail.checksum);
        Ok(step)
    }

    fn record_output(&mut self, plain: &[u8], checksum: u32) {
        let combine = if self.format == Format::Zlib { adler32_combine } else { crc32_combine };
        self.checksum = combine(self.checksum, checksum, plain.len() as u64);
        let recent = last_window(plain);
        if self.history.len() + recent.len() > 2 * WINDOW {
            self.history.drain(..self.history.len() + recent.len() - WINDOW);
        }
        self.history.extend_from_slice(recent);
    }
}

/// Creates a stream at a block boundary with `history` in its window, by feeding it `history` as a
/// stored block.
fn resume(codec: &Codec, history: &[u8]) -> Result<Stream> {
    let (mut stream, history) = (Stream::default(), last_window(history));
    if !history.is_empty() {
        let len = history.len() as u16;
        let block = [&[0][..], &len.to_le_bytes(), &(!len).to_le_bytes(), history].concat();
        codec.session.step(&mut stream, Task::Inflate, &block, &mut vec![0; block.len()])?;
    }
    Ok(stream)
}

fn last_window(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(WINDOW)..]
}
