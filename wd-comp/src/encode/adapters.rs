//! The ways to feed a compress stream.

use std::{
    collections::VecDeque,
    fmt,
    io::{self, Read, Write},
};

use super::{
    Flush, Writer,
    compressor::{StreamCompressor, Threading},
};
use crate::{
    Codec, Result, Summary,
    io::{Sink, read_some},
};

impl Codec {
    /// Compresses all of `input` into one ordinary member or frame, on all the engine's threads and
    /// devices. Memory does not grow with the input, and on the CPU the bytes do not depend on the
    /// number of threads. After an error, the output has no trailer.
    ///
    /// For a file, give zstd its length by [`with_content_size`](Self::with_content_size).
    pub fn compress_stream(&self, mut input: impl Read, output: impl Write) -> Result<Summary> {
        let (mut compressor, mut sink) =
            (StreamCompressor::new(self, Threading::Parallel)?, Sink::new(output));
        while pull(&mut compressor, &mut input, &mut sink)? {}
        Ok(compressor.summary(sink.written))
    }

    /// A stream to push input into, which works on the calling thread.
    pub fn encoder(&self) -> Result<Encoder> {
        Ok(Encoder { compressor: StreamCompressor::new(self, Threading::Serial)?, bytes_out: 0 })
    }

    /// A writer that compresses into `output` on the calling thread. It suits streams that flush
    /// often, because on the CPU it keeps its history across flushes.
    pub fn writer<W: Write>(&self, output: W) -> Result<Writer<W>> {
        Ok(Writer::new(StreamCompressor::new(self, Threading::Serial)?, output))
    }

    /// A writer that compresses into `output` as [`compress_stream`](Self::compress_stream) does.
    pub fn parallel_writer<W: Write>(&self, output: W) -> Result<Writer<W>> {
        Ok(Writer::new(StreamCompressor::new(self, Threading::Parallel)?, output))
    }

    /// A reader that yields `input` compressed as by [`compress_stream`](Self::compress_stream).
    pub fn compressing_reader<R: Read>(&self, input: R) -> Result<CompressingReader<R>> {
        Ok(CompressingReader {
            compressor: StreamCompressor::new(self, Threading::Parallel)?,
            input,
            packed: VecDeque::new(),
            is_open: true,
        })
    }
}

/// Reads once into the stream, and finishes it at the end of the input. Returns whether the stream
/// is still open.
fn pull(
    compressor: &mut StreamCompressor,
    input: &mut impl Read,
    sink: &mut Sink<impl Write>,
) -> Result<bool> {
    match read_some(input, compressor.room())? {
        0 => compressor.flush(Flush::Finish, sink).map(|()| false),
        len => compressor.commit(len, sink).map(|()| true),
    }
}

/// A compress stream that appends to a vector of the caller's.
///
/// ```
/// use wd_comp::{Codec, Flush, Format};
///
/// let zlib = Codec::new(Format::Zlib)?;
/// let (mut encoder, mut wire) = (zlib.encoder()?, Vec::new());
/// encoder.push(b"first message, ", Flush::Sync, &mut wire)?;
/// assert!(wire.ends_with(&[0, 0, 0xff, 0xff]));
/// encoder.push(b"second message", Flush::Finish, &mut wire)?;
/// assert_eq!(zlib.decompress(&wire)?, b"first message, second message");
/// # Ok::<(), wd_comp::Error>(())
/// ```
pub struct Encoder {
    compressor: StreamCompressor,
    bytes_out: u64,
}

impl Encoder {
    /// Takes all of `input`, and appends to `output` what is ready after `flush`. After an error or
    /// [`Flush::Finish`], every call fails.
    pub fn push(&mut self, input: &[u8], flush: Flush, output: &mut Vec<u8>) -> Result<()> {
        let mut sink = Sink::new(output);
        let result = self
            .compressor
            .write(input, &mut sink)
            .and_then(|()| self.compressor.flush(flush, &mut sink));
        self.bytes_out += sink.written;
        result
    }

    /// The totals so far.
    pub fn summary(&self) -> Summary {
        self.compressor.summary(self.bytes_out)
    }
}

/// A [`Read`] that compresses. After an error of the inner reader it can be read on.
pub struct CompressingReader<R> {
    compressor: StreamCompressor,
    input: R,
    packed: VecDeque<u8>,
    is_open: bool,
}

impl<R> CompressingReader<R> {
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
}

impl<R: Read> Read for CompressingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.packed.is_empty() && self.is_open && !buffer.is_empty() {
            self.is_open =
                pull(&mut self.compressor, &mut self.input, &mut Sink::new(&mut self.packed))?;
        }
        self.packed.read(buffer)
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoder({} bytes in)", self.compressor.bytes_in)
    }
}

impl<R> fmt::Debug for CompressingReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CompressingReader({} bytes in)", self.compressor.bytes_in)
    }
}
