//! Guesses where a deflate block starts, with nothing known of the bits before.
//!
//! It looks for a header that is valid in every detail, which random bits are about once in 100 MB. Blocks
//! in the fixed codes have no header to speak of, and are never found.

use std::ops::Range;

/// More than the longest header of a block.
pub(super) const LONGEST_HEADER: usize = 320;
const PRECODE_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const END_OF_BLOCK: usize = 256;
/// Bytes are sifted this many at a time.
const GROUP: usize = 7 * 64;

/// For four of the precode's lengths, the share of all codewords that they take, in 128ths.
static SHARES: [u16; 1 << 12] = {
    let (mut shares, mut lengths) = ([0; 1 << 12], 1);
    while lengths < shares.len() {
        shares[lengths] = shares[lengths >> 3] + (128 >> (lengths % 8)) % 128;
        lengths += 1;
    }
    shares
};

/// Which headers with codes of their own to look for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Headers {
    /// Those with codes for far distances, as nearly all have. That rules out 9 in 10 places at once.
    Usual,
    Any,
}

/// The first bit within `range` of `bytes` at which a block that is not final seems to start.
pub(super) fn find_block(bytes: &[u8], range: Range<usize>, headers: Headers) -> Option<usize> {
    range.clone().step_by(GROUP).find_map(|start| {
        let group = start..range.end.min(start + GROUP);
        find_dynamic(bytes, group.clone(), headers).or_else(|| find_stored(bytes, group))
    })
}

/// At least 57 bits from `bit` on, or zeros past the end.
fn bits_at(bytes: &[u8], bit: usize) -> u64 {
    bytes
        .get(bit / 8..)
        .and_then(<[u8]>::first_chunk)
        .map_or(0, |&word| u64::from_le_bytes(word) >> (bit % 8))
}

fn find_dynamic(bytes: &[u8], group: Range<usize>, headers: Headers) -> Option<usize> {
    // Each bit of a mask stands for a header that starts there, so 48 places are sifted at once.
    let (mut masks, mut count) = ([(0, 0); GROUP.div_ceil(6)], 0);
    for start in group.clone().step_by(6) {
        let word = u128::from(bits_at(bytes, 8 * start))
            | u128::from(bits_at(bytes, 8 * start + 64)) << 64;
        let bit = |nth: u32| (word >> nth) as u64;
        let is_dynamic = !bit(0) & !bit(1) & bit(2);
        let has_too_many =
            (bit(4) & bit(5) & bit(6) & bit(7)) | (bit(9) & bit(10) & bit(11) & bit(12));
        let is_usual =
            if headers == Headers::Usual { bit(11) & bit(12) & bit(16) } else { u64::MAX };
        let mask =
            is_dynamic & !has_too_many & is_usual & ((1 << (8 * (group.end - start).min(6))) - 1);
        masks[count] = (8 * start, mask);
        count += usize::from(mask != 0);
    }
    for &(first, mut mask) in &masks[..count] {
        while mask != 0 {
            let bit = first + mask.trailing_zeros() as usize;
            mask &= mask - 1;
            let listed = 4 + (bits_at(bytes, bit + 13) & 15) as usize;
            let lengths = bits_at(bytes, bit + 17) & ((1 << (3 * listed)) - 1);
            let share: u16 =
                (0..5).map(|nth| SHARES[(lengths >> (12 * nth)) as usize % SHARES.len()]).sum();
            if share == 128 && has_valid_codes(bytes, bit, lengths, listed).is_some() {
                return Some(bit);
            }
        }
    }
    None
}

