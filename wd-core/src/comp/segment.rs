//! The input of a [`Task::Segment`](super::Task::Segment): a [`Prefix`], the history, and then the bytes
//! to compress.

use super::CHUNK_HISTORY;

/// What a segment says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Prefix {
    /// At most [`CHUNK_HISTORY`].
    pub history_len: usize,
    /// Whether it ends the stream. Any other segment ends as a chunk does.
    pub is_final: bool,
}

impl Prefix {
    /// Its length in the input.
    pub const LEN: usize = 3;

    /// As it stands in the input.
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let [low, high] = (self.history_len as u16).to_le_bytes();
        [low, high, self.is_final.into()]
    }

    /// Splits `input` into its prefix, its history and the bytes to compress.
    pub fn split(input: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (&[low, high, is_final], rest) = input.split_first_chunk()?;
        let history_len = usize::from(u16::from_le_bytes([low, high]));
        let (history, plain) = rest.split_at_checked(history_len)?;
        let prefix = Self { history_len, is_final: is_final != 0 };
        (history_len <= CHUNK_HISTORY).then_some((prefix, history, plain))
    }
}
