//! Buffers a [`Source`] for reads of any size, for lines, and for bytes that are pushed back.

use std::{ffi::c_uint, fs::File, io};

use super::{Cursor, Result, source::Source};

const OUTPUT: usize = 64 << 10;

pub(super) struct Reader {
    pub(super) source: Source,
    buffer: Vec<u8>,
    /// The cursor's bytes end here.
    end: usize,
    /// Whether a read has asked for more than there was.
    pub(super) is_past_end: bool,
}

impl Reader {
    pub(super) fn new(file: File) -> Self {
        Self { source: Source::new(file), buffer: Vec::new(), end: 0, is_past_end: false }
    }

    /// Fills `dst`, unless the data ends first.
    pub(super) fn read(&mut self, cursor: &mut Cursor, dst: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < dst.len() {
            let room = &mut dst[filled..];
            let len = if cursor.have == 0 && room.len() >= OUTPUT {
                self.source.read(room).inspect(|&len| cursor.position += len as i64)?
            } else {
                self.fill(cursor)?;
                let bytes = self.consume(cursor, room.len());
                room[..bytes.len()].copy_from_slice(bytes);
                bytes.len()
            };
            if len == 0 {
                self.is_past_end = true;
                break;
            }
            filled += len;
        }
        Ok(filled)
    }

    /// Like [`read`](Self::read), but stops after a newline.
    pub(super) fn read_line(&mut self, cursor: &mut Cursor, dst: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < dst.len() && !dst[..filled].ends_with(b"\n") {
            self.fill(cursor)?;
            let waiting = &self.buffer[self.start(cursor)..self.end];
            let waiting = &waiting[..waiting.len().min(dst.len() - filled)];
            let len = memchr::memchr(b'\n', waiting).map_or(waiting.len(), |at| at + 1);
            if len == 0 {
                self.is_past_end = true;
                break;
            }
            dst[filled..][..len].copy_from_slice(self.consume(cursor, len));
            filled += len;
        }
        Ok(filled)
    }

    pub(super) fn skip(&mut self, cursor: &mut Cursor, mut len: u64) -> Result {
        while len > 0 {
            self.fill(cursor)?;
            match self.consume(cursor, len as usize).len() {
                0 => break,
                skipped => len -= skipped as u64,
            }
        }
        Ok(())
    }

    pub(super) fn push_back(&mut self, cursor: &mut Cursor, byte: u8) {
        if self.start(cursor) == 0 {
            // Doubling keeps a long run of these linear.
            let room = self.end.max(1);
            self.buffer.splice(..0, vec![0; room]);
            self.end += room;
        }
        (cursor.have, cursor.position, self.is_past_end) =
            (cursor.have + 1, cursor.position - 1, false);
        let start = self.start(cursor);
        self.buffer[start] = byte;
        self.point(cursor);
    }

    /// Goes to `position` if that takes no decoding, and otherwise to the start.
    pub(super) fn move_towards(&mut self, cursor: &mut Cursor, position: i64) -> io::Result<()> {
        cursor.position = self.source.move_towards(position as u64)? as i64;
        (cursor.have, self.is_past_end) = (0, false);
        Ok(())
    }

    /// Takes up to `most` of the bytes that wait.
    pub(super) fn consume(&mut self, cursor: &mut Cursor, most: usize) -> &[u8] {
        let (start, len) = (self.start(cursor), most.min(cursor.have as usize));
        cursor.have -= len as c_uint;
        cursor.position += len as i64;
        self.point(cursor);
        &self.buffer[start..][..len]
    }

    fn fill(&mut self, cursor: &mut Cursor) -> Result {
        if cursor.have == 0 {
            self.buffer.resize(OUTPUT, 0);
            self.end = 0;
            self.end = self.source.read(&mut self.buffer)?;
            cursor.have = self.end as c_uint;
            self.point(cursor);
        }
        Ok(())
    }

    fn start(&self, cursor: &Cursor) -> usize {
        self.end - cursor.have as usize
    }

    fn point(&self, cursor: &mut Cursor) {
        cursor.next = self.buffer.as_ptr().wrapping_add(self.start(cursor));
    }
}
