//! A stream with one encoder, which keeps its history from step to step.

use std::io::Write;

use wd_core::comp::Task;
use wd_sched::Stream;

use super::{Flush, compressor::Threading, framing::Framing};
use crate::{Codec, Error, ErrorKind, Format, Result, block::zeroed, io::Sink};

const ROOM: usize = 256 << 10;
/// The most input of one step on hardware, chosen so that the output always fits in [`ROOM`].
const HARDWARE_STEP: usize = 192 << 10;
/// Restarts are limited because, if hardware is required, the same device may keep failing the same
/// step.
const MAX_RESTARTS: u32 = 3;
/// A zstd frame of unknown length buffers up to this much input, so that its length can be stated
/// if it ends by then. Multithreaded libzstd buffers as much anyway.
const MAX_BUFFERED: usize = 4 << 20;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(super) struct Stepped {
    codec: Codec,
    stream: Stream,
    framing: Framing,
    room: Vec<u8>,
    /// The input of a zstd frame that has not begun.
    buffered: Option<Vec<u8>>,
    is_after_frame: bool,
    /// Whether a new deflate encoder could carry on from the output so far.
    is_flushed: bool,
}

impl Stepped {
    pub(super) fn new(codec: &Codec, framing: Framing, threading: Threading) -> Result<Self> {
        let mut stream = Stream::default();
        if threading == Threading::Parallel {
            codec.session.step(&mut stream, Task::Spread, &[], &mut [])?;
        }
        let (codec, room) = (codec.clone(), zeroed(ROOM)?);
        let mut this = Self {
            codec,
            stream,
            framing,
            room,
            buffered: None,
            is_after_frame: false,
            is_flushed: true,
        };
        match (this.codec.format(), this.codec.streams.content_size) {
            (Format::Zstd, Some(len)) => this.pledge(len)?,
            (Format::Zstd, None) => this.buffered = Some(Vec::new()),
            _ => {}
        }
        Ok(this)
    }

    pub(super) fn push(
        &mut self,
        input: &[u8],
        flush: Flush,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        if let Some(buffered) = &mut self.buffered {
            let limit = self.codec.streams.memory_limit.unwrap_or(usize::MAX);
            let len = buffered.len() + input.len();
            if flush == Flush::None
                && len <= MAX_BUFFERED.min(limit / 4)
                && buffered.try_reserve(input.len()).is_ok()
            {
                buffered.extend_from_slice(input);
                return Ok(());
            }
            if matches!(flush, Flush::Full | Flush::Finish) {
                self.pledge(len as u64)?;
            }
        }
        let buffered = self.buffered.take().unwrap_or_default();
        self.encode(&buffered, Flush::None, sink)?;
        self.encode(input, flush, sink)?;
        if flush == Flush::Full && self.codec.format() == Format::Zstd {
            (self.buffered, self.is_after_frame) = (Some(Vec::new()), true);
        }
        Ok(())
    }

    /// Output that ends with a whole frame would read as complete, so this writes the magic number
    /// of another.
    pub(super) fn abandon(&self, sink: &mut Sink<impl Write>) -> Result<()> {
        if self.is_after_frame { sink.put(&ZSTD_MAGIC).and_then(|()| sink.flush()) } else { Ok(()) }
    }

    /// The framing state, so that another encoder can continue the stream after a flush.
    pub(super) fn into_framing(self) -> Framing {
        self.framing
    }

    fn pledge(&mut self, len: u64) -> Result<()> {
        self.codec
            .session
            .step(&mut self.stream, Task::Pledge, &len.to_le_bytes(), &mut [])
            .map(drop)
    }

    fn encode(
        &mut self,
        mut input: &[u8],
        flush: Flush,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        self.framing.add_plain(input);
        // Each step on hardware is flushed, so that another encoder can take over at any of them.
        if self.codec.format().is_deflate()
            && !self.stream.is_on_cpu()
            && self.codec.session.streams_on_hardware(Task::SyncFlush)
        {
            let kept = if flush == Flush::None { 0 } else { HARDWARE_STEP };
            while input.len() > kept {
                let (now, later) = input.split_at(input.len().min(HARDWARE_STEP));
                self.run(now, Flush::Sync, sink)?;
                input = later;
            }
        }
        self.run(input, flush, sink)?;
        if flush == Flush::Finish { sink.put(&self.framing.trailer()) } else { Ok(()) }
    }

    fn run(&mut self, mut input: &[u8], flush: Flush, sink: &mut Sink<impl Write>) -> Result<()> {
        let task = match flush {
            Flush::None => Task::Encode,
            Flush::Sync => Task::SyncFlush,
            Flush::Full => Task::FullFlush,
            Flush::Finish => Task::Finish,
        };
        let (session, mut restarts) = (&self.codec.session, 0);
        while !input.is_empty() || flush != Flush::None {
            let step = match session.step(&mut self.stream, task, input, &mut self.room) {
                Err(cause)
                    if self.is_flushed
                        && self.stream.is_on_hardware()
                        && self.codec.format().is_deflate()
                        && restarts < MAX_RESTARTS =>
                {
                    restarts += 1;
                    session.restart(&mut self.stream, &cause);
                    continue;
                }
                step => step?,
            };
            input = &input[step.consumed..];
            sink.put(&self.room[..step.produced])?;
            self.is_after_frame &= step.produced == 0;
            self.is_flushed = step.detail.ended;
            if step.detail.ended {
                break;
            }
            if step.consumed == 0 && step.produced == 0 {
                return Err(Error::new(ErrorKind::Unavailable, "the encoder made no progress"));
            }
        }
        Ok(())
    }
}
