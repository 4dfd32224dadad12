//! Gathers input behind its history, and compresses it on the scheduler a segment at a time.
//!
//! No encoder state outlasts a call. So a stream can be copied, survives `fork` and a failed device, and
//! needs only these two buffers.

use wd_comp::{ErrorKind, Format};
use wd_core::comp::{CHUNK_HISTORY, segment::Prefix};

use super::Params;
use crate::{
    Result,
    allocator::{Allocator, Bytes},
    runtime::with_codec,
};

const MAX_STORED: usize = u16::MAX as usize;
/// An empty stored block.
const SYNC_MARKER: [u8; 5] = [0, 0, 0, 0xff, 0xff];
/// An empty, final block in the fixed codes, which takes 10 bits.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
/// Room in the output for a usual header, the blocks' headers and the trailer.
const OUTPUT_SLACK: usize = 256;
/// Under a small memory level, a segment is still this long.
const MIN_SEGMENT: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// On a whole byte.
    Open,
    Sync,
    Final,
}

pub(super) struct Segments {
    /// Room for a prefix, the history, and the input that waits. Empty before its first use.
    buffer: Bytes,
    history_len: usize,
    /// The input at which a segment is full.
    full_len: usize,
    /// How many bits the last block took of its last byte, or 0 before the first.
    pub(super) last_bits: u8,
}

impl Segments {
    pub(super) fn new(allocator: Allocator) -> Self {
        Self { buffer: Bytes::new(allocator), history_len: 0, full_len: 0, last_bits: 0 }
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        Ok(Self { buffer: self.buffer.try_clone()?, ..*self })
    }

    /// Takes the memory for a stream, within what zlib would take, unless it has that already.
    pub(super) fn reserve(&mut self, params: Params, output: &mut Bytes) -> Result {
        if !self.buffer.is_empty() {
            return Ok(());
        }
        let len = match params.has_whole_window() {
            true => ((params.memory() - CHUNK_HISTORY) / 2 - OUTPUT_SLACK).max(MIN_SEGMENT),
            false => params.window(),
        };
        self.grow(len, params, output)?;
        self.buffer.extend(&[0; Prefix::LEN])
    }

    fn grow(&mut self, len: usize, params: Params, output: &mut Bytes) -> Result {
        self.buffer.grow_to(Prefix::LEN + params.window() + len)?;
        output.grow_to(stored_len(len) + OUTPUT_SLACK)?;
        self.full_len = len;
        Ok(())
    }

    /// The history, and then the input that waits.
    pub(super) fn contents(&self) -> &[u8] {
        self.buffer.get(Prefix::LEN..).unwrap_or_default()
    }

    pub(super) fn history(&self) -> &[u8] {
        &self.contents()[..self.history_len]
    }

    pub(super) fn waiting(&self) -> &[u8] {
        &self.contents()[self.history_len..]
    }

    /// How much more input the segment takes. wd's encoder has only the whole window, so it can serve a
    /// smaller one only while nothing lies farther back.
    pub(super) fn room(&self, params: Params) -> usize {
        match params.has_whole_window() {
            true => self.full_len - self.waiting().len(),
            false => params.window() - self.contents().len(),
        }
    }

    /// `input` must fit the [room](Self::room).
    pub(super) fn push(&mut self, input: &[u8]) -> Result {
        self.buffer.extend(input)
    }

    /// No input may be waiting.
    pub(super) fn add_history(&mut self, history: &[u8], params: Params) -> Result {
        self.buffer.extend(&history[history.len().saturating_sub(params.window())..])?;
        self.keep_last(params.window());
        Ok(())
    }

    /// Makes up to `len` of the last bytes the history, and drops the rest.
    pub(super) fn keep_last(&mut self, len: usize) {
        self.history_len = self.contents().len().min(len);
        if !self.buffer.is_empty() {
            let start = self.buffer.len() - self.history_len;
            self.buffer.copy_within(start.., Prefix::LEN);
            self.buffer.truncate(Prefix::LEN + self.history_len);
        }
    }

    /// Compresses the input that waits. Returns `false`, with nothing changed, if wd cannot.
    pub(super) fn compress(
        &mut self,
        params: Params,
        ending: Ending,
        output: &mut Bytes,
    ) -> Result<bool> {
        let (len, is_final) = (self.waiting().len(), ending == Ending::Final);
        // With this, nothing below can fail half way.
        let room = output.room(stored_len(len) + SYNC_MARKER.len())?;
        // A device or a block of noise may need more than storing does, which zlib's bound does not allow.
        let room = if ending == Ending::Sync { room } else { &mut room[..stored_len(len)] };
        let prefix = Prefix { history_len: self.history_len, is_final };
        self.buffer[..Prefix::LEN].copy_from_slice(&prefix.to_bytes());
        let result = (len > 0 && params.level > 0).then(|| {
            with_codec(Format::Deflate, params.level, |codec| {
                codec.compress_segment(&self.buffer, room)
            })
        });
        let final_bits = match result {
            Some(Ok(written)) => {
                output.commit(written.len);
                written.final_bits
            }
            Some(Err(error)) if error.kind() != ErrorKind::OutputFull => return Ok(false),
            _ => store(self.waiting(), ending, output)?,
        };
        self.last_bits = match final_bits {
            None if is_final => output.extend(&LAST_BLOCK).map(|()| 2)?,
            bits => bits.unwrap_or(8),
        };
        self.keep_last(params.window());
        Ok(true)
    }

    /// For a stream that has proved long: longer segments, if there are threads to share them.
    pub(super) fn lengthen(&mut self, params: Params, output: &mut Bytes) {
        let wanted =
            with_codec(Format::Deflate, params.level, |codec| Ok(codec.shared_segment_len()));
        if let Some(len) =
            wanted.ok().flatten().filter(|&len| len > self.full_len && params.level > 0)
        {
            // Short segments do too.
            let _ = self.grow(len, params, output);
        }
    }
}

fn stored_len(len: usize) -> usize {
    len + SYNC_MARKER.len() * len.div_ceil(MAX_STORED)
}

/// Returns the bits of the last byte, if it has ended the stream.
fn store(plain: &[u8], ending: Ending, output: &mut Bytes) -> Result<Option<u8>> {
    let mut blocks = plain.chunks(MAX_STORED).peekable();
    while let Some(block) = blocks.next() {
        let [low, high] = (block.len() as u16).to_le_bytes();
        let is_final = ending == Ending::Final && blocks.peek().is_none();
        output.extend(&[is_final.into(), low, high, !low, !high])?;
        output.extend(block)?;
    }
    if ending == Ending::Sync {
        output.extend(&SYNC_MARKER)?;
    }
    Ok((ending == Ending::Final && !plain.is_empty()).then_some(8))
}
