//! The ways to feed a compress stream.

use std::{
    collections::VecDeque,
    fmt,
    io::{self, Read, Write},
};

use super::{
    Flush,
    packer::{Packer, Spread},
};
use crate::{
    Codec, Result, Summary,
    io::{Sink, lasting, read_some},
};

impl Codec {
    /// Compresses all of `input` into one ordinary member or frame, on all the engine's threads and
    /// devices. Memory does not grow with the input, and on the CPU the bytes do not depend on the
    /// number of threads.
    pub fn compress_stream(&self, mut input: impl Read, output: impl Write) -> Result<Summary> {
        let (mut packer, mut sink) = (Packer::new(self, Spread::Parallel)?, Sink::new(output));
        while pull(&mut packer, &mut input, &mut sink)? {}
        Ok(summary(&packer, sink.written))
    }

    /// A stream to push input into, which works on the calling thread.
    pub fn encoder(&self) -> Result<Encoder> {
        Ok(Encoder { packer: Packer::new(self, Spread::Serial)?, bytes_out: 0 })
    }

    /// A writer that compresses into `output` on the calling thread. It suits streams that flush
    /// often, because on the CPU it keeps its history across flushes.
    ///
    /// **End it with [`Writer::finish`].** Dropping it leaves the stream truncated.
    pub fn writer<W: Write>(&self, output: W) -> Result<Writer<W>> {
        Ok(Writer { packer: Packer::new(self, Spread::Serial)?, sink: Sink::new(output) })
    }

    /// A writer that compresses into `output` as [`compress_stream`](Self::compress_stream) does.
    ///
    /// **End it with [`Writer::finish`].** Dropping it leaves the stream truncated.
    pub fn parallel_writer<W: Write>(&self, output: W) -> Result<Writer<W>> {
        Ok(Writer { packer: Packer::new(self, Spread::Parallel)?, sink: Sink::new(output) })
    }

    /// A reader that yields `input` compressed as by [`compress_stream`](Self::compress_stream).
    pub fn compressing_reader<R: Read>(&self, input: R) -> Result<CompressingReader<R>> {
        Ok(CompressingReader {
            packer: Packer::new(self, Spread::Parallel)?,
            input,
            packed: VecDeque::new(),
            is_open: true,
        })
    }
}

fn summary(packer: &Packer, bytes_out: u64) -> Summary {
    Summary { bytes_in: packer.bytes_in, bytes_out, ..Summary::default() }
}

/// Reads once into the stream, and finishes it at the input's end. Returns whether it goes on.
fn pull(packer: &mut Packer, input: &mut impl Read, sink: &mut Sink<impl Write>) -> Result<bool> {
    match read_some(input, packer.room())? {
        0 => packer.flush(Flush::Finish, sink).map(|()| false),
        len => packer.commit(len, sink).map(|()| true),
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
    packer: Packer,
    bytes_out: u64,
}

impl Encoder {
    /// Takes all of `input`, and appends to `output` what is ready after `flush`. After an error or
    /// [`Flush::Finish`], every call fails.
    pub fn push(&mut self, input: &[u8], flush: Flush, output: &mut Vec<u8>) -> Result<()> {
        let mut sink = Sink::new(output);
        let result =
            self.packer.write(input, &mut sink).and_then(|()| self.packer.flush(flush, &mut sink));
        self.bytes_out += sink.written;
        result
    }

    /// The totals so far.
    pub fn summary(&self) -> Summary {
        summary(&self.packer, self.bytes_out)
    }
}

/// A [`Write`] that compresses. Its `flush` is a [`Flush::Sync`].
///
/// <div class="warning">
///
/// **Call [`finish`](Self::finish), or the end of the data is lost.** Dropping the writer does not
/// end the stream, and discards all that was written to it and not yet passed on.
///
/// </div>
///
/// That way a stream that was cut short by an error or a panic reads as truncated. The exceptions
/// are BGZF, and zstd right after a [`Flush::Full`], which consist of whole members or frames.
///
/// An error is final, so the inner writer must block.
///
/// ```
/// use std::io::Write;
/// use wd_comp::{Codec, Format};
///
/// let gzip = Codec::new(Format::Gzip)?;
/// let mut writer = gzip.parallel_writer(Vec::new())?;
/// writeln!(writer, "a line")?;
/// assert_eq!(gzip.decompress(&writer.finish()?)?, b"a line\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `finish`, or the stream has no end"]
pub struct Writer<W> {
    packer: Packer,
    sink: Sink<W>,
}

impl<W: Write> Writer<W> {
    /// Flushes the stream as `flush` says, and then the inner writer.
    pub fn flush_with(&mut self, flush: Flush) -> Result<()> {
        self.packer.flush(flush, &mut self.sink)
    }

    /// Ends the stream, and returns the inner writer. An earlier error is reported again.
    pub fn finish(mut self) -> Result<W> {
        if !self.packer.is_finished() {
            self.flush_with(Flush::Finish)?;
        }
        Ok(self.sink.writer)
    }

    /// The inner writer.
    pub fn get_ref(&self) -> &W {
        &self.sink.writer
    }

    /// The totals so far. For the last ones, [flush with](Self::flush_with) [`Flush::Finish`] first.
    pub fn summary(&self) -> Summary {
        summary(&self.packer, self.sink.written)
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, input: &[u8]) -> io::Result<usize> {
        self.packer.write(input, &mut self.sink).map_err(lasting)?;
        Ok(input.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flush_with(Flush::Sync).map_err(lasting)
    }
}

/// A [`Read`] that compresses. After an error of the inner reader it can be read on.
pub struct CompressingReader<R> {
    packer: Packer,
    input: R,
    packed: VecDeque<u8>,
    is_open: bool,
}

impl<R: Read> Read for CompressingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.packed.is_empty() && self.is_open && !buffer.is_empty() {
            self.is_open =
                pull(&mut self.packer, &mut self.input, &mut Sink::new(&mut self.packed))?;
        }
        self.packed.read(buffer)
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encoder({} bytes in)", self.packer.bytes_in)
    }
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer({} bytes in)", self.packer.bytes_in)
    }
}

impl<R> fmt::Debug for CompressingReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CompressingReader({} bytes in)", self.packer.bytes_in)
    }
}
