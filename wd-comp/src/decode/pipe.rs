//! From a reader to a writer, in bounded memory.

use std::io::{Read, Write};

use crate::{Codec, Result, Summary};

impl Codec {
    /// Decompresses every member or frame of `input`, of any size, in bounded memory.
    ///
    /// Output is written as it is decoded, and a checksum comes last: after an error, do not trust
    /// what was written.
    pub fn decompress_stream(&self, input: impl Read, output: impl Write) -> Result<Summary> {
        self.decompress_serially(input, output)
    }
}
