//! The memory and state of one stream on the device.

use std::{hint::black_box, ops::Range};

use wd_core::{
    Buffer,
    comp::{Format, HeaderParser},
};

use super::{
    descriptor::{CommandMode, Span, StreamWords, Window, ZipCommand},
    history::History,
};

/// A descriptor's output buffer must be larger than this.
pub(super) const SMALL_OUTPUT_LIMIT: usize = 200;

const CONTEXT_SIZE: usize = 64 << 10;
/// The device's part of the context begins here.
const DEVICE_AREA_OFFSET: usize = 64;
/// The held bits lie this far into the device's part, plus the length of its window.
const HELD_BITS_OFFSET: usize = 0xc00;
/// Output goes here when the caller has too little room.
const SPILL: Range<usize> = CONTEXT_SIZE..CONTEXT_SIZE + 256;

pub(super) struct StreamContext {
    memory: Buffer,
    /// `None` until the first piece is back.
    pub(super) state: Option<StreamWords>,
    pub(super) inflate: InflateState,
    /// Only the steps of a compression stream have one.
    pub(super) history: Option<History>,
}

/// What only decoding needs.
pub(super) struct InflateState {
    pub(super) header: HeaderParser,
    /// Whether the outstanding piece writes to the spill area.
    pub(super) is_spilling: bool,
    /// What is left to deliver of the spill area.
    pub(super) spilled: Range<usize>,
    /// Whether the device has output to give without more input.
    pub(super) has_more: bool,
    pub(super) has_ended: bool,
}

impl InflateState {
    fn new(format: Format) -> Self {
        let header = HeaderParser::new(format);
        Self { header, is_spilling: false, spilled: 0..0, has_more: false, has_ended: false }
    }
}

impl StreamContext {
    pub(super) fn new(format: Format) -> Self {
        let mut memory = Buffer::with_capacity(SPILL.end);
        // Written now, because a page fault on the device is slow.
        black_box(memory.room_mut()).fill(0);
        Self { memory, state: None, inflate: InflateState::new(format), history: None }
    }

    pub(super) fn history(&mut self) -> &mut History {
        self.history.get_or_insert_with(History::new)
    }

    /// Makes it ready for a new stream on the device.
    pub(super) fn reset(&mut self, format: Format) {
        self.memory.room_mut().fill(0);
        (self.state, self.inflate) = (None, InflateState::new(format));
    }

    /// The next piece. With no `dst` it writes to the spill area.
    pub(super) fn piece(&mut self, format: Format, mut src: Span, dst: Option<Span>) -> ZipCommand {
        let memory = Span::of(&raw mut *self.memory.room_mut());
        if src.len == 0 {
            // Even empty input needs a valid address.
            src.address = memory.address;
        }
        let dst = dst.unwrap_or(memory.part(SPILL.start, SPILL.len()));
        let mode =
            CommandMode::Piece { context: memory.address + DEVICE_AREA_OFFSET, state: self.state };
        ZipCommand { format, window: Window::Kib32, src, dst, mode }
    }

    pub(super) fn spill_area(&mut self) -> &[u8] {
        &self.memory.room_mut()[SPILL]
    }

    /// The input that a decoder in `state` has taken and not decoded, lowest bit first.
    pub(super) fn held_bits(&mut self, state: StreamWords) -> Option<u64> {
        let window = usize::from((state.words_28_29 >> 32) as u16).next_multiple_of(16);
        let context = &self.memory.room_mut()[DEVICE_AREA_OFFSET..CONTEXT_SIZE];
        context.get(HELD_BITS_OFFSET + window..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Moves spilled output to `dst`, and returns its length.
    pub(super) fn deliver_spill(&mut self, dst: &mut [u8]) -> usize {
        let spilled = &mut self.inflate.spilled;
        let len = spilled.len().min(dst.len());
        dst[..len].copy_from_slice(&self.memory.room_mut()[SPILL][spilled.clone()][..len]);
        spilled.start += len;
        len
    }
}

/// Unused stream contexts, kept so that jobs need not allocate.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "jobs carry their context by pointer")]
pub(super) struct StreamContextCache(Vec<Box<StreamContext>>);

impl StreamContextCache {
    pub(super) fn take(&mut self, format: Format) -> Box<StreamContext> {
        let Some(mut context) = self.0.pop() else { return Box::new(StreamContext::new(format)) };
        context.reset(format);
        context
    }

    /// The bytes taken by the cached contexts plus `in_use` others.
    pub(super) fn total_bytes(&self, in_use: usize) -> usize {
        (self.0.len() + in_use) * SPILL.end
    }

    pub(super) fn release(&mut self, context: Box<StreamContext>) {
        self.0.push(context);
    }
}
