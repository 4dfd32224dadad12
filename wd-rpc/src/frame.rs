//! The messages on a link: a head in postcard's format, and then as much of the body as fits.
//!
//! Version 1 never changes. Later versions add variants at the end, and send them only on connections
//! with a new [`Purpose`], which an older server refuses.

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use wd_copy::Connection;
use wd_core::{Error, ErrorKind, Result};

use crate::Opcode;
pub(crate) use crate::decoding::decode;

pub(crate) const MAX_HEAD_LEN: usize = 40;
/// How much of a body one message holds.
pub(crate) const FRAGMENT: usize = Connection::MAX_MESSAGE - MAX_HEAD_LEN;

/// A serialised input or output. A small one needs no allocation.
pub(crate) type Body = SmallVec<[u8; 32]>;
/// Identifies a node to one server, so that the server can match its calls with its bulk
/// connection.
pub(crate) type Session = [u8; 16];

/// Names a call, for [`Context::cancel`](crate::Context::cancel).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId {
    pub(crate) index: u32,
    /// Never used again, so that a late reply matches nothing.
    pub(crate) serial: u64,
}

/// What a connection is for.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    Calls { session: Session, tag: u8 },
    Bulk { session: Session },
}

impl Purpose {
    pub(crate) const PREFIX: &[u8] = b"rpc";

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, Self::PREFIX.to_vec()).expect("plain data always serialises")
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(Self::PREFIX)?).ok()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// A further fragment of the current frame's body.
    More,
    /// A one-way call is answered too, without its output, so that it counts against the credits.
    Call {
        id: CallId,
        opcode: Opcode,
        is_one_way: bool,
        milliseconds: u32,
    },
    Reply {
        id: CallId,
    },
    /// The body is the cause.
    Failure {
        id: CallId,
        code: u8,
    },
    /// The server closes a connection that is idle. It has run no call that it has not answered.
    Idle,
    /// The server closes a connection that it does not want. The body is the cause.
    Refusal,
    /// The server's first message, which says how many calls may be unanswered. The client waits
    /// for it.
    Welcome {
        credits: u32,
    },
}

#[derive(Serialize, Deserialize)]
struct Head {
    kind: Kind,
    /// The length of the whole body.
    len: u32,
}

/// Writes one message to `message`. `len` is the whole body's.
#[inline]
pub(crate) fn write_message(kind: Kind, len: usize, fragment: &[u8], message: &mut Vec<u8>) {
    let mut head = [0; MAX_HEAD_LEN];
    let head = postcard::to_slice(&Head { kind, len: len as u32 }, &mut head).expect("a head fits");
    message.clear();
    message.extend_from_slice(head);
    message.extend_from_slice(fragment);
}

/// A whole frame. A body over the limit has been skipped, and only its length is left.
pub(crate) type Frame = (Kind, Result<Body, usize>);

/// Puts frames together from messages.
#[derive(Default)]
pub(crate) struct Assembler {
    /// The incomplete frame, with the number of bytes that it still lacks.
    partial: Option<(Frame, usize)>,
}

impl Assembler {
    /// Adds a message, and returns the frame if that completes one. An error means that the peer
    /// broke the protocol.
    #[inline]
    pub(crate) fn push(&mut self, message: &[u8], limit: usize) -> Result<Option<Frame>> {
        let (Head { kind, len }, fragment) =
            postcard::take_from_bytes(message).map_err(|_| violation("a malformed message"))?;
        let len = len as usize;
        let (mut frame, missing) = match (kind, self.partial.take()) {
            (Kind::More, Some(partial)) if !fragment.is_empty() => partial,
            (Kind::More, _) | (_, Some(_)) => return Err(violation("a fragment out of turn")),
            (kind, None) if len == fragment.len() && len <= limit => {
                return Ok(Some((kind, Ok(Body::from_slice(fragment)))));
            }
            (kind, None) => ((kind, if len <= limit { Ok(Body::new()) } else { Err(len) }), len),
        };
        let missing =
            missing.checked_sub(fragment.len()).ok_or_else(|| violation("too long a body"))?;
        if let Ok(body) = &mut frame.1 {
            body.extend_from_slice(fragment);
        }
        if missing == 0 {
            return Ok(Some(frame));
        }
        self.partial = Some((frame, missing));
        Ok(None)
    }
}

/// Serialises into a [`Body`]. postcard's own sinks are slower: they call memcpy for a single byte,
/// or copy a slice byte by byte.
struct Sink<'a>(&'a mut Body);

impl Flavor for Sink<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
pub(crate) fn encode(value: &impl Serialize, limit: usize) -> Result<Body> {
    let mut body = Body::new();
    postcard::serialize_with_flavor(value, Sink(&mut body)).map_err(|error| {
        Error::with_message(
            ErrorKind::InvalidSetting,
            format!("a value cannot be serialised: {error}"),
        )
    })?;
    if body.len() > limit { Err(too_long(body.len(), limit)) } else { Ok(body) }
}

#[cold]
pub(crate) fn too_long(len: usize, limit: usize) -> Error {
    let message = format!("a message has {len} bytes, and max_message is {limit}");
    Error::with_message(ErrorKind::Limit, message)
}

#[cold]
pub(crate) fn violation(what: &str) -> Error {
    Error::with_message(ErrorKind::Unreachable, format!("it broke the protocol with {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handlers::VERSIONS;

    #[test]
    fn version_1_never_changes() {
        let (id, opcode) = (CallId { index: 3, serial: 300 }, VERSIONS.opcode());
        let call = Kind::Call { id, opcode, is_one_way: true, milliseconds: 9 };
        let heads: [(Kind, &[u8]); 7] = [
            (Kind::More, &[0]),
            (call, &[1, 3, 0xac, 2, 0xff, 1, 0, 1, 9]),
            (Kind::Reply { id }, &[2, 3, 0xac, 2]),
            (Kind::Failure { id, code: 200 }, &[3, 3, 0xac, 2, 200]),
            (Kind::Idle, &[4]),
            (Kind::Refusal, &[5]),
            (Kind::Welcome { credits: 8 }, &[6, 8]),
        ];
        let mut message = Vec::new();
        for (kind, head) in heads {
            write_message(kind, 5, b"ab", &mut message);
            assert_eq!(message, [head, b"\x05ab"].concat(), "{kind:?}");
        }
        let session = *b"sixteen bytes...";
        assert_eq!(Purpose::Calls { session, tag: 9 }.to_bytes(), b"rpc\0sixteen bytes...\x09");
        assert_eq!(Purpose::Bulk { session }.to_bytes(), b"rpc\x01sixteen bytes...");
    }
}
