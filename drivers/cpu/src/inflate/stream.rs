//! Decodes raw deflate in steps, with input and room of any length.

use std::num::NonZeroU8;

use wd_core::{Error, ErrorKind};

use super::{
    bits::BitReader,
    blocks::{Inflater, Stop},
};

const WINDOW: usize = 32 << 10;
/// More than the longest header of a block.
const LONGEST_ITEM: usize = 600;
/// A step with this much input is taken for a part of a long stream.
const LONG_INPUT: usize = 4096;

#[derive(Default)]
pub(crate) struct InflateStream {
    inflater: Inflater,
    /// Input that has been taken but not decoded: the start of a header or a symbol, or part of a byte.
    carry: Vec<u8>,
    /// How many bits of the carry's first byte have been decoded.
    used_bits: usize,
    /// Ends with the last [`WINDOW`] bytes of output, or holds all of it.
    history: Vec<u8>,
}

/// What one step did. Any error comes after the output.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) consumed: usize,
    pub(crate) produced: usize,
    pub(crate) has_ended: bool,
    pub(crate) error: Option<Error>,
}

impl InflateStream {
    /// Makes it ready for a stream whose matches may reach into `history`.
    pub(crate) fn reset(&mut self, history: &[u8]) {
        self.inflater.reset(false);
        self.carry.clear();
        self.used_bits = 0;
        self.history.clear();
        self.remember(history);
    }

    /// Like [`reset`](Self::reset), for a block that starts after `used_bits` of `byte`.
    pub(crate) fn resume(&mut self, history: &[u8], byte: u8, used_bits: u8) {
        self.reset(history);
        if used_bits < 8 {
            self.carry.push(byte);
            self.used_bits = used_bits.into();
        }
    }

    /// If it stands between two blocks, within the last byte of its input: the bits before that place.
    pub(crate) fn boundary(&self) -> Option<NonZeroU8> {
        let used_bits = match self.carry.len() {
            0 => 8,
            1 => self.used_bits as u8,
            _ => 0,
        };
        NonZeroU8::new(used_bits).filter(|_| self.inflater.is_between_blocks())
    }

    /// Takes no byte beyond the stream's end.
    pub(crate) fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Progress {
        self.inflater.expects_more |= src.len() >= LONG_INPUT;
        let (mut consumed, mut produced, mut stop) = (0, 0, Stop::NeedsRoom);
        // Output that may refer to the history is decoded behind it, and copied from there.
        if !self.history.is_empty() {
            let mut history = std::mem::take(&mut self.history);
            let (start, mut end) = (history.len(), history.len());
            // A short step should not pay for clearing much more room than it can fill.
            history.resize(
                start + dst.len().min(WINDOW).min(1032 * (src.len() + self.carry.len() + 1)),
                0,
            );
            (consumed, stop) = self.decode(src, &mut history, &mut end);
            history.truncate(end);
            produced = end - start;
            dst[..produced].copy_from_slice(&history[start..]);
            self.history = history;
        }
        let staged = produced;
        if stop == Stop::NeedsRoom && (self.history.is_empty() || produced == WINDOW) {
            let more;
            (more, stop) = self.decode(&src[consumed..], dst, &mut produced);
            consumed += more;
        }
        if stop != Stop::End {
            self.remember(&dst[staged..produced]);
        }
        let error = if let Stop::Corrupt(cause) = stop {
            Some(Error::new(ErrorKind::Corrupt, cause))
        } else {
            None
        };
        Progress { consumed, produced, has_ended: stop == Stop::End, error }
    }

    fn remember(&mut self, output: &[u8]) {
        let recent = &output[output.len().saturating_sub(WINDOW)..];
        if self.history.len() + recent.len() > 2 * WINDOW {
            self.history.drain(..self.history.len() + recent.len() - WINDOW);
        }
        self.history.extend_from_slice(recent);
    }

    /// Decodes the carry and then `src`. Returns how much of `src` it took.
    fn decode(&mut self, src: &[u8], output: &mut [u8], at: &mut usize) -> (usize, Stop) {
        let (mut start, mut stop) = (0, Stop::NeedsInput);
        if !self.carry.is_empty() {
            let (carried, added) = (self.carry.len(), src.len().min(LONGEST_ITEM));
            self.carry.extend_from_slice(&src[..added]);
            let position;
            (position, stop) = run(&mut self.inflater, &self.carry, self.used_bits, output, at);
            let Some(in_src) = position.checked_sub(8 * carried) else {
                let taken = if stop == Stop::NeedsInput { added } else { 0 };
                self.carry.truncate(carried + taken);
                self.carry.drain(..position / 8);
                self.used_bits = position % 8;
                return (taken, stop);
            };
            start = in_src;
        }
        if stop == Stop::NeedsInput {
            (start, stop) = run(&mut self.inflater, src, start, output, at);
        }
        let taken = if stop == Stop::NeedsInput { src.len() } else { start.div_ceil(8) };
        self.carry.clear();
        self.carry.extend_from_slice(&src[start / 8..taken]);
        self.used_bits = start % 8;
        (taken, stop)
    }
}

/// Decodes from bit `start` on, and returns the bit at which it stopped.
fn run(
    inflater: &mut Inflater,
    input: &[u8],
    start: usize,
    output: &mut [u8],
    at: &mut usize,
) -> (usize, Stop) {
    let mut bits = BitReader::at_bit(input, start);
    loop {
        match inflater.block(&mut bits, output, at) {
            Stop::BlockEnd => {}
            stop => return (bits.position(), stop),
        }
    }
}
