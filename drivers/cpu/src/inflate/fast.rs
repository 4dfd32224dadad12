//! The decoder's inner loop, which runs while both buffers have a margin left.
#![allow(unsafe_code)]

use bytemuck::Pod;

use super::{bits::BitReader, codes::Codes, entry::Entry};

/// The most that one iteration reads: two refills.
const INPUT_MARGIN: usize = 16;
/// Matches are copied up to this many symbols at a time, whatever their length.
const STRIDE: usize = 32;
/// The most that one iteration writes after its last bounds check: eight literals, or the rest of a
/// stride.
const OUTPUT_MARGIN: usize = STRIDE;

/// What the output is made of: bytes, or 16-bit symbols that may also stand for bytes not yet known.
pub(super) trait Symbol: Pod {
    fn of(byte: u8) -> Self;

    #[inline(always)]
    fn pair(bytes: [u8; 2]) -> [Self; 2] {
        bytes.map(Self::of)
    }
}

impl Symbol for u8 {
    #[inline(always)]
    fn of(byte: u8) -> Self {
        byte
    }
}

impl Symbol for [u8; 2] {
    #[inline(always)]
    fn of(byte: u8) -> Self {
        [byte, 0]
    }

    #[inline(always)]
    fn pair([first, second]: [u8; 2]) -> [Self; 2] {
        bytemuck::cast((u32::from(first) | u32::from(second) << 16).to_le_bytes())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) distance: usize,
    pub(super) length: usize,
}

impl Match {
    pub(super) const NONE: Self = Self { distance: 0, length: 0 };
}

/// Marks the calling branch as unlikely.
#[cold]
#[inline(always)]
fn cold_path() {}

