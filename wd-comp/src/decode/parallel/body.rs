//! The deflate blocks of one member, decoded partly here and partly ahead.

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
    /// Absent once it has missed a chunk.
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

    /// Moves over a chunk that was decoded ahead.
    pub(super) fn skip(&mut self, plain: &[u8], checksum: u32) {
        self.stream = None;
        self.note(plain, checksum);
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
        self.note(&dst[..step.produced], step.detail.checksum);
        Ok(step)
    }

    fn note(&mut self, plain: &[u8], checksum: u32) {
        let combine = if self.format == Format::Zlib { adler32_combine } else { crc32_combine };
        self.checksum = combine(self.checksum, checksum, plain.len() as u64);
        let recent = last_window(plain);
        if self.history.len() + recent.len() > 2 * WINDOW {
            self.history.drain(..self.history.len() + recent.len() - WINDOW);
        }
        self.history.extend_from_slice(recent);
    }
}

/// A stream between two blocks, which has read `history` as a stored block.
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
