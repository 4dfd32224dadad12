//! The messages of a transfer, in postcard's format. A change needs a new version in the handshake.

use serde::{Deserialize, Serialize};
use wd_core::{Error, ErrorKind, Result, comp::Format};
use wd_sched::Priority;

use crate::net::Seal;

pub(crate) const MIN_CHUNK_SIZE: usize = 4 << 10;
pub(crate) const MAX_CHUNK_SIZE: usize = 64 << 20;
pub(crate) const MAX_PIECES: usize = 512;
/// The most ranges in one pull, and in one of its messages.
pub(crate) const MAX_RANGES: usize = 1 << 16;
pub(crate) const RANGES_PER_MESSAGE: usize = 512;
const MAX_CAUSE_LEN: usize = 500;
/// A format's code on the wire is its index here.
const FORMATS: [Format; 6] =
    [Format::Deflate, Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4, Format::Lz4Block];

/// A transfer is identified by its sender's `id`, which increases and is never reused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Offer(Offer),
    /// Chunk 0 may follow the offer at once. The others need credit.
    Chunk(Announcement),
    /// From the receiver: it has the first `fetched` chunks, and has room for the first `allowed`.
    Credit {
        id: u64,
        fetched: u64,
        allowed: u64,
    },
    /// From the sender, which still waits for `End`.
    Abort {
        id: u64,
        failure: Failure,
    },
    /// From the receiver, once for each offer: it has stopped reading the sender's memory.
    End {
        id: u64,
        failure: Option<Failure>,
    },
    /// Asks for parts of an exposed source. The answer is an offer or a refusal.
    Pull {
        pull: u64,
        key: u64,
        priority: Option<Class>,
        ranges: Vec<Extent>,
    },
    Refusal {
        pull: u64,
        failure: Failure,
    },
    Ping,
    Pong,
    Bye,
    /// The first ranges of the next pull, which has too many for one message.
    Ranges(Vec<Extent>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    /// `None` for the end of the source.
    pub(crate) end: Option<u64>,
}

/// A [`Priority`] on the wire.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Class {
    Normal,
    High,
    Background,
}

impl From<Priority> for Class {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Background => Self::Background,
            _ => Self::Normal,
        }
    }
}

impl From<Class> for Priority {
    fn from(class: Class) -> Self {
        match class {
            Class::Normal => Self::Normal,
            Class::High => Self::High,
            Class::Background => Self::Background,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) id: u64,
    pub(crate) address: Address,
    pub(crate) total: Option<u64>,
    pub(crate) chunk_size: u32,
    pub(crate) format: Option<u8>,
    pub(crate) priority: Class,
}

/// Which receive an offer is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Address {
    Key(u64),
    Pull(u64),
}

/// A chunk that is ready to be fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) id: u64,
    pub(crate) index: u64,
    pub(crate) is_last: bool,
    /// Its length and CRC-32C are those of the plain bytes. It is compressed if its pieces are shorter.
    pub(crate) len: u32,
    pub(crate) checksum: Option<u32>,
    pub(crate) pieces: Vec<Piece>,
    /// On an encrypted connection, every chunk with pieces has one.
    pub(crate) seal: Option<Seal>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) key: u64,
    pub(crate) address: u64,
    pub(crate) len: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    kind: u8,
    cause: String,
}

impl Message {
    /// Decodes a message, and makes the checks that do not depend on earlier messages.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let message = match postcard::take_from_bytes(bytes) {
            Ok((message, [])) => message,
            _ => return Err(violation("a malformed message")),
        };
        match &message {
            Self::Offer(offer) if !offer.is_valid() => Err(violation("an impossible offer")),
            Self::Chunk(chunk) if !chunk.is_valid() => Err(violation("an impossible chunk")),
            _ => Ok(message),
        }
    }
}

impl Offer {
    fn is_valid(&self) -> bool {
        (MIN_CHUNK_SIZE..=MAX_CHUNK_SIZE).contains(&(self.chunk_size as usize))
            && self.format.is_none_or(|code| usize::from(code) < FORMATS.len())
    }

    pub(crate) fn format(&self) -> Option<Format> {
        self.format.map(|code| FORMATS[usize::from(code)])
    }
}

pub(crate) fn format_code(format: Format) -> Option<u8> {
    FORMATS.iter().position(|&other| other == format).map(|code| code as u8)
}

