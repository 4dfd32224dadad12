//! A stream with one encoder, which keeps its history from step to step.

use std::io::Write;

use wd_core::comp::Task;
use wd_sched::Stream;

use super::{Flush, framing::Framing, packer::Spread};
use crate::{Codec, Error, ErrorKind, Result, io::Sink};

const ROOM: usize = 256 << 10;

pub(super) struct Stepped {
    codec: Codec,
    stream: Stream,
    framing: Framing,
    room: Vec<u8>,
}

impl Stepped {
    pub(super) fn new(codec: &Codec, framing: Framing, spread: Spread) -> Result<Self> {
        let mut stream = Stream::default();
        if spread == Spread::Parallel {
            codec.session.step(&mut stream, Task::Spread, &[], &mut [])?;
        }
        Ok(Self { codec: codec.clone(), stream, framing, room: vec![0; ROOM] })
    }

    pub(super) fn push(
        &mut self,
        mut input: &[u8],
        flush: Flush,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        let task = match flush {
            Flush::None => Task::Encode,
            Flush::Sync => Task::SyncFlush,
            Flush::Full => Task::FullFlush,
            Flush::Finish => Task::Finish,
        };
        self.framing.add_plain(input);
        while !input.is_empty() || flush != Flush::None {
            let step = self.codec.session.step(&mut self.stream, task, input, &mut self.room)?;
            input = &input[step.consumed..];
            sink.put(&self.room[..step.produced])?;
            if step.detail.ended {
                break;
            }
            if step.consumed == 0 && step.produced == 0 {
                return Err(Error::new(ErrorKind::Unavailable, "the encoder made no progress"));
            }
        }
        if flush == Flush::Finish { sink.put(&self.framing.trailer()) } else { Ok(()) }
    }
}
