//! Compresses chunks in parallel on a channel, and writes them in order as one stream.

use std::{collections::VecDeque, io::Write};

use wd_core::comp::Task;

use super::framing::Framing;
use crate::{Buffer, Channel, Codec, Completion, Request, Result, io::Sink};

/// Fixed, so that the output does not depend on the number of threads.
pub(crate) const CHUNK: usize = 512 << 10;

/// A device is fed only between the caller's own chunks, so it needs a few in hand.
const CHUNKS_PER_DEVICE: usize = 4;
const MOST_DEVICES: usize = 8;

pub(crate) struct Chunked {
    channel: Channel,
    framing: Framing,
    /// One place for each chunk from `next_to_write` on.
    finished: VecDeque<Option<Completion>>,
    next_to_write: u64,
    /// The most chunks that may be under way, which bounds memory.
    window: usize,
    room: usize,
    spare_inputs: Vec<Buffer>,
    spare_outputs: Vec<Buffer>,
}

impl Chunked {
    pub(crate) fn new(
        codec: &Codec,
        framing: Framing,
        sink: &mut Sink<impl Write>,
    ) -> Result<Self> {
        // One slow chunk must not leave the other threads without work.
        let devices = codec.session.hardware_contexts(Task::Chunk, CHUNK).min(MOST_DEVICES);
        let window = 2 * codec.engine().threads() + 2 + CHUNKS_PER_DEVICE * devices;
        sink.put(framing.header())?;
        Ok(Self {
            channel: codec.channel(window)?,
            framing,
            finished: VecDeque::with_capacity(window),
            next_to_write: 0,
            window,
            room: codec.bound(CHUNK),
            spare_inputs: Vec::with_capacity(window),
            spare_outputs: Vec::with_capacity(window),
        })
    }

    /// Starts on `chunk`, writes what is ready, and returns a buffer for the next chunk.
    pub(crate) fn push(&mut self, chunk: Buffer, sink: &mut Sink<impl Write>) -> Result<Buffer> {
        let room = self.spare_outputs.pop().unwrap_or_else(|| Buffer::with_capacity(self.room));
        let number = self.next_to_write + self.finished.len() as u64;
        let request = Request::new(Task::Chunk, chunk, room).tag(number);
        self.channel.submit(request).expect("the channel is as deep as the window");
        self.finished.push_back(None);
        self.drain_to(self.window - 1, sink)?;
        Ok(self.spare_inputs.pop().unwrap_or_else(|| Buffer::with_capacity(CHUNK)))
    }

    pub(crate) fn finish(mut self, sink: &mut Sink<impl Write>) -> Result<()> {
        self.drain_to(0, sink)?;
        sink.put(&self.framing.trailer())
    }

    /// Writes all that is ready, and waits until at most `under_way` chunks remain.
    fn drain_to(&mut self, under_way: usize, sink: &mut Sink<impl Write>) -> Result<()> {
        loop {
            let must_wait = self.finished.len() > under_way;
            let file = |done: Completion| {
                let place = (done.tag - self.next_to_write) as usize;
                self.finished[place] = Some(done);
            };
            if must_wait {
                self.channel.wait(self.window, file);
            } else {
                self.channel.poll(self.window, file);
            }
            while let Some(done) = self.finished.front_mut().and_then(Option::take) {
                self.framing.append(&done.src, done.result?.detail.checksum);
                sink.put(&done.dst)?;
                self.finished.pop_front();
                self.next_to_write += 1;
                self.spare_inputs.push(done.src);
                self.spare_outputs.push(done.dst);
            }
            if self.finished.len() <= under_way {
                return Ok(());
            }
        }
    }
}
