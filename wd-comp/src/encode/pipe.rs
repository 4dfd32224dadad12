//! From a reader to a writer, in bounded memory.

use std::io::{Read, Write};

use wd_core::comp::Task;
use wd_sched::Stream;

use super::{
    chunked::{CHUNK, Chunked},
    framing::Framing,
};
use crate::{
    Buffer, Codec, Result, Summary,
    io::{Sink, read_full},
};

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
}
