//! From a reader to a writer, in bounded memory.

use std::io::{Read, Write};

use super::parallel::{ParallelStream, decodes_in_parallel};
use crate::{Codec, Result, Summary, io::Sink};

impl Codec {
    /// Decompresses every member or frame of `input`, of any size, in bounded memory.
    ///
    /// gzip, zlib and deflate, zstd of several frames and LZ4 of independent blocks are decoded on all
    /// the engine's threads. That reads up to some MiB ahead of what has been written.
    ///
    /// Output is written as it is decoded, and a checksum comes last: after an error, do not trust
    /// what was written.
    pub fn decompress_stream(&self, input: impl Read, output: impl Write) -> Result<Summary> {
        if !decodes_in_parallel(self) {
            return self.decompress_serially(input, output);
        }
        let (mut stream, mut sink) = (ParallelStream::new(self, input), Sink::new(output));
        loop {
            if let Some(ending) = stream.advance().transpose() {
                // Flush after an error too: the output before trailing data or a missing end marker
                // is valid.
                return sink.flush().and(ending);
            }
            sink.put(stream.output())?;
        }
    }
}
