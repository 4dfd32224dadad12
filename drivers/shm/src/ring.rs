//! Messages in a ring of cells, from one writer to one reader.
//!
//! The reader polls the header of the next cell, which holds a sequence stamp and the length. So a
//! short message costs one cache line, and the reader writes only its position, now and then.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use wd_core::{Result, link::MAX_MESSAGE};

use crate::{
    shared::{CELL, CELLS, HEADER, SharedRings, Word, cell},
    violation,
};

const LEN_BITS: u32 = 16;
const LEN_MASK: u64 = (1 << LEN_BITS) - 1;
/// The reader publishes its position after this many cells.
const PUBLISH_EVERY: u64 = CELLS as u64 / 4;

const _: () = assert!(MAX_MESSAGE as u64 <= LEN_MASK);
// A writer never waits for cells that the reader has read but not published.
const _: () = assert!(PUBLISH_EVERY + cells(MAX_MESSAGE) < CELLS as u64);

const fn cells(len: usize) -> u64 {
    (HEADER + len).div_ceil(CELL) as u64
}

const fn stamp(position: u64) -> u64 {
    position.wrapping_add(1) << LEN_BITS
}

pub struct Writer {
    position: u64,
    /// The reader's position, as last read from shared memory.
    consumed: u64,
    /// The cells whose first bytes are message data, which the reader could mistake for a header on
    /// the next lap.
    starts_with_data: Box<[bool; CELLS]>,
}

impl Writer {
    pub fn new() -> Self {
        Self { position: 0, consumed: 0, starts_with_data: Box::new([false; CELLS]) }
    }

    pub fn has_room(&mut self, shared: &SharedRings, len: usize) -> Result<bool> {
        // The cell after the message must be free too, since we may clear it.
        let end = self.position + cells(len);
        if end - self.consumed >= CELLS as u64 {
            let consumed = shared.theirs().word(Word::Consumed).load(Acquire);
            if !(self.consumed..=self.position).contains(&consumed) {
                return Err(violation("the peer claims an impossible position in its ring"));
            }
            self.consumed = consumed;
        }
        Ok(end - self.consumed < CELLS as u64)
    }

    /// Publishes a message of a valid length, if there is room.
    pub fn push(&mut self, shared: &SharedRings, message: &[u8]) -> Result<bool> {
        if !self.has_room(shared, message.len())? {
            return Ok(false);
        }
        let (ring, next) = (shared.ours(), self.position + cells(message.len()));
        for position in self.position + 1..next {
            self.starts_with_data[cell(position)] = true;
        }
        if std::mem::take(&mut self.starts_with_data[cell(next)]) {
            ring.header(next).store(0, Relaxed);
        }
        ring.write(self.position, message);
        ring.header(self.position).store(stamp(self.position) | message.len() as u64, Release);
        self.position = next;
        Ok(true)
    }
}

pub struct Reader {
    position: u64,
    published: u64,
    message: Box<[u8]>,
}

impl Reader {
    pub fn new() -> Self {
        Self { position: 0, published: 0, message: vec![0; MAX_MESSAGE].into() }
    }

    /// The length of the next message, if it has come.
    pub fn peek(&self, shared: &SharedRings) -> Result<Option<usize>> {
        let header = shared.theirs().header(self.position).load(Acquire);
        let (found, len) = (header & !LEN_MASK, (header & LEN_MASK) as usize);
        if found == stamp(self.position) && (1..=MAX_MESSAGE).contains(&len) {
            Ok(Some(len))
        } else if header == 0 || found == stamp(self.position.wrapping_sub(CELLS as u64)) {
            Ok(None)
        } else {
            Err(violation("the peer wrote an impossible header in its ring"))
        }
    }

    /// A private copy of the next message.
    pub fn pop(&mut self, shared: &SharedRings) -> Result<Option<&[u8]>> {
        let Some(len) = self.peek(shared)? else { return Ok(None) };
        shared.theirs().read(self.position, &mut self.message[..len]);
        self.position += cells(len);
        Ok(Some(&self.message[..len]))
    }

    /// Hands cells back to the writer if enough have been read, and says whether it did.
    pub fn publish(&mut self, shared: &SharedRings) -> bool {
        let is_due = self.position - self.published >= PUBLISH_EVERY;
        if is_due {
            self.published = self.position;
            shared.ours().word(Word::Consumed).store(self.position, Release);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_layout_of_version_1_never_changes() {
        let ((shared, file), mut writer) = (SharedRings::create().unwrap(), Writer::new());
        assert!(writer.push(&shared, &[7; 57]).unwrap() && writer.push(&shared, b"next").unwrap());
        let words = [Word::Closed, Word::RegionUpdates, Word::Armed, Word::Consumed];
        (1..).zip(words).for_each(|(value, word)| shared.ours().word(word).store(value, Release));
        let at = |offset| {
            let mut bytes = [0; 8];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes).unwrap()
        };
        let found = [0, 8, 128, 256, 4096, 4224].map(|offset| u64::from_ne_bytes(at(offset)));
        assert_eq!(found, [1, 2, 3, 4, 0x1_0039, 0x3_0004]);
        assert_eq!((at(4104), &at(4232)), ([7; 8], b"next\0\0\0\0"));
        assert_eq!((file.metadata().unwrap().len(), MAX_MESSAGE), (2 * 135_168, 16 << 10));
    }
}
