//! Decoding ahead of the verified stream, on several threads.
//!
//! The caller's thread reads, [cuts](splitter) the input where a member or an independent chunk
//! seems to start, submits the pieces and writes. A [second thread](verifier) follows the true
//! stream with a [cursor]. It takes a piece's output if the piece starts just where the
//! cursor stands, and otherwise decodes those bytes itself.

mod body;
mod cursor;
mod opening;
mod pipeline;
mod plan;
mod reader;
mod splitter;
mod verifier;

pub(super) use opening::Opening;
pub(super) use pipeline::Pipeline;
pub use reader::ParallelReader;

/// Sizes are in these units, which shrink so that a fuzzer's small inputs make many pieces.
const KIB: usize = if cfg!(fuzzing) { 1 } else { 1024 };

/// Where a piece starts or ends, if the bytes there are what they seem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    /// Before a gzip member or a zstd frame.
    Member,
    /// Behind a deflate sync marker.
    Marker,
}
