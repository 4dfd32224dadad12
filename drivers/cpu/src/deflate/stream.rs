//! The steps of a deflate stream, which may be given any amount of room.

use std::ops::Range;

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Setup, Task},
};

use super::{compress::NO_MEMORY, zlib_encoder::ZlibEncoder};
use crate::deflater::{Deflater, Ending};

/// The most input that the deflater gets at once, which bounds the output that waits.
const MOST_PUSHED: usize = 64 << 10;
const FINISHED: Error = Error::new(ErrorKind::InvalidSetting, "the deflate stream is finished");

pub(crate) enum Encoder {
    Own(Own),
    Zlib(Box<ZlibEncoder>),
}

pub(crate) struct Own {
    deflater: Box<Deflater>,
    level: i32,
    output: Vec<u8>,
    unsent: Range<usize>,
    /// The last flush, unless input has come since. To repeat it only sends the rest of its output.
    flushed: Option<Task>,
}

impl Encoder {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        if ZlibEncoder::takes(setup) {
            return Ok(Self::Zlib(Box::new(ZlibEncoder::for_stream(setup)?)));
        }
        let mut deflater = Deflater::new().ok_or(NO_MEMORY)?;
        deflater.start(setup.level, setup.dictionary.as_deref().unwrap_or_default(), None);
        let output =
            bytemuck::try_zeroed_vec(Deflater::bound(MOST_PUSHED)).map_err(|()| NO_MEMORY)?;
        Ok(Self::Own(Own { deflater, level: setup.level, output, unsent: 0..0, flushed: None }))
    }

    pub(crate) fn step(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
        task: Task,
    ) -> Result<Outcome<Compression>> {
        match self {
            Self::Own(own) => own.step(src, dst, task),
            Self::Zlib(zlib) => zlib.step(src, dst, task),
        }
    }
}

impl Own {
    fn step(&mut self, src: &[u8], dst: &mut [u8], task: Task) -> Result<Outcome<Compression>> {
        let (mut consumed, mut produced) = (0, 0);
        loop {
            let len = self.unsent.len().min(dst.len() - produced);
            dst[produced..][..len].copy_from_slice(&self.output[self.unsent.start..][..len]);
            (self.unsent.start, produced) = (self.unsent.start + len, produced + len);
            let rest = &src[consumed..];
            let is_done = rest.is_empty() && (task == Task::Encode || self.flushed == Some(task));
            if is_done || !self.unsent.is_empty() {
                let ended = self.unsent.is_empty() && task != Task::Encode;
                return Ok(Outcome::step(consumed, produced, ended));
            }
            let now = &rest[..rest.len().min(MOST_PUSHED)];
            self.push(now, if now.len() == rest.len() { task } else { Task::Encode })?;
            consumed += now.len();
        }
    }

    fn push(&mut self, src: &[u8], task: Task) -> Result<()> {
        if self.flushed == Some(Task::Finish) {
            return Err(FINISHED);
        }
        let ending = match task {
            Task::Encode => Ending::Open,
            Task::Finish => Ending::Final,
            _ => Ending::Sync,
        };
        let len = self.deflater.push(src, ending, &mut self.output);
        self.unsent = 0..len.expect("the deflater keeps its bound");
        self.flushed = (task != Task::Encode).then_some(task);
        if task == Task::FullFlush {
            self.deflater.start(self.level, &[], None);
        }
        Ok(())
    }
}