impl Announcement {
    /// The length of what is fetched.
    pub(crate) fn wire_len(&self) -> u64 {
        self.pieces.iter().map(|piece| u64::from(piece.len)).sum()
    }

    fn is_valid(&self) -> bool {
        let fits =
            |piece: &Piece| piece.len > 0 && piece.address.checked_add(piece.len.into()).is_some();
        self.pieces.len() <= MAX_PIECES
            && self.pieces.iter().all(fits)
            && self.wire_len() <= self.len.into()
    }
}

impl Failure {
    pub(crate) fn of(error: &Error) -> Self {
        Self {
            kind: error.kind().code(),
            cause: error.cause().chars().take(MAX_CAUSE_LEN).collect(),
        }
    }

    pub(crate) fn into_error(self, who: &str) -> Error {
        Error::from_peer(self.kind, who, &self.cause)
    }
}

pub(crate) fn violation(what: &str) -> Error {
    Error::with_message(ErrorKind::Unavailable, format!("it broke the protocol with {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_keep_their_bytes() {
        let failure = || Failure::of(&Error::new(ErrorKind::Limit, "x"));
        let (address, format) = (Address::Key(7), format_code(Format::Zstd));
        let offer = Offer {
            id: 300,
            address,
            total: Some(5),
            chunk_size: 4096,
            format,
            priority: Class::High,
        };
        let (priority, ranges) = (Some(Class::Background), vec![Extent { start: 3, end: Some(4) }]);
        let pulled = Offer { address: Address::Pull(7), total: None, format: None, ..offer };
        let pieces = vec![Piece { key: 3, address: 4, len: 5 }];
        let chunk = Announcement {
            id: 6,
            index: 2,
            is_last: true,
            len: 9,
            checksum: Some(8),
            pieces,
            seal: None,
        };
        let messages: [(Message, &[u8]); 13] = [
            (Message::Offer(offer), &[0, 0xac, 2, 0, 7, 1, 5, 0x80, 0x20, 1, 3, 1]),
            (Message::Offer(pulled), &[0, 0xac, 2, 1, 7, 0, 0x80, 0x20, 0, 1]),
            (Message::Chunk(chunk), &[1, 6, 2, 1, 9, 1, 8, 1, 3, 4, 5, 0]),
            (Message::Credit { id: 6, fetched: 3, allowed: 4 }, &[2, 6, 3, 4]),
            (Message::Abort { id: 6, failure: failure() }, &[3, 6, 7, 1, b'x']),
            (Message::End { id: 6, failure: None }, &[4, 6, 0]),
            (Message::End { id: 6, failure: Some(failure()) }, &[4, 6, 1, 7, 1, b'x']),
            (Message::Ranges(ranges.clone()), &[10, 1, 3, 1, 4]),
            (Message::Pull { pull: 6, key: 2, priority, ranges }, &[5, 6, 2, 1, 2, 1, 3, 1, 4]),
            (Message::Refusal { pull: 2, failure: failure() }, &[6, 2, 7, 1, b'x']),
            (Message::Ping, &[7]),
            (Message::Pong, &[8]),
            (Message::Bye, &[9]),
        ];
        for (message, bytes) in messages {
            assert_eq!(postcard::to_stdvec(&message).unwrap(), bytes, "{message:?}");
            assert_eq!(format!("{:?}", Message::parse(bytes).unwrap()), format!("{message:?}"));
        }
        assert!(Message::parse(&[11]).is_err());
    }

    #[test]
    fn formats_and_kinds_of_error_keep_their_codes() {
        use ErrorKind::*;
        use Format::*;
        let codes = [Deflate, Zlib, Gzip, Zstd, Lz4, Lz4Block].map(format_code);
        assert_eq!(codes, [0, 1, 2, 3, 4, 5].map(Some));
        #[rustfmt::skip]
        let kinds = [
            Corrupt, Truncated, Checksum, TrailingData, DictionaryNeeded, WrongDictionary,
            OutputFull, Limit, InvalidSetting, Unsupported, Unavailable, StreamLost, Cancelled,
            TimedOut, Io, Callback, Unreachable, UnknownOpcode, NoReply, Panicked, GroupVersion,
        ];
        let decoded = |kind| Failure { kind, cause: String::new() }.into_error("peer").kind();
        for (code, kind) in (0..).zip(kinds) {
            assert_eq!((kind.code(), decoded(code)), (code, kind));
        }
        assert_eq!(decoded(u8::MAX), Unavailable);
    }
}
