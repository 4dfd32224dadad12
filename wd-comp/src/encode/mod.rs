//! Writing streams.

mod adapters;
mod bgzf;
mod chunked;
mod compressor;
mod cuts;
mod framing;
mod overlap;
mod piece;
mod segment;
mod spread;
mod stepped;
mod writer;

pub use adapters::{CompressingReader, Encoder};
pub use segment::SegmentOutput;
pub use writer::Writer;

/// How much of what it has been given a stream must have written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flush {
    /// As much as suits it.
    None,
    /// All, so that a reader can decode everything so far.
    Sync,
    /// All, and nothing later refers to anything earlier. In zstd this starts a new frame, so a
    /// zstd stream with a [content size](crate::Codec::with_content_size) refuses it.
    Full,
    /// All, and the stream's end.
    Finish,
}
