//! The memory that both ends of a link write: for each end, a few words and its outgoing ring.
//!
//! The peer can change any byte at any time, so it is reached only by atomics and raw copies.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    ptr,
    sync::atomic::{AtomicU64, Ordering},
};

use memmap2::{MmapOptions, MmapRaw};
use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};
use wd_core::Result;

use crate::{sealed, system, violation};

/// A cache line. Each message starts on one.
pub const CELL: usize = 64;
pub const CELLS: usize = 2048;
/// The length of the header, which precedes a message in its first cell.
pub const HEADER: usize = size_of::<u64>();

const RING: usize = CELL * CELLS;
const WORDS: usize = 4096;
const HALF: usize = WORDS + RING;

/// The control words that an end publishes, by offset. Those that change often have their own cache
/// lines.
#[derive(Clone, Copy)]
pub enum Word {
    /// Not zero once it has quiesced.
    Closed = 0,
    /// How many offers and withdrawals it has made.
    RegionUpdates = 8,
    /// The events for which it wants a wake-up. The end that wakes it clears this.
    Armed = 128,
    /// How many cells of its incoming ring it has read. This may lag behind.
    Consumed = 256,
}

pub struct SharedRings {
    mapping: MmapRaw,
    /// Where our half starts. The caller has the first.
    ours: usize,
}

impl SharedRings {
    /// The caller's view, and the file to pass to the listener.
    pub fn create() -> Result<(Self, File)> {
        let create = || -> io::Result<_> {
            let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
            let file = File::from(memfd_create(c"wd-rings", flags)?);
            file.set_len(2 * HALF as u64)?;
            let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
            fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
            let mapping = MmapOptions::new().len(2 * HALF).map_raw(&file)?;
            Ok((Self { mapping, ours: 0 }, file))
        };
        create().map_err(|error| system("cannot make a link's rings", error))
    }

    /// The listener's view.
    pub fn open(file: &OwnedFd) -> Result<Self> {
        if sealed::len(file)? != 2 * HALF as u64 {
            return Err(violation("the peer passed rings of the wrong size"));
        }
        let mapping = MmapOptions::new().len(2 * HALF).map_raw(file);
        let mapping = mapping.map_err(|error| system("cannot map the peer's rings", error))?;
        Ok(Self { mapping, ours: HALF })
    }

    pub fn ours(&self) -> Half<'_> {
        Half { mapping: &self.mapping, start: self.ours }
    }

    pub fn theirs(&self) -> Half<'_> {
        Half { mapping: &self.mapping, start: HALF - self.ours }
    }
}

/// One end's words and outgoing ring. Positions count cells, and wrap around.
#[derive(Clone, Copy)]
pub struct Half<'a> {
    mapping: &'a MmapRaw,
    start: usize,
}

impl<'a> Half<'a> {
    pub fn word(self, word: Word) -> &'a AtomicU64 {
        // SAFETY: the offset is aligned and inside the mapping. Atomics allow others' writes.
        unsafe { AtomicU64::from_ptr(self.at(word as usize).cast()) }
    }

    pub fn is_closed(self) -> bool {
        self.word(Word::Closed).load(Ordering::Acquire) != 0
    }

    pub fn header(self, position: u64) -> &'a AtomicU64 {
        // SAFETY: as in `word`.
        unsafe { AtomicU64::from_ptr(self.at(WORDS + cell(position) * CELL).cast()) }
    }

    /// Stores `message` after the header at `position`.
    pub fn write(self, position: u64, message: &[u8]) {
        let (start, len) = self.body(position, message.len());
        let (first, wrapped) = message.split_at(len);
        // SAFETY: `body` keeps both parts inside the ring, into which no slice points.
        unsafe {
            ptr::copy_nonoverlapping(first.as_ptr(), start, first.len());
            if !wrapped.is_empty() {
                ptr::copy_nonoverlapping(wrapped.as_ptr(), self.at(WORDS), wrapped.len());
            }
        }
    }

    /// Fills `message` from after the header at `position`.
    pub fn read(self, position: u64, message: &mut [u8]) {
        let (start, len) = self.body(position, message.len());
        let (first, wrapped) = message.split_at_mut(len);
        // SAFETY: as in `write`. A peer that writes meanwhile only garbles its own message.
        unsafe {
            ptr::copy_nonoverlapping(start, first.as_mut_ptr(), first.len());
            if !wrapped.is_empty() {
                ptr::copy_nonoverlapping(self.at(WORDS), wrapped.as_mut_ptr(), wrapped.len());
            }
        }
    }

    /// Where a message of `len` bytes starts, and how much of it precedes the end of the ring.
    fn body(self, position: u64, len: usize) -> (*mut u8, usize) {
        assert!(len <= RING);
        let offset = cell(position) * CELL + HEADER;
        (self.at(WORDS + offset), len.min(RING - offset))
    }

    fn at(self, offset: usize) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(self.start + offset)
    }
}

/// The index of a position's cell.
pub fn cell(position: u64) -> usize {
    position as usize % CELLS
}
