//! From a reader to a writer, in bounded memory.

use std::io::{Read, Write};

use wd_core::comp::Task;
use wd_sched::Stream;

use crate::{
    Buffer, Codec, Error, ErrorKind, Format, Result,
    chunked::{CHUNK, Chunked},
    decoder::Decoder,
    framing::Framing,
    io::{Sink, read_full, read_some},
};

/// Small enough that a decoder's input and output stay in the cache.
const DECODE_INPUT: usize = 128 << 10;
const DECODE_OUTPUT: usize = 256 << 10;

/// What a call from a reader to a writer did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Bytes taken from the reader, not counting trailing garbage.
    pub bytes_in: u64,
    /// Bytes given to the writer.
    pub bytes_out: u64,
    /// Whether bytes that are not gzip followed the last gzip member. Like GNU gzip, wd writes
    /// everything before them and leaves the rest unread.
    pub trailing_garbage: bool,
}

impl Codec {
    /// Compresses all of `input` into one ordinary member or frame, on all the engine's threads and
    /// devices. Memory does not grow with the input, and on the CPU the bytes do not depend on the
    /// number of threads.
    pub fn compress_stream(&self, mut input: impl Read, output: impl Write) -> Result<Summary> {
        self.require_streams()?;
        let (mut sink, mut bytes_in) = (Sink::new(output), 0);
        let mut fill = |chunk: &mut Buffer| -> Result<()> {
            let len = read_full(&mut input, chunk.room_mut())?;
            chunk.set_len(len);
            bytes_in += len as u64;
            Ok(())
        };
        let mut chunk = Buffer::with_capacity(CHUNK);
        fill(&mut chunk)?;
        if chunk.len() < CHUNK {
            // Not worth a thread.
            sink.put(&self.compress(&chunk)?)?;
        } else if let Some(framing) = Framing::new(self.format()) {
            let mut chunks = Chunked::new(self, framing, &mut sink)?;
            while !chunk.is_empty() {
                let last = chunk.len() < CHUNK;
                chunk = chunks.push(chunk, &mut sink)?;
                if last {
                    break;
                }
                fill(&mut chunk)?;
            }
            chunks.finish(&mut sink)?;
        } else {
            self.encode_stepwise(chunk, &mut fill, &mut sink)?;
        }
        sink.flush()?;
        Ok(Summary { bytes_in, bytes_out: sink.written, trailing_garbage: false })
    }

    /// A zstd block depends on those before it, so one frame needs one encoder, which has its own
    /// threads. Several frames would be simpler, but some readers stop after the first.
    fn encode_stepwise(
        &self,
        mut chunk: Buffer,
        fill: &mut impl FnMut(&mut Buffer) -> Result<()>,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        let (mut stream, mut room) = (Stream::default(), vec![0; CHUNK]);
        loop {
            let task = if chunk.len() < CHUNK { Task::Finish } else { Task::Encode };
            let mut rest = &chunk[..];
            while !rest.is_empty() || task == Task::Finish {
                let step = self.session.step(&mut stream, task, rest, &mut room)?;
                rest = &rest[step.consumed..];
                sink.put(&room[..step.produced])?;
                if step.detail.ended {
                    return Ok(());
                }
            }
            fill(&mut chunk)?;
        }
    }

    /// Decompresses every member or frame of `input`, of any size, in bounded memory.
    ///
    /// Output is written as it is decoded, and a checksum comes last: after an error, do not trust
    /// what was written.
    pub fn decompress_stream(&self, mut input: impl Read, output: impl Write) -> Result<Summary> {
        self.require_streams()?;
        let (mut decoder, mut sink) = (Decoder::new(self), Sink::new(output));
        let (mut src, mut dst) = (vec![0; DECODE_INPUT], vec![0; DECODE_OUTPUT]);
        let (mut unread, mut last, mut bytes_in) = (0..0, false, 0);
        let mut hungry = true;
        loop {
            if hungry {
                src.copy_within(unread.clone(), 0);
                let read = read_some(&mut input, &mut src[unread.len()..])?;
                (unread, last) = (0..unread.len() + read, read == 0);
            }
            let step = decoder.step(&src[unread.clone()], &mut dst, last)?;
            unread.start += step.consumed;
            bytes_in += step.consumed as u64;
            sink.put(&dst[..step.produced])?;
            if let Some(end) = step.end {
                sink.flush()?;
                let trailing_garbage = end.trailing_garbage;
                return Ok(Summary { bytes_in, bytes_out: sink.written, trailing_garbage });
            }
            let stalled = step.consumed == 0 && step.produced == 0;
            hungry = !last && (stalled || (unread.is_empty() && step.produced < dst.len()));
        }
    }

    fn require_streams(&self) -> Result<()> {
        if self.format() == Format::Lz4Block {
            let cause = "a raw LZ4 block cannot be streamed; use the lz4 frame format";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(())
    }
}
