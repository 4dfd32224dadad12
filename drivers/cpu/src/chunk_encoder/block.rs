//! Writes one block, in the shortest of deflate's three forms. None is final.

use super::{
    bits::Writer,
    counts::Counts,
    header::Header,
    huffman::Code,
    symbols::{END_OF_BLOCK, LONGEST, SHORTEST, Token, distance_extra_bits, length_symbol},
};

const LONGEST_STORED: usize = 0xffff;
const FIXED: u64 = 0b010;
const DYNAMIC: u64 = 0b100;

/// `tokens` stand for `plain`, and `counts` are theirs.
#[inline(always)]
pub(super) fn write(plain: &[u8], tokens: &[Token], counts: &Counts, out: &mut Writer<'_>) {
    let mut counts = counts.clone();
    counts.litlen[END_OF_BLOCK] = 1;
    let (litlen, distance) =
        (Code::fitting(&counts.litlen, 15), Code::fitting(&counts.distance, 15));
    let header = Header::describing(&litlen.lens, &distance.lens);
    let (fixed_litlen, fixed_distance) = fixed_codes();

    let dynamic = header.bits() + litlen.cost(&counts.litlen) + distance.cost(&counts.distance);
    let fixed = fixed_litlen.cost(&counts.litlen) + fixed_distance.cost(&counts.distance);
    let stored = 8 * (plain.len() + 5 * plain.len().div_ceil(LONGEST_STORED));
    if stored <= dynamic.min(fixed) + counts.extra_bits() {
        return store(plain, out);
    }
    let words = if fixed <= dynamic {
        out.put(FIXED, 3);
        Words::of(&fixed_litlen, &fixed_distance)
    } else {
        out.put(DYNAMIC, 3);
        header.write(out);
        Words::of(&litlen, &distance)
    };
    out.locally(
        #[inline(always)]
        |out| words.write(tokens, out),
    );
}

pub(super) fn store(plain: &[u8], out: &mut Writer<'_>) {
    plain.chunks(LONGEST_STORED).for_each(|part| store_one(part, out));
}

/// With no bytes, this is the sync marker.
pub(super) fn store_one(plain: &[u8], out: &mut Writer<'_>) {
    out.put(0, 3);
    out.align();
    let len = plain.len() as u16;
    out.put(u64::from(len) | u64::from(!len) << 16, 32);
    out.put_bytes(plain);
}

fn fixed_codes() -> (Code<288>, Code<32>) {
    let lens = std::array::from_fn(|symbol| match symbol {
        144..256 => 9,
        256..280 => 7,
        _ => 8,
    });
    (Code { lens }, Code { lens: [5; 32] })
}

#[derive(Clone, Copy, Default)]
struct Word {
    value: u32,
    /// Without the extra bits that the token supplies, and with them.
    own_bits: u8,
    bits: u8,
}

/// What to write for each part of a token.
struct Words {
    heads: [Word; Token::HEADS],
    tails: [Word; Token::TAILS],
    end: Word,
}

impl Words {
    fn of<const L: usize, const D: usize>(litlen: &Code<L>, distance: &Code<D>) -> Self {
        let words = litlen.words();
        let head = |symbol: usize, extra: u32, extra_bits: u32| {
            let len = litlen.lens[symbol];
            let bits = len + extra_bits as u8;
            Word { value: u32::from(words[symbol]) | extra << len, own_bits: bits, bits }
        };
        let mut heads = [Word::default(); Token::HEADS];
        (0..256).for_each(|byte| heads[byte] = head(byte, 0, 0));
        for len in SHORTEST..=LONGEST {
            let (symbol, bits) = length_symbol(len);
            heads[256 + len - SHORTEST] = head(symbol, (len - SHORTEST) as u32 % (1 << bits), bits);
        }
        let mut tails = [Word::default(); Token::TAILS];
        for (symbol, &word) in distance.words().iter().enumerate().take(30) {
            let own_bits = distance.lens[symbol];
            let bits = own_bits + distance_extra_bits(symbol) as u8;
            tails[symbol] = Word { value: word.into(), own_bits, bits };
        }
        Self { heads, tails, end: head(END_OF_BLOCK, 0, 0) }
    }

    #[inline(always)]
    fn write(&self, tokens: &[Token], out: &mut Writer<'_>) {
        for &token in tokens {
            let (head, tail) = (&self.heads[token.head()], &self.tails[token.distance_symbol()]);
            let distance = tail.value | token.distance_extra() << tail.own_bits;
            let value = u64::from(head.value) | u64::from(distance) << head.bits;
            out.put(value, u32::from(head.bits) + u32::from(tail.bits));
        }
        out.put(self.end.value.into(), self.end.bits.into());
    }
}
