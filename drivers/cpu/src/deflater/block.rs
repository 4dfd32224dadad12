//! Writes one block, in the shortest of deflate's three forms.

use wd_core::comp::deflate::{Code, DYNAMIC, FIXED, Header, Writer, fixed_codes, store};

use super::{
    counts::Counts,
    symbols::{END_OF_BLOCK, LONGEST, SHORTEST, Token, distance_extra_bits, length_symbol},
};

/// `counts` are those of `tokens`. The block can be stored only if their `plain` bytes are at hand.
#[inline(always)]
pub(super) fn write(
    plain: Option<[&[u8]; 2]>,
    tokens: &[Token],
    counts: &Counts,
    is_final: bool,
    out: &mut Writer<'_>,
) {
    let mut counts = counts.clone();
    counts.litlen[END_OF_BLOCK] = 1;
    let (litlen, distance) =
        (Code::fitting(&counts.litlen, 15), Code::fitting(&counts.distance, 15));
    let header = Header::describing(&litlen.lens, &distance.lens);
    let (fixed_litlen, fixed_distance) = fixed_codes();

    let dynamic = header.bits() + litlen.cost(&counts.litlen) + distance.cost(&counts.distance);
    let fixed = fixed_litlen.cost(&counts.litlen) + fixed_distance.cost(&counts.distance);
    if let Some(plain) = plain
        && 8 * (plain[0].len() + plain[1].len() + 4) <= dynamic.min(fixed) + counts.extra_bits()
    {
        return store(plain, is_final, out);
    }
    let words = if fixed <= dynamic {
        out.put(FIXED | u64::from(is_final), 3);
        Words::of(&fixed_litlen, &fixed_distance)
    } else {
        out.put(DYNAMIC | u64::from(is_final), 3);
        header.write(out);
        Words::of(&litlen, &distance)
    };
    words.write(tokens, out);
}

/// What to write for each part of a token. An entry holds how many bits it takes in its lowest byte, so
/// that it can serve as a shift's count, and what it writes from bit 32 on.
struct Words {
    heads: [u64; Token::VALUES],
    /// The second byte leaves out the extra bits that the token supplies.
    tails: [u64; Token::VALUES],
    end: u64,
}

impl Words {
    #[inline(always)]
    fn of<const L: usize, const D: usize>(litlen: &Code<L>, distance: &Code<D>) -> Self {
        let words = litlen.words();
        let head = |symbol: usize, extra: u64, extra_bits: u32| {
            let len = litlen.lens[symbol];
            (u64::from(words[symbol]) | extra << len) << 32 | u64::from(u32::from(len) + extra_bits)
        };
        let (mut heads, mut tails) = ([0; Token::VALUES], [0; Token::VALUES]);
        (0..256).for_each(|byte| heads[byte] = head(byte, 0, 0));
        tails[..256].copy_from_slice(&heads[..256]);
        for len in SHORTEST..=LONGEST {
            let (symbol, bits) = length_symbol(len);
            heads[256 + len - SHORTEST] = head(symbol, (len - SHORTEST) as u64 % (1 << bits), bits);
        }
        for (symbol, &word) in distance.words().iter().enumerate().take(30) {
            let len = u64::from(distance.lens[symbol]);
            tails[256 + symbol] =
                u64::from(word) << 32 | len << 8 | (len + u64::from(distance_extra_bits(symbol)));
        }
        Self { heads, tails, end: head(END_OF_BLOCK, 0, 0) }
    }

    #[inline(always)]
    fn write(&self, tokens: &[Token], out: &mut Writer<'_>) {
        let word = |token: Token| {
            let (head, tail) = (self.heads[token.head()], self.tails[token.tail()]);
            let second =
                tail >> 32 | u64::from(token.distance_extra()).wrapping_shl(tail as u32 >> 8);
            (
                head >> 32 | second.wrapping_shl(head as u32),
                (head as u8).wrapping_add(tail as u8).into(),
            )
        };
        out.put_all(tokens, word);
        out.put(self.end >> 32, self.end as u32);
    }
}
