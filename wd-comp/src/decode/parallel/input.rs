//! Buffers the input, and notices when the next read may have to wait.

use std::{
    io::{self, Read},
    ops::Range,
    time::{Duration, Instant},
};

use super::KIB;
use crate::{
    Error, ErrorKind,
    io::{READ_MARGIN, read_error},
};

pub(super) const READ_SIZE: usize = 128 * KIB;
/// Input that takes longer than this for one piece is too slow to keep threads busy.
const PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Input<R> {
    pub(super) reader: R,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The most that one read has given. A pipe gives less only when it has been emptied.
    longest_read: usize,
    /// Whether the next read is likely to wait, so that all output should be delivered first.
    pub(super) has_paused: bool,
    pub(super) is_exhausted: bool,
    /// The error that ended the input. It is reported only after the input before it has been decoded.
    pub(super) failure: Option<Error>,
}

impl<R> Input<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            unread: 0..0,
            longest_read: 0,
            has_paused: false,
            is_exhausted: false,
            failure: None,
        }
    }

    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Returns the bytes that it has passed over.
    pub(super) fn consume(&mut self, len: usize) -> &[u8] {
        self.unread.start += len;
        &self.buffer[self.unread.start - len..self.unread.start]
    }

    /// Whether reads give all that is asked for, as those of a file do.
    pub(super) fn is_fluent(&self) -> bool {
        self.longest_read == READ_SIZE && !self.has_paused
    }
}

impl<R: Read> Input<R> {
    /// Reads once. The caller has been waiting for input `since`.
    pub(super) fn read_more(&mut self, since: Instant) {
        let needed = READ_MARGIN + self.unread.len() + READ_SIZE;
        if self.buffer.try_reserve_exact(needed.saturating_sub(self.buffer.len())).is_err() {
            return self.fail(Error::new(ErrorKind::Limit, "out of memory"));
        }
        self.buffer.resize(needed.max(self.buffer.len()), 0);
        if self.unread.start != READ_MARGIN {
            self.buffer.copy_within(self.unread.clone(), READ_MARGIN);
            self.unread = READ_MARGIN..READ_MARGIN + self.unread.len();
        }
        let end = self.unread.end + READ_SIZE;
        match self.reader.read(&mut self.buffer[self.unread.end..end]) {
            Ok(len) => {
                self.unread.end += len;
                self.is_exhausted = len == 0;
                self.has_paused = len < self.longest_read || since.elapsed() > PATIENCE;
                self.longest_read = self.longest_read.max(len);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.has_paused = true,
            Err(error) => self.fail(read_error(error)),
        }
    }

    fn fail(&mut self, error: Error) {
        (self.failure, self.is_exhausted) = (Some(error), true);
    }
}
