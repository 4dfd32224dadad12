//! A descriptor and its completion record, by the offsets of their bytes.

use std::ops::Range;

use crate::dma::{Span, field};

pub(super) const FENCE: u32 = 0x1;
pub(super) const BLOCK_ON_FAULT: u32 = 0x2;
/// The completion address is valid, and a record is wanted.
pub(super) const WITH_RECORD: u32 = 0xc;
pub(super) const CACHE_CONTROL: u32 = 0x100;

pub(super) const SUCCESS: u8 = 0x01;
pub(super) const PAGE_FAULT: u8 = 0x03;
pub(super) const ON_A_WRITE: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Descriptor(pub [u8; 64]);

impl Descriptor {
    pub(super) fn get(&self, at: usize, len: usize) -> u64 {
        field(&self.0, at, len)
    }

    pub(super) fn flags(&self) -> u32 {
        self.get(4, 3) as u32
    }

    pub(super) fn opcode(&self) -> u8 {
        self.0[7]
    }

    pub(super) fn record_address(&self) -> u64 {
        self.get(8, 8)
    }

    pub(super) fn len(&self) -> usize {
        self.get(32, 4) as usize
    }

    /// Fails unless only these flags and bytes are in use, apart from those that every descriptor has.
    pub(super) fn uses_only(&self, flags: u32, bytes: &[Range<usize>]) -> Result<(), Violation> {
        let others = self.flags() & !(flags | WITH_RECORD | FENCE);
        if others != 0 {
            return Err(Violation::new(0x11, format!("flags {others:#x} do not go with it")));
        }
        let is_used = |at: &usize| (4..16).contains(at) || bytes.iter().any(|it| it.contains(at));
        match (0..64).find(|at| self.0[*at] != 0 && !is_used(at)) {
            Some(at) => Err(Violation::new(0x12, format!("byte {at} is reserved, but not zero"))),
            None => Ok(()),
        }
    }

    /// The `len` bytes at the address that stands at `at`.
    pub(super) fn span(&self, at: usize, len: usize) -> Result<Span, Violation> {
        let address = self.get(at, 8);
        let unmapped =
            || Violation::new(0x04, format!("{len} bytes at {address:#x} are not mapped"));
        Span::new(address, len).ok_or_else(unmapped)
    }
}

/// A broken rule, with the status that the device gives it.
pub(super) struct Violation {
    pub status: u8,
    pub what: String,
}

impl Violation {
    pub(super) fn new(status: u8, what: impl Into<String>) -> Self {
        Self { status, what: what.into() }
    }
}

pub(super) struct Record(pub [u8; 64]);

impl Record {
    pub(super) fn new(status: u8) -> Self {
        Self([0; 64]).with(0, 1, status.into())
    }

    pub(super) fn page_fault(is_write: bool, bytes_done: usize, address: u64) -> Self {
        let status = PAGE_FAULT | if is_write { ON_A_WRITE } else { 0 };
        Self::new(status).with(4, 4, bytes_done as u64).with(8, 8, address)
    }

    pub(super) fn with(mut self, at: usize, len: usize, value: u64) -> Self {
        self.0[at..at + len].copy_from_slice(&value.to_le_bytes()[..len]);
        self
    }

    pub(super) fn status(&self) -> u8 {
        self.0[0] & !ON_A_WRITE
    }
}
