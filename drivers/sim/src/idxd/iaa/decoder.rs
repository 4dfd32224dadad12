//! An inflater with IAA's short history and its error codes. No library's has either.

use super::HISTORY;

const BAD_CODE_LENGTH_CODE: u8 = 2;
const REPEAT_COMES_FIRST: u8 = 3;
const WRONG_NUMBER_OF_CODES: u8 = 6;
const OVERSUBSCRIBED: u8 = 9;
const BAD_LITLEN: u8 = 11;
const BAD_DISTANCE: u8 = 12;
const BAD_BLOCK_TYPE: u8 = 13;
const BAD_STORED_LENGTH: u8 = 14;
pub(crate) const NO_END_OF_BLOCK: u8 = 15;
const BEYOND_THE_HISTORY: u8 = 17;
const BEFORE_THE_START: u8 = 18;
const TOO_MANY_CODES: u8 = 35;

const CODE_LENGTH_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// Decodes the first block, or with `goes_to_final` all. It stops early once it has more than `limit` bytes.
/// The output so far comes with an error code too.
pub(super) fn decode(input: &[u8], limit: usize, goes_to_final: bool) -> (Vec<u8>, Result<(), u8>) {
    let mut decoder = Decoder { input, bit: 0, output: Vec::new(), limit };
    loop {
        match decoder.block() {
            Ok(is_final) if !is_final && goes_to_final && decoder.output.len() <= limit => {}
            result => return (decoder.output, result.map(drop)),
        }
    }
}

/// For each length, its symbols in order.
struct Code([Vec<usize>; 16]);

impl Code {
    fn new(lens: &[u8]) -> Result<Self, u8> {
        let mut symbols: [Vec<usize>; 16] = Default::default();
        lens.iter().enumerate().for_each(|(symbol, &len)| symbols[usize::from(len)].push(symbol));
        let space: usize = (1..16).map(|len| symbols[len].len() << (15 - len)).sum();
        if space > 1 << 15 { Err(OVERSUBSCRIBED) } else { Ok(Self(symbols)) }
    }
}

struct Decoder<'a> {
    input: &'a [u8],
    bit: usize,
    output: Vec<u8>,
    limit: usize,
}

impl Decoder<'_> {
    fn bits(&mut self, count: usize) -> Result<usize, u8> {
        (0..count).try_fold(0, |value, place| {
            let byte = self.input.get(self.bit / 8).ok_or(NO_END_OF_BLOCK)?;
            let bit = usize::from(byte >> (self.bit % 8) & 1);
            self.bit += 1;
            Ok(value | bit << place)
        })
    }

    fn symbol(&mut self, code: &Code, if_unknown: u8) -> Result<usize, u8> {
        // How far the word so far lies behind the first one of its length.
        let mut rank = 0;
        for symbols in &code.0[1..] {
            rank = 2 * rank + self.bits(1)?;
            match symbols.get(rank) {
                Some(&symbol) => return Ok(symbol),
                None => rank -= symbols.len(),
            }
        }
        Err(if_unknown)
    }

    /// The inverse of the encoder's `Token::ranged`.
    fn ranged(&mut self, index: usize, group_bits: usize) -> Result<usize, u8> {
        let extra_bits = (index >> group_bits).saturating_sub(1);
        Ok((index - (extra_bits << group_bits)) << extra_bits | self.bits(extra_bits)?)
    }

    /// Returns whether it was the final one.
    fn block(&mut self) -> Result<bool, u8> {
        let is_final = self.bits(1)? == 1;
        match self.bits(2)? {
            0 => self.stored()?,
            1 => {
                let lens = [[8; 144].as_slice(), &[9; 112], &[7; 24], &[8; 8]].concat();
                self.coded(&Code::new(&lens)?, &Code::new(&[5; 32])?)?;
            }
            2 => {
                let (litlen, distance) = self.codes()?;
                self.coded(&litlen, &distance)?;
            }
            _ => return Err(BAD_BLOCK_TYPE),
        }
        Ok(is_final)
    }

    fn stored(&mut self) -> Result<(), u8> {
        self.bit = self.bit.next_multiple_of(8);
        let len = self.bits(16)?;
        if self.bits(16)? != len ^ 0xffff {
            return Err(BAD_STORED_LENGTH);
        }
        self.output.extend(self.input[self.bit / 8..].get(..len).ok_or(NO_END_OF_BLOCK)?);
        self.bit += 8 * len;
        Ok(())
    }

    fn codes(&mut self) -> Result<(Code, Code), u8> {
        let (litlens, distances) = (257 + self.bits(5)?, 1 + self.bits(5)?);
        let mut code_lens = [0; 19];
        for &symbol in &CODE_LENGTH_ORDER[..4 + self.bits(4)?] {
            code_lens[symbol] = self.bits(3)? as u8;
        }
        if litlens > 286 || distances > 30 {
            return Err(TOO_MANY_CODES);
        }
        let (code, mut lens) = (Code::new(&code_lens)?, Vec::new());
        while lens.len() < litlens + distances {
            let (len, times) = match self.symbol(&code, BAD_CODE_LENGTH_CODE)? {
                16 => (*lens.last().ok_or(REPEAT_COMES_FIRST)?, 3 + self.bits(2)?),
                17 => (0, 3 + self.bits(3)?),
                18 => (0, 11 + self.bits(7)?),
                len => (len as u8, 1),
            };
            lens.resize(lens.len() + times, len);
        }
        if lens.len() > litlens + distances {
            return Err(WRONG_NUMBER_OF_CODES);
        }
        Ok((Code::new(&lens[..litlens])?, Code::new(&lens[litlens..])?))
    }

    fn coded(&mut self, litlen: &Code, distance: &Code) -> Result<(), u8> {
        while self.output.len() <= self.limit {
            let len = match self.symbol(litlen, BAD_LITLEN)? {
                literal @ ..256 => {
                    self.output.push(literal as u8);
                    continue;
                }
                256 => break,
                symbol @ ..285 => 3 + self.ranged(symbol - 257, 2)?,
                285 => 258,
                _ => return Err(BAD_LITLEN),
            };
            let back = match self.symbol(distance, BAD_DISTANCE)? {
                symbol @ ..30 => 1 + self.ranged(symbol, 1)?,
                _ => return Err(BAD_DISTANCE),
            };
            if back > HISTORY {
                return Err(BEYOND_THE_HISTORY);
            }
            let from = self.output.len().checked_sub(back).ok_or(BEFORE_THE_START)?;
            (from..from + len).for_each(|at| self.output.push(self.output[at]));
        }
        Ok(())
    }
}
