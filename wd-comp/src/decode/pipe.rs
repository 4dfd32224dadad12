//! From a reader to a writer, in bounded memory.

use std::io::{Read, Write};

use super::parallel::{PeekedInput, Pipeline};
use crate::{Codec, Result, Summary, io::Sink};

impl Codec {
    /// Decompresses every member or frame of `input`, of any size, in bounded memory.
    ///
    /// BGZF, several members or frames, and the deflate streams that wd writes are decoded on all
    /// the engine's threads. That reads up to some MiB ahead of what has been written.
    ///
    /// Output is written as it is decoded, and a checksum comes last: after an error, do not trust
    /// what was written.
    pub fn decompress_stream(&self, input: impl Read, output: impl Write) -> Result<Summary> {
        let mut pipeline = match Pipeline::start(self, PeekedInput::read(self, input)) {
            Ok(pipeline) => pipeline,
            Err(peeked) => return self.decompress_serially(peeked, output),
        };
        let mut sink = Sink::new(output);
        loop {
            if let Some(ending) = pipeline.advance().transpose() {
                // Flush after an error too: the output before trailing data or a missing end marker
                // is valid.
                return sink.flush().and(ending);
            }
            sink.put(pipeline.output())?;
        }
    }
}