/// Reads the code lengths of the header at `start`, whose precode is complete.
#[inline(never)]
fn has_valid_codes(bytes: &[u8], start: usize, precode: u64, listed: usize) -> Option<()> {
    const ALL_WORDS: usize = 1 << 15;
    let table = precode_table(precode);
    let (counts, mut bit) = (bits_at(bytes, start + 3) as usize, start + 17 + 3 * listed);
    let (litlens, distances) = (257 + counts % 32, 1 + counts / 32 % 32);
    let (mut next, mut length, mut shares, mut can_end) = (0, 0, [0; 2], false);
    while next < litlens + distances {
        let bits = bits_at(bytes, bit) as usize;
        let (symbol, taken) = table[bits % table.len()];
        let (least, extra_bits) = match symbol {
            ..16 => (1, 0),
            16 if next == 0 => return None,
            16 => (3, 2),
            17 => (3, 3),
            _ => (11, 7),
        };
        if symbol != 16 {
            length = if symbol < 16 { symbol } else { 0 };
        }
        let run = next..next + least + (bits >> taken) % (1 << extra_bits);
        (next, bit) = (run.end, bit + usize::from(taken) + extra_bits);
        if length > 0 {
            can_end |= run.contains(&END_OF_BLOCK);
            run.for_each(|symbol| shares[usize::from(symbol >= litlens)] += ALL_WORDS >> length);
            if shares[0] > ALL_WORDS || shares[1] > ALL_WORDS {
                return None;
            }
        }
    }
    // There may be just one distance, or none.
    let are_complete = shares[0] == ALL_WORDS && [0, ALL_WORDS / 2, ALL_WORDS].contains(&shares[1]);
    (next == litlens + distances && can_end && are_complete).then_some(())
}

/// For the next 7 bits, the symbol and its length.
fn precode_table(listed: u64) -> [(u8, u8); 128] {
    let mut words: [(u8, u8); 19] = std::array::from_fn(|place| {
        ((listed >> (3 * place)) as u8 % 8, PRECODE_ORDER[place] as u8)
    });
    words.sort_unstable();
    let (mut table, mut word) = ([(0, 0); 128], 0_u8);
    for (length, symbol) in words.into_iter().filter(|&(length, _)| length > 0) {
        let first = usize::from(word.reverse_bits() >> 1);
        table[first..].iter_mut().step_by(1 << length).for_each(|entry| *entry = (symbol, length));
        word += 128 >> length;
    }
    table
}

/// A stored block that follows another starts on a whole byte, which is 0.
fn find_stored(bytes: &[u8], group: Range<usize>) -> Option<usize> {
    let places = bytes.get(group.start..(group.end + 4).min(bytes.len()))?;
    let is_header = |&[first, low, high, not_low, not_high]: &[u8; 5]| {
        (first == 0) & (low ^ not_low == 0xff) & (high ^ not_high == 0xff) & (high != 0)
    };
    // A loop with no early exit can be vectorised.
    let has_one = places.array_windows().fold(false, |any, place| any | is_header(place));
    has_one.then(|| places.array_windows().position(is_header))?.map(|at| 8 * (group.start + at))
}

#[cfg(test)]
mod tests {
    use zlib_rs::{Deflate, DeflateFlush};

    use super::*;

    #[test]
    fn a_header_is_found_at_any_bit_of_noise() {
        let mut rng = fastrand::Rng::with_seed(1);
        for shift in 0..200 {
            let words: Vec<_> = (0..900).map(|_| rng.u32(..).to_string()).collect();
            let text: String = (0..3000).map(|_| &*words[rng.usize(..900)]).collect();
            let mut block = vec![0; text.len()];
            Deflate::new(6, false, 15)
                .compress(text.as_bytes(), &mut block, DeflateFlush::SyncFlush)
                .unwrap();
            let (mut bytes, start) =
                ((0..30_000).map(|_| rng.u8(..)).collect::<Vec<_>>(), 8 * 20_000 + 29 * shift);
            for bit in 0..8 * LONGEST_HEADER {
                let (byte, place) = (&mut bytes[(start + bit) / 8], (start + bit) % 8);
                *byte = *byte & !(1 << place) | (block[bit / 8] >> (bit % 8) & 1) << place;
            }
            for headers in [Headers::Usual, Headers::Any] {
                assert_eq!(find_block(&bytes, 3..29_000, headers), Some(start));
                assert_eq!(find_block(&bytes, 3..start / 8, headers), None);
            }
        }
    }

    #[test]
    fn a_stored_block_is_found_and_a_sync_marker_is_not() {
        let bytes = [&[7; 900][..], &[0, 0, 0, 0xff, 0xff], &[7; 95], &[0, 0x34, 0x12, 0xcb, 0xed]]
            .concat();
        assert_eq!(find_block(&bytes, 0..bytes.len(), Headers::Usual), Some(8000));
    }
}
