//! The memory and state of one stream on the device.

use std::{hint::black_box, ops::Range};

use wd_core::{
    Buffer,
    comp::{Format, HeaderParser},
};

use super::{
    descriptor::{Order, Shape, Span, State, Window},
    history::History,
};

/// A descriptor needs more room than this.
pub(super) const TOO_LITTLE_ROOM: usize = 200;

const CONTEXT_SIZE: usize = 64 << 10;
/// The device's part of the context begins here.
const DEVICE_PART: usize = 64;
/// The held bits lie this far into the device's part, plus the length of its window.
const HELD_BITS: usize = 0xc00;
/// Output goes here when the caller has too little room.
const SPILL: Range<usize> = CONTEXT_SIZE..CONTEXT_SIZE + 256;

pub(super) struct Flow {
    memory: Buffer,
    /// `None` until the first piece is back.
    pub(super) state: Option<State>,
    pub(super) inflation: Inflation,
    /// Only the steps of a compression stream have one.
    pub(super) history: Option<History>,
}

/// What only decoding needs.
pub(super) struct Inflation {
    pub(super) header: HeaderParser,
    /// Whether the outstanding piece writes to the spill area.
    pub(super) is_spilling: bool,
    /// What is left to deliver of the spill area.
    pub(super) spilled: Range<usize>,
    /// Whether the device has output to give without more input.
    pub(super) has_more: bool,
    pub(super) has_ended: bool,
}

impl Inflation {
    fn new(format: Format) -> Self {
        let header = HeaderParser::new(format);
        Self { header, is_spilling: false, spilled: 0..0, has_more: false, has_ended: false }
    }
}

impl Flow {
    pub(super) fn new(format: Format) -> Self {
        let mut memory = Buffer::with_capacity(SPILL.end);
        // Written now, because a page fault on the device is slow.
        black_box(memory.room_mut()).fill(0);
        Self { memory, state: None, inflation: Inflation::new(format), history: None }
    }

    pub(super) fn history(&mut self) -> &mut History {
        self.history.get_or_insert_with(History::new)
    }

    /// Makes it ready for a new stream on the device.
    pub(super) fn reset(&mut self, format: Format) {
        self.memory.room_mut().fill(0);
        (self.state, self.inflation) = (None, Inflation::new(format));
    }

    /// The next piece. With no `dst` it writes to the spill area.
    pub(super) fn piece(&mut self, format: Format, mut src: Span, dst: Option<Span>) -> Order {
        let memory = Span::of(&raw mut *self.memory.room_mut());
        if src.len == 0 {
            // Even empty input needs a valid address.
            src.address = memory.address;
        }
        let dst = dst.unwrap_or(memory.part(SPILL.start, SPILL.len()));
        let shape = Shape::Piece { context: memory.address + DEVICE_PART, state: self.state };
        Order { format, window: Window::Kib32, src, dst, shape }
    }

    pub(super) fn spill_area(&mut self) -> &[u8] {
        &self.memory.room_mut()[SPILL]
    }

    /// The input that a decoder in `state` has taken and not decoded, lowest bit first.
    pub(super) fn held_bits(&mut self, state: State) -> Option<u64> {
        let window = usize::from((state.words_28_29 >> 32) as u16).next_multiple_of(16);
        let context = &self.memory.room_mut()[DEVICE_PART..CONTEXT_SIZE];
        context.get(HELD_BITS + window..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Moves spilled output to `dst`, and returns its length.
    pub(super) fn deliver_spill(&mut self, dst: &mut [u8]) -> usize {
        let spilled = &mut self.inflation.spilled;
        let len = spilled.len().min(dst.len());
        dst[..len].copy_from_slice(&self.memory.room_mut()[SPILL][spilled.clone()][..len]);
        spilled.start += len;
        len
    }
}

/// Flows that are not in use, kept so that jobs need not allocate.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "jobs carry their flow by pointer")]
pub(super) struct Spares(Vec<Box<Flow>>);

impl Spares {
    pub(super) fn take(&mut self, format: Format) -> Box<Flow> {
        let Some(mut flow) = self.0.pop() else { return Box::new(Flow::new(format)) };
        flow.reset(format);
        flow
    }

    /// The memory of these and of `in_use` more.
    pub(super) fn bytes_with(&self, in_use: usize) -> usize {
        (self.0.len() + in_use) * SPILL.end
    }

    pub(super) fn give_back(&mut self, flow: Box<Flow>) {
        self.0.push(flow);
    }
}