/// Decodes into `output[at..]`, behind the earlier output. Returns the new end, and a match that is still
/// to be copied there. After an error, it returns `None` and leaves the reader where it was.
pub(super) fn decode<S: Symbol>(
    codes: &Codes,
    bits: &mut BitReader<'_>,
    output: &mut [S],
    at: usize,
) -> Option<(usize, Match)> {
    /// BMI2 shifts by any register, and masks in one instruction.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "bmi2")]
    fn with_bmi2<S: Symbol>(
        codes: &Codes,
        bits: &mut BitReader<'_>,
        to: &mut [S],
        at: usize,
    ) -> Option<(usize, Match)> {
        fast_loop(codes, bits, to, at, |buffer, entry| {
            std::arch::x86_64::_bzhi_u64(buffer, entry.0)
        })
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("bmi2") {
        // SAFETY: the CPU has the feature.
        return unsafe { with_bmi2(codes, bits, output, at) };
    }
    fast_loop(codes, bits, output, at, |buffer, entry| buffer & ((1 << entry.bits()) - 1))
}

/// It stops before the block's last symbol, and near the end of either buffer.
#[inline(always)]
fn fast_loop<S: Symbol>(
    Codes { litlen, distance: distances, .. }: &Codes,
    bits: &mut BitReader<'_>,
    output: &mut [S],
    at: usize,
    field_of: impl Fn(u64, Entry) -> u64,
) -> Option<(usize, Match)> {
    bits.refill();
    if bits.next + INPUT_MARGIN > bits.input.len() || at + OUTPUT_MARGIN > output.len() {
        return Some((at, Match::NONE));
    }
    let BitReader { input, mut buffer, mut count, .. } = *bits;
    let (first, len) = (output.as_mut_ptr(), output.len());
    // SAFETY: each iteration starts with `from` and `to` at least their margins from the ends, and
    // reads and writes no more than that, unless it has checked again. A match's source is checked
    // to lie within the output.
    unsafe {
        let (mut from, last_from) =
            (input.as_ptr().add(bits.next), input.as_ptr().add(input.len() - INPUT_MARGIN));
        let (mut to, last_to) = (first.add(at), first.add(len - OUTPUT_MARGIN));
        // Whole entries are subtracted from `count`, so only its low six bits mean anything.
        macro_rules! consume {
            ($entry:expr) => {
                (buffer, count) = (buffer.wrapping_shr($entry.0), count.wrapping_sub($entry.0))
            };
        }
        macro_rules! refill {
            () => {
                buffer |= u64::from_le(from.cast::<u64>().read_unaligned()).wrapping_shl(count);
                from = from.add((!count >> 3 & 7) as usize);
                count |= 56;
            };
        }
        // Each lookup comes before the refill, so that neither waits for the other.
        let mut entry: Entry = litlen.root(buffer);
        macro_rules! write_literals {
            () => {
                let (literals, count) = entry.literals();
                to.cast::<[S; 2]>().write(S::pair(literals));
                to = to.add(count);
            };
        }
        macro_rules! put_literal {
            () => {
                consume!(entry);
                write_literals!();
                entry = litlen.root(buffer);
            };
        }
        let mut near_the_end = Match::NONE;
        while from <= last_from {
            if entry.is_literal() {
                put_literal!();
                if entry.is_literal() {
                    put_literal!();
                    if entry.is_literal() {
                        put_literal!();
                        if entry.is_literal() {
                            put_literal!();
                            refill!();
                            if to > last_to {
                                break;
                            }
                            continue;
                        }
                    }
                }
                refill!();
            }
            if entry.is_special() {
                cold_path();
                if !entry.is_pointer() {
                    break;
                }
                entry = litlen.follow(entry, buffer);
                if entry.is_special() {
                    break;
                } else if entry.is_literal() {
                    put_literal!();
                    refill!();
                    if to > last_to {
                        break;
                    }
                    continue;
                }
            }
            // A match takes at most 48 bits, which leaves enough for the next lookup.
            write_literals!();
            let length = entry.length(field_of(buffer, entry));
            consume!(entry);
            entry = distances.root(buffer);
            if entry.is_special() {
                cold_path();
                if entry.is_pointer() {
                    entry = distances.follow(entry, buffer);
                }
                if entry.is_special() {
                    return None;
                }
            }
            let distance = entry.distance(field_of(buffer, entry));
            consume!(entry);
            entry = litlen.root(buffer);
            refill!();
            if distance > to.offset_from_unsigned(first) {
                return None;
            }
            if to.wrapping_add(length) > last_to {
                cold_path();
                near_the_end = Match { distance, length };
                break;
            }
            copy_in_strides(to, distance, length);
            to = to.add(length);
        }
        (bits.next, bits.buffer, bits.count) =
            (from.offset_from_unsigned(input.as_ptr()), buffer, count & 63);
        Some((to.offset_from_unsigned(first), near_the_end))
    }
}

/// # Safety
/// `distance` is at least 1, and that many symbols before `to` are valid. So are `length`
/// symbols and a stride from `to` on.
#[inline(always)]
unsafe fn copy_in_strides<S: Symbol>(to: *mut S, distance: usize, length: usize) {
    let (mut to, distance, length) =
        (to.cast::<u8>(), distance * size_of::<S>(), length * size_of::<S>());
    // SAFETY: the caller's promise. The last stride starts before `end`.
    unsafe {
        let end = to.add(length);
        macro_rules! copy_words {
            ($word:ty) => {
                loop {
                    for _ in 0..2 * size_of::<S>() {
                        let word = to.sub(distance).cast::<$word>().read_unaligned();
                        to.cast::<$word>().write_unaligned(word);
                        to = to.add(size_of::<$word>());
                    }
                    if to >= end {
                        return;
                    }
                }
            };
        }
        if distance >= 16 {
            copy_words!(u128);
        } else if distance >= 8 {
            copy_words!(u64);
        }
        cold_path();
        // Build a word of the repeating pattern, and advance by the whole periods that fit in it.
        let mut pattern = u64::from_le(to.sub(distance).cast::<u64>().read_unaligned());
        let (multiplier, step) = PERIODS[distance % 8];
        pattern = (pattern & (u64::MAX >> (64 - 8 * distance))).wrapping_mul(multiplier).to_le();
        while to < end {
            to.cast::<u64>().write_unaligned(pattern);
            to = to.add(step);
        }
    }
}

/// For each period: the multiplier that repeats that many bytes across a word, and the largest
/// multiple of the period that fits in a word.
static PERIODS: [(u64, usize); 8] = {
    let (mut periods, mut period) = ([(0, 8); 8], 1);
    while period < 8 {
        let mut offset = 0;
        while offset < 8 {
            periods[period].0 |= 1 << (8 * offset);
            offset += period;
        }
        periods[period].1 = 8 / period * period;
        period += 1;
    }
    periods
};
