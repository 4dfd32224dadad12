//! Which data may go to libdeflate, which accepts some that zlib refuses:
//!
//! - the reserved symbols, 286 and 287 for lengths and 30 and 31 for distances, which it reads as
//!   their neighbours;
//! - dynamic headers that count those symbols;
//! - the spare codewords of a code that has one codeword or none.
//!
//! It does not tell where blocks begin, so only the first can be inspected.

use crate::join::CodeLengths;

const FINAL: u8 = 1;
const DYNAMIC: u8 = 2;
/// The most that HLIT and HDIST may be.
const HIGHEST_COUNT: u8 = 29;

/// Whether the first block of `body` has no way to name a reserved symbol. That will do where a
/// checksum catches the wrong bytes that a later block may give.
#[inline(always)]
pub(super) fn begins_strictly(body: &[u8]) -> bool {
    let &[first, second, ..] = body else { return false };
    first >> 1 & 3 == DYNAMIC && first >> 3 <= HIGHEST_COUNT && second & 31 <= HIGHEST_COUNT
}

/// Whether libdeflate is sure to judge `body` as zlib does: it is one block, with complete codes
/// and no reserved symbol.
#[inline(never)]
pub(super) fn is_strict(body: &[u8]) -> bool {
    begins_strictly(body)
        && body[0] & FINAL != 0
        && CodeLengths::of_first_block(body).is_some_and(|lengths| lengths.are_complete())
}
