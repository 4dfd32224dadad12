//! Estimates from a sample whether a deflate chunk gains enough from the history before it.
//!
//! Only the chunk's first 32 KiB, its head, can reach the history. The estimate is the share of the
//! head's information that lies in worthwhile matches there. The thresholds are set so that a chunk
//! below them loses about 1% or less. It uses only integers, so every machine decides alike.

use std::array;

use wd_core::comp::CHUNK_HISTORY;

type Window = [u8; CHUNK_HISTORY];

/// The places in the head that are looked at.
const SPOTS: usize = 128;
/// The bytes at each spot from which the cost of each byte value is estimated.
const SAMPLE: usize = 16;
/// One position of the history in this many is indexed, so as many in a row are probed at a spot.
const STRIDE: usize = 4;
/// Indexing starts afresh after this many bytes. It is odd, so that records of a fixed width are
/// indexed at each of their offsets.
const INDEX_RUN: usize = 255;
const TABLE_BITS: u32 = 14;
const MIN_KEY_LEN: usize = 4;
const MAX_KEY_LEN: usize = 8;
/// How far a match is followed each way. This bounds the time on runs, whose bytes cost nothing.
const MAX_EXTENSION: usize = 16;

/// Costs are in sixteenths of a bit.
const BIT: u32 = 16;
/// What a key should be worth, so that its latest occurrence is likely to be the best match.
const KEY_WORTH: u32 = 28 * BIT;
/// The mean cost of a byte from which data counts as [`DENSE`].
const DENSE_COST: u32 = 7 * BIT;

struct Thresholds {
    /// What the bytes of a match must cost as literals.
    worth: u32,
    /// The share of the head that such matches must cover.
    percent: u32,
}

/// Where all byte values are about equally likely, whatever is not matched costs its full price.
const DENSE: Thresholds = Thresholds { worth: 28 * BIT, percent: 8 };
/// Text and the like soon find short matches within the chunk, so history saves less than it seems.
const SKEWED: Thresholds = Thresholds { worth: 40 * BIT, percent: 20 };

/// Whether a chunk that starts with `head` should be compressed with `history` before it.
pub(super) fn history_pays(history: &Window, head: &Window) -> bool {
    let costs = Costs::of(head);
    let thresholds = if costs.mean >= DENSE_COST { DENSE } else { SKEWED };
    let key_len = (KEY_WORTH / costs.mean.max(1)) as usize;
    let mut index = Index::new(key_len.clamp(MIN_KEY_LEN, MAX_KEY_LEN));
    index.fill(history);
    let is_matched = |at: usize| {
        let from = index.latest(&head[at..]);
        // An earlier position is more than a window away.
        from >= at
            && history[from..][..MIN_KEY_LEN] == head[at..][..MIN_KEY_LEN]
            && costs.sum(common_stretch(history, from, head, at)) >= thresholds.worth
    };
    let (mut matched, mut total) = (0, 0);
    for spot in spots() {
        // Padding between records must not hide that the records repeat.
        let weight = costs.sum(&head[spot..][..MAX_KEY_LEN]);
        total += weight;
        if (spot..spot + STRIDE).any(is_matched) {
            matched += weight;
        }
    }
    100 * matched > thresholds.percent * total
}

/// Spread over the head at irregular steps, so that they fall in with no period of the data.
fn spots() -> impl Iterator<Item = usize> {
    const GAP: usize = CHUNK_HISTORY / SPOTS;
    /// A prime that leaves room for a sample before the next spot.
    const JITTER: usize = 233;
    (0..SPOTS).map(|index| index * GAP + index * index * 37 % JITTER)
}

/// The bytes around `head[at]` that equal those around `history[from]`.
fn common_stretch<'a>(history: &Window, from: usize, head: &'a Window, at: usize) -> &'a [u8] {
    let is_same = |(a, b): &(&u8, &u8)| a == b;
    let ahead = head[at..].iter().zip(&history[from..]).take(MAX_EXTENSION);
    let behind = head[..at].iter().rev().zip(history[..from].iter().rev()).take(MAX_EXTENSION);
    &head[at - behind.take_while(is_same).count()..at + ahead.take_while(is_same).count()]
}

/// What each byte value would cost as a literal.
struct Costs {
    by_value: [u8; 256],
    mean: u32,
}

impl Costs {
    fn of(head: &Window) -> Self {
        const TOTAL: u32 = (SPOTS * SAMPLE) as u32;
        // Linear between powers of two.
        let log2 = |n: u32| n.ilog2() * BIT + ((n * BIT) >> n.ilog2()) - BIT;
        let mut counts = [0; 256];
        for spot in spots() {
            head[spot..][..SAMPLE].iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        }
        let by_value = array::from_fn(|value| (log2(TOTAL) - log2(counts[value].max(1))) as u8);
        let sum: u32 = counts.iter().zip(by_value).map(|(n, cost)| n * u32::from(cost)).sum();
        Self { by_value, mean: sum / TOTAL }
    }

    fn sum(&self, bytes: &[u8]) -> u32 {
        bytes.iter().map(|&byte| u32::from(self.by_value[usize::from(byte)])).sum()
    }
}

/// The latest indexed position in the history for each hash of a key.
struct Index {
    positions: [u16; 1 << TABLE_BITS],
    /// Shifted left by the unused bytes of a word, so that multiplying drops those.
    multiplier: u64,
}

impl Index {
    fn new(key_len: usize) -> Self {
        let multiplier = 0x9e37_79b9_7f4a_7c15 << (8 * (MAX_KEY_LEN - key_len));
        Self { positions: [0; _], multiplier }
    }

    fn fill(&mut self, history: &Window) {
        for start in (0..CHUNK_HISTORY).step_by(INDEX_RUN) {
            let keys = history[start..].windows(MAX_KEY_LEN).take(INDEX_RUN).step_by(STRIDE);
            for (count, key) in keys.enumerate() {
                self.positions[self.slot(key)] = (start + count * STRIDE) as u16;
            }
        }
    }

    fn latest(&self, bytes: &[u8]) -> usize {
        self.positions[self.slot(bytes)].into()
    }

    fn slot(&self, bytes: &[u8]) -> usize {
        let word = u64::from_le_bytes(*bytes.first_chunk().expect("a key lies within its window"));
        (word.wrapping_mul(self.multiplier) >> (u64::BITS - TABLE_BITS)) as usize
    }
}
