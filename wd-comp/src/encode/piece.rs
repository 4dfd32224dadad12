//! The input that a stream gathers before it compresses it, with history in front where that pays.

use std::mem;

use wd_core::comp::CHUNK_HISTORY;

use super::overlap::history_pays;
use crate::{Buffer, Result, block::zeroed};

pub(super) struct Piece {
    /// The history if the piece is primed, and then the input.
    buffer: Buffer,
    /// The input at which the piece is full.
    full_len: usize,
    /// The end of the input before this piece. `None` if the stream's pieces never get history.
    history: Option<Vec<u8>>,
    is_primed: bool,
}

impl Piece {
    pub(super) fn new(full_len: usize, keeps_history: bool) -> Result<Self> {
        let mut history = keeps_history.then(|| zeroed(CHUNK_HISTORY)).transpose()?;
        history.iter_mut().for_each(Vec::clear);
        let capacity = full_len + if keeps_history { CHUNK_HISTORY } else { 0 };
        let buffer = Buffer::try_with_capacity(capacity)?;
        Ok(Self { buffer, full_len, history, is_primed: false })
    }

    /// For a failed stream: it frees the memory, and still has room.
    pub(super) fn placeholder() -> Self {
        Self { buffer: Buffer::with_capacity(1), full_len: 1, history: None, is_primed: false }
    }

    pub(super) fn input(&self) -> &[u8] {
        &self.buffer[self.start()..]
    }

    pub(super) fn full_len(&self) -> usize {
        self.full_len
    }

    pub(super) fn is_full(&self) -> bool {
        self.input().len() == self.full_len
    }

    /// The capacity of the buffers that it takes and gives.
    pub(super) fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    pub(super) fn keeps_history(&self) -> bool {
        self.history.is_some()
    }

    /// Where the next input goes. The room first ends behind the bytes that decide on history, so
    /// that only they have to move to make way for it.
    pub(super) fn room(&mut self) -> &mut [u8] {
        let len = self.buffer.len();
        let is_undecided = self.unused_history().is_some() && len < CHUNK_HISTORY;
        let end = if is_undecided { CHUNK_HISTORY } else { self.start() + self.full_len };
        &mut self.buffer.room_mut()[len..end]
    }

    /// Takes the first `len` bytes of the room as input.
    pub(super) fn commit(&mut self, len: usize) {
        self.buffer.set_len(self.buffer.len() + len);
        if let (Some(history), Ok(head)) = (self.unused_history(), self.buffer[..].try_into())
            && history_pays(history, head)
        {
            self.prime();
        }
    }

    /// Drops up to 32 KiB from the start of a stream's first piece, which have been compressed by
    /// other means. They become the history of the rest.
    pub(super) fn skip_head(&mut self) {
        if self.buffer.len() > CHUNK_HISTORY {
            self.is_primed = true;
        } else {
            self.remember();
            self.clear();
        }
    }

    /// Takes the buffer, and says whether it starts with history. [`renew`](Self::renew) must follow.
    pub(super) fn take(&mut self) -> (Buffer, bool) {
        // What a fresh start costs weighs more on a short chunk.
        if !self.is_full() {
            self.prime();
        }
        self.remember();
        (mem::take(&mut self.buffer), mem::take(&mut self.is_primed))
    }

    /// Starts the next piece in an empty buffer.
    pub(super) fn renew(&mut self, buffer: Buffer) {
        self.buffer = buffer;
    }

    pub(super) fn clear(&mut self) {
        self.buffer.set_len(0);
    }

    /// Keeps later pieces from referring to earlier ones.
    pub(super) fn forget_history(&mut self) {
        self.history.iter_mut().for_each(Vec::clear);
    }

    fn start(&self) -> usize {
        if self.is_primed { CHUNK_HISTORY } else { 0 }
    }

    /// A shorter history cannot be used: a match could reach into whatever filled it up.
    fn unused_history(&self) -> Option<&[u8; CHUNK_HISTORY]> {
        self.history.as_deref().filter(|_| !self.is_primed)?.try_into().ok()
    }

    fn prime(&mut self) {
        if let (true, Some(history)) = (self.unused_history().is_some(), &self.history) {
            let len = self.buffer.len();
            self.buffer.set_len(CHUNK_HISTORY + len);
            self.buffer.copy_within(..len, CHUNK_HISTORY);
            self.buffer[..CHUNK_HISTORY].copy_from_slice(history);
            self.is_primed = true;
        }
    }

    fn remember(&mut self) {
        if let Some(history) = &mut self.history {
            // A primed buffer alone fills the history, so nothing is added twice.
            let recent = &self.buffer[self.buffer.len().saturating_sub(CHUNK_HISTORY)..];
            history.drain(..(history.len() + recent.len()).saturating_sub(CHUNK_HISTORY));
            history.extend_from_slice(recent);
        }
    }
}
