//! Greedy matching within 4 KiB, and writing in the codes that the AECS holds.

use super::HISTORY;

/// The codes or counts of literals and lengths, and from [`DISTANCES`] on those of distances.
pub(super) type Tables = [u32; 320];
const DISTANCES: usize = 288;
const END_OF_BLOCK: usize = 256;

/// An index into [`Tables`], with the extra bits that follow its code.
pub(super) struct Token {
    symbol: usize,
    extra: u32,
    extra_bits: u32,
}

impl Token {
    fn plain(symbol: usize) -> Self {
        Self { symbol, extra: 0, extra_bits: 0 }
    }

    /// Lengths and distances both have `2^group_bits` symbols for each number of extra bits.
    fn ranged(first_symbol: usize, value: usize, group_bits: u32) -> Self {
        let extra_bits = value.max(1).ilog2().saturating_sub(group_bits);
        let symbol = first_symbol + ((extra_bits as usize) << group_bits) + (value >> extra_bits);
        Self { symbol, extra: value as u32 & ((1 << extra_bits) - 1), extra_bits }
    }
}

pub(super) fn tokens(plain: &[u8], has_only_literals: bool) -> Vec<Token> {
    let (mut tokens, mut last_seen, mut at) = (Vec::new(), vec![usize::MAX; 1 << 13], 0);
    let mut note = |at: usize| {
        let word = u32::from_le_bytes(*plain.get(at..)?.first_chunk()?);
        Some(std::mem::replace(&mut last_seen[(word.wrapping_mul(0x9e37_79b1) >> 19) as usize], at))
    };
    while at < plain.len() {
        let from = note(at).filter(|&from| from < at && at - from <= HISTORY && !has_only_literals);
        let same = |from: usize| {
            plain[from..].iter().zip(&plain[at..]).take(258).take_while(|(a, b)| a == b).count()
        };
        let Some((from, len)) = from.map(|from| (from, same(from))).filter(|&(_, len)| len >= 4)
        else {
            tokens.push(Token::plain(plain[at].into()));
            at += 1;
            continue;
        };
        tokens.push(if len == 258 { Token::plain(285) } else { Token::ranged(257, len - 3, 2) });
        tokens.push(Token::ranged(DISTANCES, at - from - 1, 1));
        (at + 1..at + len).for_each(|inside| _ = note(inside));
        at += len;
    }
    tokens
}

pub(super) fn count(tokens: &[Token]) -> Tables {
    let mut counts = [0; _];
    tokens.iter().for_each(|token| counts[token.symbol] += 1);
    counts
}

/// `append` is 1 for an end of block, 2 for that and an empty stored block, and 3 for that and a final
/// one. Returns `None` if a symbol has no code.
pub(super) fn encode(
    tokens: &[Token],
    tables: &Tables,
    append: u64,
    bits: &mut Bits,
) -> Option<()> {
    let end = (append > 0).then(|| Token::plain(END_OF_BLOCK));
    for token in tokens.iter().chain(&end) {
        let entry = tables[token.symbol];
        let len = Some(entry >> 15 & 15).filter(|&len| len > 0)?;
        bits.put((entry & 0x7fff).reverse_bits() >> (32 - len), len);
        bits.put(token.extra, token.extra_bits);
    }
    if append > 1 {
        bits.put((append == 3).into(), 3);
        bits.put(0, (8 - bits.held_bits) % 8);
        bits.put(0xffff_0000, 32);
    }
    Some(())
}

/// Bits, the lowest of each byte first.
pub(super) struct Bits {
    bytes: Vec<u8>,
    held: u64,
    held_bits: u32,
}

impl Bits {
    /// `None` if `pending` does not have `count` bits.
    pub(super) fn starting_with(pending: &[u8], count: usize) -> Option<Self> {
        let held_bits = count as u32 % 8;
        let held = if held_bits > 0 { pending.get(count / 8)? & ((1 << held_bits) - 1) } else { 0 };
        Some(Self { bytes: pending.get(..count / 8)?.to_vec(), held: held.into(), held_bits })
    }

    fn put(&mut self, value: u32, count: u32) {
        self.held |= u64::from(value) << self.held_bits;
        self.held_bits += count;
        while self.held_bits >= 8 {
            self.bytes.push(self.held as u8);
            (self.held, self.held_bits) = (self.held >> 8, self.held_bits - 8);
        }
    }

    /// The whole bytes, and the last one with its number of bits, which may be 0.
    pub(super) fn into_parts(self) -> (Vec<u8>, (u8, u8)) {
        (self.bytes, (self.held as u8, self.held_bits as u8))
    }
}
