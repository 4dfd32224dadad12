//! Deflate's levels 2 to 6 for the chunks of a stream, on x86-64 with AVX2.
//!
//! It is faster than libdeflate at about the same size, and ends a chunk on a sync marker, which
//! spares the pass in [`crate::join`]. Its output depends only on the input and the level.

mod avx2;
mod bits;
mod block;
mod costs;
mod counts;
mod header;
mod huffman;
mod parser;
mod search;
mod symbols;
#[cfg(test)]
mod tests;
mod window;

use std::ops::RangeInclusive;

use avx2::Avx2;
use bits::Writer;
use costs::Costs;
use counts::Counts;
use parser::{MOST_AT_ONCE, MOST_TOKENS, Parser};
use symbols::Token;
use window::Window;

/// After about this many tokens, costs are estimated anew and a block may end.
const PIECE: usize = 1536;

type Advance = fn(&mut Parser<'_>, &Costs);

/// Tables that one thread reuses. Nothing is allocated after [`ChunkEncoder::new`].
pub(crate) struct ChunkEncoder {
    cpu: Avx2,
    window: Box<Window>,
    tokens: Box<[Token; MOST_TOKENS]>,
}

impl ChunkEncoder {
    pub(crate) const LEVELS: RangeInclusive<i32> = 2..=6;

    /// `None` if the CPU lacks the instructions.
    pub(crate) fn new() -> Option<Self> {
        let cpu = Avx2::detect()?;
        let tokens = vec![Token::default(); MOST_TOKENS].try_into().ok()?;
        Some(Self { cpu, window: Window::new(), tokens })
    }

    /// Writes blocks that are not final, then the sync marker. `None` if they do not fit.
    pub(crate) fn compress(&mut self, level: i32, src: &[u8], dst: &mut [u8]) -> Option<usize> {
        let advance: Advance = match level {
            ..=3 => |parser, costs| parser.advance::<2, 1>(costs),
            4 | 5 => |parser, costs| parser.advance::<4, 2>(costs),
            _ => |parser, costs| parser.advance::<6, 3>(costs),
        };
        let parser = Parser::new(self.cpu, src, &mut self.window, &mut self.tokens);
        let mut out = Writer::new(dst);
        self.cpu.run(
            #[inline(always)]
            || write_blocks(src, parser, advance, &mut out),
        );
        block::store_one(&[], &mut out);
        out.finish()
    }
}

/// Adds piece after piece to a block, until one would do better with codes of its own.
#[inline(always)]
fn write_blocks(src: &[u8], mut parser: Parser<'_>, advance: Advance, out: &mut Writer<'_>) {
    let (mut block, mut block_bits, mut block_start) = (Counts::NONE, 0, 0);
    let mut costs = Costs::guess();
    while parser.parsed < src.len() && !out.has_overflowed() {
        let (block_tokens, block_end) = (parser.token_count, parser.parsed);
        while parser.parsed < src.len() && parser.token_count < block_tokens + PIECE {
            advance(&mut parser, &costs);
        }
        let new_tokens = block_tokens..parser.token_count;
        let piece = Counts::of(&parser.tokens[new_tokens.clone()]);
        let joined = block.plus(&piece);
        let (piece_bits, joined_bits) = (piece.estimate(), joined.estimate());
        let is_full = parser.token_count + PIECE + MOST_AT_ONCE > MOST_TOKENS;
        if is_full || (block_tokens > 0 && joined_bits > block_bits + piece_bits) {
            block::write(&src[block_start..block_end], &parser.tokens[..block_tokens], &block, out);
            parser.token_count = new_tokens.len();
            parser.tokens.copy_within(new_tokens, 0);
            (block, block_bits, block_start) = (piece, piece_bits, block_end);
        } else {
            (block, block_bits) = (joined, joined_bits);
        }
        costs = Costs::after(&block);
    }
    if parser.token_count > 0 {
        let plain = &src[block_start..parser.parsed];
        block::write(plain, &parser.tokens[..parser.token_count], &block, out);
    }
}
