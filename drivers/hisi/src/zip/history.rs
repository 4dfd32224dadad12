//! The latest input of a compression stream. It is replayed to fill the window of a new stream on
//! the device.

use wd_core::Buffer;

use super::descriptor::{Span, Window};

const MAX_HISTORY_LEN: usize = 32 << 10;
/// Room for the output of a replay, which is thrown away.
const REPLAY_OUTPUT_LEN: usize = MAX_HISTORY_LEN / 8 * 9;

pub(super) struct History {
    input: Vec<u8>,
    output: Buffer,
    /// The length of the replay that the device is working on.
    replaying: Option<usize>,
}

impl History {
    pub(super) fn new() -> Self {
        let (input, output) =
            (Vec::with_capacity(MAX_HISTORY_LEN), Buffer::with_capacity(REPLAY_OUTPUT_LEN));
        Self { input, output, replaying: None }
    }

    pub(super) fn extend(&mut self, input: &[u8]) {
        let input = &input[input.len().saturating_sub(MAX_HISTORY_LEN)..];
        self.input.drain(..(self.input.len() + input.len()).saturating_sub(MAX_HISTORY_LEN));
        self.input.extend_from_slice(input);
    }

    /// The source and destination of a piece that holds the last whole words of `window`.
    pub(super) fn start_replay(&mut self, window: Window) -> Option<(Span, Span)> {
        let len = self.input.len().min(window.len()) & !3;
        self.replaying = (len > 0).then_some(len);
        let src = Span::of(&self.input[self.input.len() - self.replaying?..]);
        Some((src, Span::of(&raw mut *self.output.room_mut())))
    }

    /// The length of the replay that has just been answered, if the last piece was one.
    pub(super) fn end_replay(&mut self) -> Option<usize> {
        self.replaying.take()
    }
}
