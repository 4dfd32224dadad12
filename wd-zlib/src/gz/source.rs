//! The decoded bytes of a file: its gzip members, or the file itself if it does not start with one.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    mem,
    ops::Range,
};

use wd_comp::{Format, MemberDecoder};

use super::Result;
use crate::runtime::with_codec;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const INPUT: usize = 32 << 10;

pub(super) struct Source {
    pub(super) file: File,
    /// Where the data starts in the file.
    start: u64,
    input: Vec<u8>,
    unread: Range<usize>,
    state: State,
    has_members: bool,
    /// The file is not read again until the caller clears this.
    pub(super) is_at_end: bool,
    is_truncated: bool,
}

enum State {
    /// At the start, or after a member.
    Looking,
    Copying,
    Decoding(Box<MemberDecoder>),
}

impl Source {
    pub(super) fn new(mut file: File) -> Self {
        Self {
            start: file.stream_position().unwrap_or(0),
            file,
            input: Vec::new(),
            unread: 0..0,
            state: State::Looking,
            has_members: false,
            is_at_end: false,
            is_truncated: false,
        }
    }

    pub(super) fn is_copying(&self) -> bool {
        matches!(self.state, State::Copying)
    }

    /// Whether the file is no gzip, for which it may have to be read.
    pub(super) fn is_plain(&mut self) -> Result<bool> {
        if let (State::Looking, false) = (&self.state, self.has_members) {
            self.look()?;
        }
        Ok(!self.has_members)
    }

    /// Whether a read has met the file's end within a member since the last call.
    pub(super) fn take_truncation(&mut self) -> bool {
        mem::take(&mut self.is_truncated)
    }

    /// How much of the file has been used.
    pub(super) fn offset(&mut self) -> io::Result<u64> {
        Ok(self.file.stream_position()?.saturating_sub(self.unread.len() as u64))
    }

    /// Goes to `position` in a plain file, and to the start in any other. Returns where it is.
    pub(super) fn move_towards(&mut self, position: u64) -> io::Result<u64> {
        let position = if self.is_copying() { position } else { 0 };
        self.file.seek(SeekFrom::Start(self.start.saturating_add(position)))?;
        (self.unread, self.is_at_end) = (0..0, false);
        if position == 0 {
            (self.state, self.has_members) = (State::Looking, false);
        }
        Ok(position)
    }

    /// Returns 0 at the end. `dst` must not be empty.
    pub(super) fn read(&mut self, dst: &mut [u8]) -> Result<usize> {
        let mut produced = 0;
        loop {
            match &mut self.state {
                State::Looking => {
                    if !self.look()? {
                        return Ok(0);
                    }
                }
                State::Copying => {
                    if self.unread.is_empty() {
                        self.refill()?;
                    }
                    let len = (&self.input[self.unread.clone()]).read(dst)?;
                    self.unread.start += len;
                    return Ok(len);
                }
                State::Decoding(decoder) => {
                    let (input, room) = (&self.input[self.unread.clone()], &mut dst[produced..]);
                    let step = with_codec(Format::Gzip, 6, |_| decoder.decode(input, room))?;
                    self.unread.start += step.consumed;
                    produced += step.produced;
                    // After a short read, a pipe may have nothing more for a long time.
                    let is_enough = produced == dst.len() || step.ended || self.unread.end < INPUT;
                    if step.ended {
                        self.state = State::Looking;
                    }
                    if produced > 0 && is_enough {
                        return Ok(produced);
                    }
                    if !step.ended && !self.refill()? {
                        self.is_truncated = true;
                        return Ok(produced);
                    }
                }
            }
        }
    }

    /// Finds out what comes next, and returns whether anything does. As in gzip, garbage after a member ends
    /// the data.
    fn look(&mut self) -> Result<bool> {
        while self.unread.len() < GZIP_MAGIC.len() && self.refill()? {}
        if self.input[self.unread.clone()].starts_with(&GZIP_MAGIC) {
            let decoder = with_codec(Format::Gzip, 6, |codec| codec.member_decoder())?;
            (self.state, self.has_members) = (State::Decoding(Box::new(decoder)), true);
        } else if self.has_members || self.unread.is_empty() {
            (self.unread, self.is_at_end) = (0..0, true);
        } else {
            self.state = State::Copying;
        }
        Ok(!matches!(self.state, State::Looking))
    }

    /// Returns whether it got anything.
    fn refill(&mut self) -> io::Result<bool> {
        if !self.is_at_end {
            self.input.resize(INPUT, 0);
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            let len = self.file.read(&mut self.input[self.unread.end..])?;
            self.unread.end += len;
            self.is_at_end = len == 0;
        }
        Ok(!self.is_at_end)
    }
}
