//! The header of a block with its own codes (RFC 1951, 3.2.7).

use super::{Code, DISTANCE_SYMBOLS, LITLEN_SYMBOLS, Writer};

const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const MOST_LENS: usize = LITLEN_SYMBOLS + DISTANCE_SYMBOLS;

/// What follows the first three bits of such a block.
#[derive(Debug)]
pub struct Header {
    litlens: usize,
    distances: usize,
    /// The code lengths with their runs folded: a symbol and its extra bits.
    items: [(u8, u8); MOST_LENS],
    item_count: usize,
    code: Code<19>,
}

impl Header {
    /// The header for codes of these lengths.
    #[inline]
    pub fn describing(litlen: &[u8], distance: &[u8]) -> Self {
        let used = |lens: &[u8]| lens.iter().rposition(|&len| len > 0).map_or(0, |last| last + 1);
        let (litlens, distances) = (used(litlen), used(distance));
        let mut lens = [0; MOST_LENS];
        lens[..litlens].copy_from_slice(&litlen[..litlens]);
        lens[litlens..][..distances].copy_from_slice(&distance[..distances]);

        let (mut items, mut item_count, mut counts) = ([(0, 0); MOST_LENS], 0, [0; 19]);
        for run in lens[..litlens + distances].chunk_by(|a, b| a == b) {
            let (len, mut left) = (run[0], run.len());
            while left > 0 {
                let (symbol, covered, fewest) = match (len, left) {
                    (0, 11..) => (18, left.min(138), 11),
                    (0, 3..) => (17, left, 3),
                    (_, 3..) if left < run.len() => (16, left.min(6), 3),
                    _ => (len, 1, 1),
                };
                items[item_count] = (symbol, (covered - fewest) as u8);
                counts[usize::from(symbol)] += 1;
                item_count += 1;
                left -= covered;
            }
        }
        Self { litlens, distances, items, item_count, code: Code::fitting(&counts, 7) }
    }

    /// Its length.
    #[inline]
    pub fn bits(&self) -> usize {
        let item = |&(symbol, _): &(u8, u8)| {
            usize::from(self.code.lens[usize::from(symbol)]) + extra_bits(symbol) as usize
        };
        14 + 3 * self.listed().len() + self.items[..self.item_count].iter().map(item).sum::<usize>()
    }

    /// Writes it.
    #[inline]
    pub fn write(&self, out: &mut Writer<'_>) {
        let (listed, words) = (self.listed(), self.code.words());
        out.put((self.litlens - 257) as u64, 5);
        out.put((self.distances - 1) as u64, 5);
        out.put((listed.len() - 4) as u64, 4);
        listed.iter().for_each(|&symbol| out.put(self.code.lens[symbol].into(), 3));
        for &(symbol, extra) in &self.items[..self.item_count] {
            out.put(words[usize::from(symbol)].into(), self.code.lens[usize::from(symbol)].into());
            out.put(extra.into(), extra_bits(symbol));
        }
    }

    /// The symbols whose lengths the header lists.
    #[inline]
    fn listed(&self) -> &'static [usize] {
        let last = ORDER.iter().rposition(|&symbol| self.code.lens[symbol] > 0).unwrap_or(0);
        &ORDER[..=last.max(3)]
    }
}

#[inline]
fn extra_bits(symbol: u8) -> u32 {
    match symbol {
        16 => 2,
        17 => 3,
        18 => 7,
        _ => 0,
    }
}
