//! The side socket of an open link. It carries nudges, and at the end the batches that the fabric
//! may not have delivered.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    os::fd::{AsFd, BorrowedFd},
};

use wd_core::{Error, ErrorKind, Result};

use super::mailbox::MAX_BATCH_LEN;
use crate::linger;

/// Asks the peer to poll its endpoint.
const NUDGE: u8 = 0;
/// A length in two little-endian bytes follows, and then a batch.
const LAST_BATCH: u8 = 1;

pub(super) struct Side {
    socket: TcpStream,
    /// The start of a record.
    unread: Vec<u8>,
    /// The peer has closed the link or died, and all that it said here has been read.
    pub has_ended: bool,
}

impl Side {
    pub(super) fn new(socket: TcpStream) -> Result<Self> {
        socket.set_nonblocking(true).and_then(|()| socket.set_nodelay(true)).map_err(|error| {
            Error::from_io(ErrorKind::Unavailable, "cannot set up the side socket", error)
        })?;
        Ok(Self { socket, unread: Vec::new(), has_ended: false })
    }

    pub(super) fn nudge(&mut self) {
        // A full socket holds nudges enough, and a broken one shows in `read`.
        let _ = self.socket.write(&[NUDGE]);
    }

    /// Reads once, and returns whether anything came.
    pub(super) fn read(&mut self, mut last_batch: impl FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        const MALFORMED: Error =
            Error::new(ErrorKind::Corrupt, "the peer sent nonsense on the side socket");
        let mut room = [0; 4096];
        match self.socket.read(&mut room) {
            Ok(len @ 1..) => self.unread.extend(&room[..len]),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                return Ok(false);
            }
            _ => self.has_ended = true,
        }
        let mut rest = &self.unread[..];
        loop {
            rest = match rest {
                [NUDGE, rest @ ..] => rest,
                [LAST_BATCH, low, high, rest @ ..] => {
                    let len = Some(u16::from_le_bytes([*low, *high]).into());
                    let len = len.filter(|&len| len <= MAX_BATCH_LEN).ok_or(MALFORMED)?;
                    let Some((batch, rest)) = rest.split_at_checked(len) else { break };
                    last_batch(batch).map(|()| rest)?
                }
                [] | [LAST_BATCH, ..] => break,
                _ => return Err(MALFORMED),
            };
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Ok(true)
    }

    pub(super) fn close(self, batches: impl Iterator<Item = Vec<u8>>) {
        if self.has_ended {
            return;
        }
        let mut records = Vec::new();
        for batch in batches {
            records.push(LAST_BATCH);
            records.extend((batch.len() as u16).to_le_bytes());
            records.extend(batch);
        }
        linger::close(self.socket, records);
    }
}

impl AsFd for Side {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
