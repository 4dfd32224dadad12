//! The UDMA descriptor's fields and its table of ranges, and the rules that they must keep.

use crate::{
    dma::{Span, field},
    engine::Descriptor,
    violations::{ViolationReporter, rule},
};

const MAX_LEN: u64 = (16 << 20) - 1;
const MAX_RANGES: usize = 64;

/// The first word, for each operation.
const COPY: u32 = 1 | 3 << 8;
const FILL: u32 = COPY | 7 << 16;

/// Bits of word 7.
const HAS_TABLE: u32 = 1 << 14;
const PREFETCH: u32 = 1 << 15;
const COUNT_SHIFT: u32 = 22;

/// A table has reserved bytes, then all source entries, then all destination entries.
const TABLE_ALIGN: u64 = 128;
const ENTRY_LEN: usize = 16;
const SOURCES_AT: usize = 128;
const DESTINATIONS_AT: usize = SOURCES_AT + MAX_RANGES * ENTRY_LEN;
const TABLE_LEN: usize = DESTINATIONS_AT + MAX_RANGES * ENTRY_LEN;

/// Values of the result word.
pub mod status {
    pub const DONE: u32 = 1;
    /// The error flag, with a code that is made up.
    pub const BAD_DESCRIPTOR: u32 = 2 | 0x7f << 16;
}

/// Indexes of the words that the model may write.
pub mod word {
    pub const TAG: usize = 3;
    pub const LEN: usize = 5;
    pub const RESULT: usize = 28;
}

/// One stretch to write. A fill has no source.
pub struct Range {
    pub source: Option<u64>,
    pub destination: u64,
    pub len: u64,
}

/// A descriptor as the driver wrote it.
#[derive(Clone, Copy)]
pub struct Sqe<'a>(pub &'a Descriptor);

impl Sqe<'_> {
    fn double_word(self, word: usize) -> u64 {
        u64::from(self.0[word]) | u64::from(self.0[word + 1]) << 32
    }

    fn destination(self) -> u64 {
        self.double_word(22)
    }

    fn source_or_table(self) -> u64 {
        self.double_word(26)
    }

    fn range_count(self) -> usize {
        (self.0[7] >> COUNT_SHIFT & 0xff) as usize + 1
    }

    pub fn has_table(self) -> bool {
        self.0[7] & HAS_TABLE != 0
    }

    pub fn fill_byte(self) -> u8 {
        self.0[8] as u8
    }

    fn table(self) -> Option<Vec<u8>> {
        Span::new(self.source_or_table(), TABLE_LEN).map(Span::read)
    }

    /// The bytes that it asks for, whether or not it is valid.
    pub fn total_len(self) -> u32 {
        if !self.has_table() {
            return self.0[word::LEN];
        }
        let Some(table) = self.table() else { return 0 };
        let entries = 0..self.range_count().min(MAX_RANGES);
        entries.map(|index| entry(&table, DESTINATIONS_AT, index).1.min(MAX_LEN) as u32).sum()
    }

    /// Its ranges, at least one. `None` if it breaks a rule, which is then reported.
    pub fn checked_ranges(self, reporter: &ViolationReporter) -> Option<Vec<Range>> {
        if !self.check_fields(reporter) {
            return None;
        }
        let ranges = if self.has_table() {
            self.listed_ranges(reporter)?
        } else {
            let source = (self.0[0] == COPY).then_some(self.source_or_table());
            vec![Range { source, destination: self.destination(), len: self.0[word::LEN].into() }]
        };
        ranges.iter().all(|range| range.check(reporter)).then_some(ranges)
    }

    fn check_fields(self, reporter: &ViolationReporter) -> bool {
        let mut valid = true;
        macro_rules! require {
            ($($rule:tt)+) => { valid &= rule!(reporter, $($rule)+) };
        }
        let (w, count, pattern) = (self.0, self.range_count(), self.double_word(8));
        let reserved = [1..3, 6..7, 10..22, 24..26, 29..32].into_iter().flatten();
        let unused_bits = w[7] & !(HAS_TABLE | PREFETCH | 0xff << COUNT_SHIFT);

        require!(w[0] == COPY || w[0] == FILL, "first word {:#x} is neither copy nor fill", w[0]);
        require!(w[word::RESULT] == 0, "the result word is not cleared");
        require!(reserved.fold(unused_bits, |all, at| all | w[at]) == 0, "reserved bits are set");
        require!(w[0] != COPY || pattern == 0, "fill pattern on a copy");
        require!(pattern == pattern.rotate_left(8), "fill pattern is not one byte repeated");
        if self.has_table() {
            require!(count <= MAX_RANGES, "{count} ranges are over {MAX_RANGES}");
            require!(count >= 2, "a table of one range");
            require!(self.source_or_table().is_multiple_of(TABLE_ALIGN), "misaligned range table");
            require!(self.destination() == 0 && w[word::LEN] == 0, "single range beside a table");
        } else {
            require!(count == 1, "range count without a table");
            require!(w[0] != FILL || self.source_or_table() == 0, "source on a fill");
        }
        valid
    }

    fn listed_ranges(self, reporter: &ViolationReporter) -> Option<Vec<Range>> {
        let Some(table) = self.table() else {
            reporter.report(format_args!("the range table is not mapped"));
            return None;
        };
        let is_clear = table[..SOURCES_AT].iter().all(|&byte| byte == 0);
        if !rule!(reporter, is_clear, "the range table's reserved bytes are set") {
            return None;
        }
        let ranges = (0..self.range_count()).map(|index| {
            let (source, source_len) = entry(&table, SOURCES_AT, index);
            let (destination, len) = entry(&table, DESTINATIONS_AT, index);
            let is_copy = self.0[0] == COPY;
            let valid = match is_copy {
                true => rule!(reporter, source_len == len, "range {index} has two lengths"),
                false => rule!(reporter, source | source_len == 0, "source on a fill"),
            };
            valid.then_some(Range { source: is_copy.then_some(source), destination, len })
        });
        ranges.collect()
    }
}

/// An address and a length.
fn entry(table: &[u8], first: usize, index: usize) -> (u64, u64) {
    let at = first + index * ENTRY_LEN;
    (field(table, at, 8), field(table, at + 8, 8))
}

impl Range {
    fn check(&self, reporter: &ViolationReporter) -> bool {
        let Self { source, destination, len } = *self;
        let overlaps = source.is_some_and(|source| source.abs_diff(destination) < len);
        rule!(reporter, (1..=MAX_LEN).contains(&len), "length {len} is 0 or not under 16 MiB")
            && rule!(reporter, source != Some(0) && destination != 0, "null buffer address")
            && rule!(reporter, !overlaps, "source and destination overlap")
    }
}
