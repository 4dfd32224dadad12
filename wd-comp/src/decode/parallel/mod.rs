//! Speculative decoding on several threads.
//!
//! The caller's thread reads the input, [cuts](splitter) it where a member or an independent chunk
//! seems to start, submits the pieces and writes the output. A [second thread](verifier) tracks the
//! real position in the stream with a [cursor]. It accepts a piece's output if the piece starts
//! exactly at the cursor, and otherwise decodes those bytes itself.

mod body;
mod cursor;
mod peeked;
mod pipeline;
mod plan;
mod reader;
mod splitter;
mod verifier;

pub(super) use peeked::PeekedInput;
pub(super) use pipeline::Pipeline;
pub use reader::ParallelReader;

/// Sizes are in these units, which shrink so that a fuzzer's small inputs make many pieces.
const KIB: usize = if cfg!(fuzzing) { 1 } else { 1024 };

/// A guessed start or end of a piece. The byte pattern may also occur by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Boundary {
    /// Before a gzip member or a zstd frame.
    Member,
    /// After a deflate sync marker.
    Marker,
}
