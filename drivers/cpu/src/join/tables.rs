//! Tables that tell how many bits to skip, without saying what the bits mean.

use super::JoinError;
use super::bits::PEEK_BITS;
use super::code::{Code, MAX_CODE_BITS};
use super::header::CodeLengths;

const INDEX_BITS: usize = 11;
const TABLE_SIZE: usize = 1 << INDEX_BITS;
const END_OF_BLOCK: usize = 256;

/// How many [`Tables::stride`]s one peek has bits for.
pub(super) const STRIDES_PER_PEEK: usize = 3;
/// The last stride of a peek needs only its index, not the bits it skips.
const MAX_STRIDE_BITS: u8 = ((PEEK_BITS - INDEX_BITS) / (STRIDES_PER_PEEK - 1)) as u8;

/// The code that the next symbol is in. The value is its offset in a table.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub(super) enum Alphabet {
    LitLen = 0,
    Distance = TABLE_SIZE as u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(4))]
pub(super) struct Step {
    /// The bits taken by codewords and their extra bits. Zero is a stall.
    pub(super) skip: u8,
    /// How much of an index must be left for this step to join the one before:
    /// its codeword, or more if the pair could exceed `MAX_STRIDE_BITS`.
    index_bits: u8,
    pub(super) next: Alphabet,
}

impl Step {
    /// Goes nowhere, so that a run of steps needs only one check, at its end.
    const fn stall(alphabet: Alphabet) -> Self {
        Self { skip: 0, index_bits: INDEX_BITS as u8, next: alphabet }
    }

    /// Stalls on the end of the block and on reserved symbols.
    #[inline(always)]
    fn over(alphabet: Alphabet, symbol: usize, code_bits: usize) -> Self {
        let (extra_bits, next) = match (alphabet, symbol) {
            (Alphabet::LitLen, 0..=255) => (0, Alphabet::LitLen),
            (Alphabet::LitLen, 257..261 | 285) => (0, Alphabet::Distance),
            (Alphabet::LitLen, 261..285) => ((symbol - 261) / 4, Alphabet::Distance),
            (Alphabet::Distance, 0..30) => ((symbol / 2).saturating_sub(1), Alphabet::LitLen),
            _ => return Self::stall(alphabet),
        };
        let skip = (code_bits + extra_bits) as u8;
        let overhang = MAX_STRIDE_BITS - INDEX_BITS as u8;
        Self { skip, index_bits: skip.saturating_sub(overhang).max(code_bits as u8), next }
    }
}

/// Why a walk cannot go on.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    EndOfBlock { code_bits: usize },
    Invalid,
}

pub(super) struct Tables {
    /// One symbol per entry, for both alphabets.
    singles: [Step; 2 * TABLE_SIZE],
    /// The same, but with two symbols wherever the index determines both.
    strides: [Step; 2 * TABLE_SIZE],
    litlen: Code,
    distance: Code,
}

impl Tables {
    pub(super) fn new() -> Self {
        Self {
            singles: [Step::stall(Alphabet::LitLen); 2 * TABLE_SIZE],
            strides: [Step::stall(Alphabet::LitLen); 2 * TABLE_SIZE],
            litlen: Code::EMPTY,
            distance: Code::EMPTY,
        }
    }

    pub(super) fn build(&mut self, lengths: &CodeLengths) -> Result<(), JoinError> {
        self.litlen = Code::new(lengths.litlen())?;
        self.distance = Code::new(lengths.distance())?;
        let (litlen, distance) = self.singles.split_at_mut(TABLE_SIZE);
        fill_singles(litlen, &self.litlen, Alphabet::LitLen);
        fill_singles(distance, &self.distance, Alphabet::Distance);
        self.fill_strides();
        Ok(())
    }

    fn fill_strides(&mut self) {
        self.strides[TABLE_SIZE..].copy_from_slice(&self.singles[TABLE_SIZE..]);
        for bits in 0..TABLE_SIZE {
            let first = self.singles[bits];
            let second = self.singles[index(first.next, bits as u64 >> first.skip)];
            let fits = first.skip + second.index_bits <= INDEX_BITS as u8;
            let nothing = Step::stall(first.next);
            let second = std::hint::select_unpredictable(fits, second, nothing);
            self.strides[bits].skip = first.skip + second.skip;
            self.strides[bits].next = second.next;
        }
    }

    /// Steps over the one or two symbols that `bits` starts with, or stalls.
    #[inline(always)]
    pub(super) fn stride(&self, alphabet: Alphabet, bits: u64) -> &Step {
        // Offsetting the base, not the index, shortens the chain through `bits`.
        &self.strides[alphabet as usize..][bits as usize % TABLE_SIZE]
    }

    /// Steps over exactly one symbol.
    #[inline(always)]
    pub(super) fn single(&self, alphabet: Alphabet, bits: u64) -> Result<Step, Stop> {
        match self.singles[index(alphabet, bits)] {
            Step { skip: 0, .. } => self.decode(alphabet, bits),
            step => Ok(step),
        }
    }

    #[cold]
    fn decode(&self, alphabet: Alphabet, bits: u64) -> Result<Step, Stop> {
        let code = match alphabet {
            Alphabet::LitLen => &self.litlen,
            Alphabet::Distance => &self.distance,
        };
        let (symbol, code_bits) = code.decode(bits).ok_or(Stop::Invalid)?;
        match Step::over(alphabet, symbol, code_bits) {
            _ if symbol == END_OF_BLOCK => Err(Stop::EndOfBlock { code_bits }),
            Step { skip: 0, .. } => Err(Stop::Invalid),
            step => Ok(step),
        }
    }
}

#[inline(always)]
fn index(alphabet: Alphabet, bits: u64) -> usize {
    alphabet as usize | (bits as usize % TABLE_SIZE)
}

#[inline(always)]
fn fill_singles(table: &mut [Step], code: &Code, alphabet: Alphabet) {
    let stall = Step::stall(alphabet);
    let entry = |symbol, length| match Step::over(alphabet, symbol, length) {
        step if step.skip <= MAX_STRIDE_BITS => step,
        _ => stall,
    };
    code.fill(table, stall, entry);

    // Codewords longer than the index need no second lookup if all that share
    // an index take the same step, as most rare literals do. They are adjacent.
    for length in INDEX_BITS + 1..=MAX_CODE_BITS {
        let sharing = 1 << (length - INDEX_BITS);
        let (mut run, mut run_length) = (None, 0);
        for (symbol, codeword) in code.codewords(length) {
            let (slot, step) = (codeword % TABLE_SIZE, entry(symbol, length));
            if run != Some((slot, step)) {
                (run, run_length) = (Some((slot, step)), 0);
            }
            run_length += 1;
            if run_length == sharing {
                table[slot] = step;
            }
        }
    }
}
