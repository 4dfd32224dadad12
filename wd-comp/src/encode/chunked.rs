//! Compresses chunks, on a channel or one by one, and writes them in order.

use std::{collections::VecDeque, io::Write};

use wd_core::{
    Outcome,
    comp::{CHUNK_HISTORY, Task},
};

use super::{Flush, bgzf, compressor::Threading, framing::Framing, piece::Piece};
use crate::{Buffer, Channel, Codec, Completion, Compression, Request, Result, io::Sink};

/// An empty, final deflate block in fixed codes.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
/// The window of chunks in flight is sized in units of this many input bytes.
const WINDOW_UNIT: usize = 512 << 10;
/// A device gets new work only between the chunks that the calling thread compresses, so it needs
/// several units queued.
const UNITS_PER_DEVICE: usize = 4;
const MAX_DEVICES: usize = 8;

pub(super) struct Chunked {
    codec: Codec,
    /// `None` for a serial stream.
    channel: Option<Channel>,
    framing: Framing,
    /// The task for a chunk without history.
    task: Task,
    /// For each chunk from `next_to_write` on, its task and a slot that is filled when it completes.
    finished: VecDeque<(Task, Option<Completion>)>,
    next_to_write: u64,
    /// The most chunks in flight, which bounds memory.
    window: usize,
    room: usize,
    spare_inputs: Vec<Buffer>,
    spare_outputs: Vec<Buffer>,
}

impl Chunked {
    pub(super) fn new(
        codec: &Codec,
        framing: Framing,
        piece: &Piece,
        threading: Threading,
    ) -> Result<Self> {
        let len = piece.full_len();
        let (task, room) = match framing {
            Framing::Bgzf => (Task::Compress, bgzf::ROOM),
            _ => (Task::Chunk, codec.bound(len)),
        };
        let devices = codec.session.hardware_contexts(task, len).min(MAX_DEVICES);
        // One slow chunk must not leave the other threads without work.
        let units = 2 * codec.engine().threads() + 2 + UNITS_PER_DEVICE * devices;
        let memory = codec.streams.memory(usize::MAX).saturating_sub(CHUNK_HISTORY);
        let memory_cap = (memory / (piece.capacity() + room)).max(1);
        let window = (units * (WINDOW_UNIT / len).max(1)).min(memory_cap);
        Ok(Self {
            codec: codec.clone(),
            channel: (threading == Threading::Parallel)
                .then(|| codec.channel(window))
                .transpose()?,
            framing,
            task,
            finished: VecDeque::new(),
            next_to_write: 0,
            window,
            room,
            spare_inputs: Vec::new(),
            spare_outputs: Vec::new(),
        })
    }

    /// Takes the framing state, so that another encoder can continue the stream. No chunk may be in
    /// flight.
    pub(super) fn take_framing(&mut self) -> Framing {
        std::mem::replace(&mut self.framing, Framing::Bare)
    }

    /// Submits `piece`, writes the chunks that are ready, and leaves `piece` empty.
    pub(super) fn push(&mut self, piece: &mut Piece, sink: &mut Sink<impl Write>) -> Result<()> {
        let (chunk, is_primed) = piece.take();
        let (task, len) = (if is_primed { Task::PrimedChunk } else { self.task }, chunk.capacity());
        let room =
            self.spare_outputs.pop().map_or_else(|| Buffer::try_with_capacity(self.room), Ok)?;
        let mut request =
            Request::new(task, chunk, room).tag(self.next_to_write + self.finished.len() as u64);
        if let Some(channel) = &mut self.channel {
            channel.submit(request).expect("the channel is as deep as the window");
            self.finished.push_back((task, None));
            self.drain_to(self.window - 1, sink)?;
        } else {
            let result = self.codec.session.run(&mut request);
            self.write(task, request.src, request.dst, result, sink)?;
        }
        // Pages of its own, because reads into memory from malloc can be slow: see `READ_MARGIN`.
        piece.renew(self.spare_inputs.pop().map_or_else(|| Buffer::on_node(len, None), Ok)?);
        Ok(())
    }

    /// Chunks end on a byte boundary, so a flush only has to wait for them.
    pub(super) fn flush(&mut self, flush: Flush, sink: &mut Sink<impl Write>) -> Result<()> {
        if flush != Flush::None {
            self.drain_to(0, sink)?;
        }
        if flush == Flush::Finish {
            let is_open_deflate = self.task == Task::Chunk && self.codec.format().is_deflate();
            sink.put(
                &[if is_open_deflate { &LAST_BLOCK[..] } else { &[] }, &self.framing.trailer()]
                    .concat(),
            )?;
        }
        Ok(())
    }

    /// Writes all that is ready, and waits until at most `max_in_flight` chunks remain.
    fn drain_to(&mut self, max_in_flight: usize, sink: &mut Sink<impl Write>) -> Result<()> {
        while let Some(channel) = &mut self.channel {
            let must_wait = self.finished.len() > max_in_flight;
            let store = |done: Completion| {
                let slot = (done.tag - self.next_to_write) as usize;
                self.finished[slot].1 = Some(done);
            };
            if must_wait {
                channel.wait(self.window, store);
            } else {
                channel.poll(self.window, store);
            }
            while let Some((task, Some(done))) =
                self.finished.pop_front_if(|(_, slot)| slot.is_some())
            {
                self.next_to_write += 1;
                self.write(task, done.src, done.dst, done.result, sink)?;
            }
            if self.finished.len() <= max_in_flight {
                break;
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        task: Task,
        mut src: Buffer,
        dst: Buffer,
        result: Result<Outcome<Compression>>,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        if let Framing::Bgzf = self.framing {
            bgzf::put_member(&src, result.map(|_| &*dst), sink)?;
        } else {
            let start = if task == Task::PrimedChunk { CHUNK_HISTORY } else { 0 };
            self.framing.add_chunk(&src[start..], result?.detail.checksum);
            sink.put(&dst)?;
        }
        src.set_len(0);
        self.spare_inputs.push(src);
        self.spare_outputs.push(dst);
        Ok(())
    }
}
