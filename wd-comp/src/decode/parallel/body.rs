//! The deflate blocks of one member. Some are decoded here, and some ahead by workers.

use std::num::NonZeroU8;

use wd_core::{
    Outcome,
    comp::{
        Compression, Task,
        piece::{self, Parts, WINDOW},
    },
};
use wd_sched::Stream;

use super::sum::Sum;
use crate::{Codec, Format, Result};

pub(super) struct Body {
    stream: Stream,
    /// After a skipped piece, where the stream must resume: a [`piece::prefix`].
    resume_at: Option<[u8; 2]>,
    /// Ends with the member's last [`WINDOW`] bytes.
    history: Vec<u8>,
    boundary: Option<NonZeroU8>,
    /// Of the output since the member's start, or since the last skipped piece.
    pub(super) sum: Sum,
    /// Whether the member has had a piece, whose checksum is known only later.
    pub(super) has_skipped: bool,
}

impl Body {
    pub(super) fn new(format: Format) -> Self {
        Self {
            stream: Stream::default(),
            resume_at: None,
            history: Vec::new(),
            boundary: None,
            sum: Sum::new(format),
            has_skipped: false,
        }
    }

    pub(super) fn begin_member(&mut self) {
        self.history.clear();
        self.sum.take();
        (self.boundary, self.has_skipped) = (None, false);
    }

    /// Where in the last byte of input the next block starts, if it does. Within the member's first
    /// window there is no answer, since a piece cannot tell if a match reaches too far back.
    pub(super) fn boundary(&self) -> Option<NonZeroU8> {
        self.boundary.filter(|_| self.history.len() >= WINDOW)
    }

    /// Skips a piece that starts at the [boundary](Self::boundary), and ends after `used_bits` of
    /// `last_byte`. It gives the piece its window, and returns its decoded length.
    pub(super) fn skip(&mut self, output: &mut [u8], last_byte: u8, used_bits: NonZeroU8) -> usize {
        piece::set_window(output, self.history.last_chunk().expect("a boundary has a window"));
        let parts = Parts::of(output).expect("the verifier has seen its parts");
        self.remember(&parts.last_window());
        (self.resume_at, self.boundary) =
            (Some(piece::prefix(last_byte, used_bits)), Some(used_bits));
        self.has_skipped = true;
        parts.symbols.len() + parts.tail.len()
    }

    pub(super) fn step(
        &mut self,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        if let Some(prefix) = self.resume_at.take() {
            let place = [&prefix, last_window(&self.history)].concat();
            codec.session.step(&mut self.stream, Task::Resume, &place, &mut [])?;
        }
        let step = codec.session.step(&mut self.stream, Task::Inflate, src, dst)?;
        self.boundary = step.detail.boundary;
        self.sum.add(step.detail.checksum, step.produced as u64);
        if !step.detail.ended {
            self.remember(&dst[..step.produced]);
        }
        Ok(step)
    }

    fn remember(&mut self, plain: &[u8]) {
        let recent = last_window(plain);
        if self.history.len() + recent.len() > 2 * WINDOW {
            self.history.drain(..self.history.len() + recent.len() - WINDOW);
        }
        self.history.extend_from_slice(recent);
    }
}

fn last_window(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(WINDOW)..]
}
