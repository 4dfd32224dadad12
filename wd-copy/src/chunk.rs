//! What a callback is told about each chunk.

use std::{borrow::Cow, fmt};

use wd_core::{Error, ErrorKind};

/// Why a chunk's callback fails its copy or transfer. An [`Error`] stays as it is, and any other becomes
/// [`Callback`](ErrorKind::Callback). Its text reaches the sender too.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn callback_error(error: CallbackError) -> Error {
    match error.downcast::<Error>() {
        Ok(own) => *own,
        Err(other) => Error::with_message(ErrorKind::Callback, other.to_string()),
    }
}

/// One chunk that has landed, and has passed its checksum if it has one.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub(crate) info: ChunkInfo,
    pub(crate) parts: &'a [&'a [u8]],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChunkInfo {
    pub(crate) request: u64,
    pub(crate) index: u64,
    pub(crate) is_last: bool,
    pub(crate) offset: u64,
    pub(crate) total: Option<u64>,
}

impl<'a> Chunk<'a> {
    /// The request's id: over a link, the transfer's key.
    pub fn request(&self) -> u64 {
        self.info.request
    }

    /// Its number within the transfer, from 0.
    pub fn index(&self) -> u64 {
        self.info.index
    }

    /// Whether it ends the transfer. Every transfer has such a chunk, which may be empty.
    pub fn is_last(&self) -> bool {
        self.info.is_last
    }

    /// How many bytes came before it.
    pub fn offset(&self) -> u64 {
        self.info.offset
    }

    /// The length of the whole transfer, if the sender knows it.
    pub fn total(&self) -> Option<u64> {
        self.info.total
    }

    /// Its length.
    pub fn len(&self) -> usize {
        self.parts().map(<[u8]>::len).sum()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its bytes where they landed: one slice for each segment of the destination that it touches.
    pub fn parts(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.parts.iter().copied()
    }

    /// Its bytes in one piece. They are copied only if it spans several segments.
    pub fn bytes(&self) -> Cow<'a, [u8]> {
        match self.parts {
            [part] => Cow::Borrowed(part),
            parts => Cow::Owned(parts.concat()),
        }
    }
}

impl fmt::Debug for Chunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Chunk").field(&self.info).field(&self.len()).finish()
    }
}
