//! Block headers (RFC 1951, sections 3.2.4 to 3.2.7).

use super::JoinError;
use super::bits::Reader;
use super::code::{Code, MAX_SYMBOLS};

const MAX_DISTANCE_SYMBOLS: usize = 32;
const MAX_PRECODE_BITS: usize = 7;
const PRECODE_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// Where the stored block ends whose BTYPE was just read.
pub(super) fn stored_block_end(reader: &mut Reader) -> Result<usize, JoinError> {
    reader.align_to_byte();
    let len = reader.take(16);
    if reader.take(16) != len ^ 0xffff {
        return Err(JoinError::Malformed);
    }
    Ok(reader.position() + len * 8)
}

/// The codeword lengths of a block's literal/length code and distance code.
pub(super) struct CodeLengths {
    lengths: [u8; MAX_SYMBOLS + MAX_DISTANCE_SYMBOLS],
    litlen_count: usize,
    total_count: usize,
}

impl CodeLengths {
    pub(super) fn fixed() -> Self {
        let lengths = std::array::from_fn(|symbol| match symbol {
            0..144 | 280..MAX_SYMBOLS => 8,
            144..256 => 9,
            256..280 => 7,
            _ => 5,
        });
        Self { lengths, litlen_count: MAX_SYMBOLS, total_count: lengths.len() }
    }

    /// Parses the header of the dynamic block whose BTYPE was just read.
    pub(super) fn read(reader: &mut Reader) -> Result<Self, JoinError> {
        let litlen_count = 257 + reader.take(5);
        let total_count = litlen_count + 1 + reader.take(5);
        let precode = read_precode(reader)?;

        let mut lengths = [0; MAX_SYMBOLS + MAX_DISTANCE_SYMBOLS];
        let mut filled = 0;
        while filled < total_count {
            let (symbol, code_bits) = precode[reader.peek(MAX_PRECODE_BITS)];
            reader.skip(code_bits.into());
            let (length, repeats) = match symbol {
                0..16 => {
                    lengths[filled] = symbol;
                    filled += 1;
                    continue;
                }
                16 if filled > 0 => (lengths[filled - 1], 3 + reader.take(2)),
                17 => (0, 3 + reader.take(3)),
                18 => (0, 11 + reader.take(7)),
                _ => return Err(JoinError::Malformed),
            };
            lengths[filled..total_count]
                .get_mut(..repeats)
                .ok_or(JoinError::Malformed)?
                .fill(length);
            filled += repeats;
        }
        Ok(Self { lengths, litlen_count, total_count })
    }

    pub(super) fn litlen(&self) -> &[u8] {
        &self.lengths[..self.litlen_count]
    }

    pub(super) fn distance(&self) -> &[u8] {
        &self.lengths[self.litlen_count..self.total_count]
    }
}

/// A table of symbols and codeword lengths for the code that packs the lengths.
fn read_precode(reader: &mut Reader) -> Result<[(u8, u8); 1 << MAX_PRECODE_BITS], JoinError> {
    const INVALID: (u8, u8) = (u8::MAX, 0);
    let mut lengths = [0; PRECODE_ORDER.len()];
    let count = 4 + reader.take(4);
    for &symbol in &PRECODE_ORDER[..count] {
        lengths[symbol] = reader.take(3) as u8;
    }
    let mut table = [INVALID; 1 << MAX_PRECODE_BITS];
    Code::new(&lengths)?.fill(&mut table, INVALID, |symbol, length| (symbol as u8, length as u8));
    Ok(table)
}
