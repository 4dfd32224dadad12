//! Speculative decoding on several threads.
//!
//! The caller's thread reads the [input], [cuts](splitter) it where a member or a block seems to start,
//! and submits the pieces. A [second thread](verifier) follows the true stream with a [cursor]. It accepts
//! a piece that starts exactly at the cursor, and otherwise decodes those bytes itself. The caller's thread
//! then has the unknown bytes of deflate's pieces filled in, and hands the output on [in order](outbox).

mod body;
mod cursor;
mod finder;
mod input;
mod lz4;
mod outbox;
mod pipeline;
mod plan;
mod reader;
mod splitter;
mod stream;
mod sum;
mod verifier;

use std::num::NonZeroU8;

pub use reader::ParallelReader;
pub(super) use stream::{ParallelStream, decodes_in_parallel};

/// Sizes of input are in these units, which shrink so that a fuzzer's small inputs make many pieces.
const KIB: usize = if cfg!(fuzzing) { 1 } else { 1024 };

/// The start or the end of a piece. The splitter only guesses at them, since their patterns also occur by
/// chance, and within stored data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Boundary {
    /// Before a gzip member or a zstd frame.
    Member,
    /// Before a deflate block, which starts after so many bits of the byte before.
    Block(NonZeroU8),
    /// Before an independent block of an LZ4 frame.
    Lz4Block(lz4::Descriptor),
}
