//! The layout of a UDMA descriptor, and of the table that gives it several ranges.

use wd_core::{Error, ErrorKind, Result};

use crate::qm::{self, Completed, Descriptor};

/// The maximum length of one range.
pub(super) const MAX_RANGE_LEN: usize = (16 << 20) - 1;
/// Longer work is cut at whole pages, so that each range is aligned as the first is.
const STRIDE: usize = (16 << 20) - (64 << 10);
const MAX_RANGES: usize = 64;

const COPY: u64 = 1 | 3 << 8;
const FILL: u64 = COPY | 7 << 16;
const HAS_TABLE: u64 = 1 << (32 + 14);
const PREFETCH: u64 = 1 << (32 + 15);
const COUNT_SHIFT: u32 = 48 + 6;

/// What is left of a job.
#[derive(Clone, Copy)]
pub(super) struct RemainingWork {
    pub(super) fill: Option<u8>,
    /// Ignored in a fill.
    pub(super) src: usize,
    pub(super) dst: usize,
    pub(super) len: usize,
}

/// Little-endian addresses and lengths, which the device reads while it works.
#[repr(C, align(128))]
pub(super) struct RangeTable {
    reserved: [u64; 16],
    sources: [[u64; 2]; MAX_RANGES],
    destinations: [[u64; 2]; MAX_RANGES],
}

impl RangeTable {
    pub(super) const EMPTY: Self = Self {
        reserved: [0; 16],
        sources: [[0; 2]; MAX_RANGES],
        destinations: [[0; 2]; MAX_RANGES],
    };
}

/// The values that a descriptor's completion is checked against.
#[derive(Clone, Copy)]
pub(super) struct SentUdmaDescriptor {
    tag: u32,
    len: usize,
}

impl RemainingWork {
    /// Builds a descriptor for as much of the remaining work as it can hold. More than
    /// [`MAX_RANGE_LEN`] bytes need a table.
    pub(super) fn take(
        &mut self,
        tag: u32,
        table: Option<&mut RangeTable>,
    ) -> (Descriptor, SentUdmaDescriptor) {
        let (mut words, before) = ([0; 16], self.len);
        words[0] = if self.fill.is_some() { FILL } else { COPY };
        words[1] = u64::from(tag) << 32;
        words[3] = PREFETCH;
        words[4] = u64::from_ne_bytes([self.fill.unwrap_or(0); 8]);
        // UADK never sends a table of one range.
        if let Some(table) = table.filter(|_| self.len > MAX_RANGE_LEN) {
            let count = self.len.div_ceil(STRIDE).min(MAX_RANGES);
            *table = RangeTable::EMPTY;
            for index in 0..count {
                let (source, destination) = self.take_range(STRIDE);
                table.sources[index] = source.map(u64::to_le);
                table.destinations[index] = destination.map(u64::to_le);
            }
            words[3] |= HAS_TABLE | (count as u64 - 1) << COUNT_SHIFT;
            words[13] = (&raw const *table).expose_provenance() as u64;
        } else {
            let ([src, _], [dst, len]) = self.take_range(MAX_RANGE_LEN);
            (words[2], words[11], words[13]) = (len << 32, dst, src);
        }
        (words, SentUdmaDescriptor { tag, len: before - self.len })
    }

    /// The address and length of a source, which a fill leaves at 0, and of a destination.
    fn take_range(&mut self, most: usize) -> ([u64; 2], [u64; 2]) {
        let Self { fill, src, dst, .. } = *self;
        let len = self.len.min(most);
        *self = Self { fill, src: src.wrapping_add(len), dst: dst + len, len: self.len - len };
        let range = |address: usize| [address as u64, len as u64];
        (if fill.is_some() { [0; 2] } else { range(src) }, range(dst))
    }
}

impl SentUdmaDescriptor {
    /// The outer error says that the device cannot be trusted; the inner, that the work failed.
    pub(super) fn check_completion(self, slot: &Completed<'_>) -> Result<Result<()>> {
        if slot.double_word(1) >> 32 != u64::from(self.tag) {
            return Err(qm::WRONG_TAG);
        }
        if slot.double_word(2) >> 32 > self.len as u64 {
            return Err(qm::WRONG_LENGTH);
        }
        Ok(check_status(slot.double_word(14) as u32))
    }
}

/// Success is the done flag, with no error and no warning. Bit 3 is reserved.
fn check_status(status: u32) -> Result<()> {
    if status & !(1 << 3) == 1 {
        return Ok(());
    }
    let message = format!("the device failed with status {status:#010x}");
    Err(Error::with_message(ErrorKind::Unavailable, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_of_long_work_cover_it_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [MAX_RANGE_LEN + 1, 2 * STRIDE, 64 * STRIDE, 64 * STRIDE + 1, 5 << 30];
        for len in edges.into_iter().chain((0..50).map(|_| random.usize(1..9 << 30))) {
            let mut work = RemainingWork { fill: None, src: 1 << 40, dst: 1 << 44, len };
            let (mut table, mut at) = (RangeTable::EMPTY, 0);
            while work.len > 0 {
                let (words, _) = work.take(1, Some(&mut table));
                if words[3] & HAS_TABLE == 0 {
                    assert_eq!((words[13], words[11]), ((1 << 40) + at, (1 << 44) + at));
                    at += words[2] >> 32;
                    continue;
                }
                assert!(words[3] >> COUNT_SHIFT > 0);
                for index in 0..=(words[3] >> COUNT_SHIFT) as usize {
                    let [dst, step] = table.destinations[index];
                    assert_eq!(
                        (table.sources[index], dst),
                        ([(1 << 40) + at, step], (1 << 44) + at)
                    );
                    assert!((1..=MAX_RANGE_LEN as u64).contains(&step));
                    at += step;
                }
            }
            assert_eq!(at, len as u64);
        }
    }

    #[test]
    fn any_error_or_warning_is_a_failure() {
        for bit in 0..32 {
            assert_eq!(check_status(1 ^ 1 << bit).is_ok(), bit == 3, "bit {bit}");
        }
    }
}
