//! The compression operation: what `wd-comp` asks and compression drivers answer.

#[doc(hidden)]
pub mod deflate;
mod format;
mod header;
#[doc(hidden)]
pub mod piece;
#[doc(hidden)]
pub mod segment;
mod setup;
mod verify;
mod zstd_header;

use std::num::NonZeroU8;

pub use format::{Format, Sequel};
pub use header::HeaderParser;
pub use setup::{Dictionary, Setup};
pub use zstd_header::ZstdHeader;

use crate::{
    Buffer, Operation, OperationNames, Outcome, Request,
    driver::{Call, Compute},
};

/// The compression operation.
#[derive(Clone, Copy, Debug)]
pub struct Compression;

/// The names by which settings refer to compression.
pub const NAMES: OperationNames = OperationNames {
    lanes: Compression::LANES,
    variable_prefix: Some("WD_COMP"),
    lanes_in_variables: &["comp", "decomp"],
};

/// What one request asks for.
///
/// The hidden variants are the steps of which `wd-comp` makes streams, and may change in any release.
/// A driver refuses those that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Compress all input into one whole stream.
    Compress,
    /// Decompress all input: every member or frame, by the rules of [`Format::sequel`].
    Decompress,
    /// Compress all input into a piece of a longer stream: no header, no trailer, no reference to
    /// other pieces. Deflate data uses no dictionary, ends with an empty, non-final stored block and reports
    /// [`Detail::checksum`]. LZ4 data is frame blocks of at most [`LZ4_CHUNK_BLOCK`] input bytes.
    Chunk,
    /// One step of decoding a stream. It stops at the end of a member or frame and reports
    /// [`Detail::ended`]; the next step begins a new one.
    #[doc(hidden)]
    Decode,
    /// One step of encoding a stream. The encoder may hold output back. In a stream, deflate data
    /// has no header and no trailer.
    #[doc(hidden)]
    Encode,
    /// Like `Encode`, with all output given. Repeat it until it reports [`Detail::ended`].
    #[doc(hidden)]
    SyncFlush,
    /// Like `SyncFlush`, and nothing later refers to anything earlier.
    #[doc(hidden)]
    FullFlush,
    /// Like `SyncFlush`, with the stream's end.
    #[doc(hidden)]
    Finish,
    /// A first step, with no input, that lets the encoder use [`Setup::stream_threads`].
    #[doc(hidden)]
    Spread,
    /// Decode whole gzip members, or zstd or LZ4 frames, from the start of the input, and stop with no error
    /// before the first that is damaged, cut short or too large.
    #[doc(hidden)]
    DecodeMembers,
    /// Decode a [`piece`]: as many whole, non-final deflate blocks as the input holds and the room takes.
    /// It reports [`Detail::boundary`], and the [`Detail::checksum`] of the tail.
    #[doc(hidden)]
    DecodePiece,
    /// Like `Decode`, for deflate data with no header and no trailer. It reports each step's
    /// [`Detail::checksum`], and [`Detail::boundary`].
    #[doc(hidden)]
    Inflate,
    /// A step before the first input of a zstd frame. Its input is the length that the frame will
    /// have, as 8 little-endian bytes. The encoder states it, and sizes its state to it.
    #[doc(hidden)]
    Pledge,
    /// Like `Chunk`, for the deflate family. The first [`CHUNK_HISTORY`] bytes of its input are what
    /// comes before the piece: matches may refer to them, but they are neither written nor part of
    /// [`Detail::checksum`]. They count as consumed.
    #[doc(hidden)]
    PrimedChunk,
    /// Turn the symbols of a [`piece`] into bytes, and report their [`Detail::checksum`].
    #[doc(hidden)]
    Resolve,
    /// A step that moves the stream of an `Inflate` to the start of another block. Its input is a
    /// [`piece::prefix`], and then the window.
    #[doc(hidden)]
    Resume,
    /// Compress a [`segment`] of a raw deflate stream, at a level from 1 to 9 and with the whole window.
    /// A final one reports the end of its last block as [`Detail::boundary`].
    #[doc(hidden)]
    Segment,
}

/// The most input that one LZ4 block of a [`Task::Chunk`] may hold.
pub const LZ4_CHUNK_BLOCK: usize = 1 << 20;

/// The bytes of history that start the input of a [`Task::PrimedChunk`]: all that deflate can reach.
#[doc(hidden)]
pub const CHUNK_HISTORY: usize = 32 << 10;

/// What a compression request reports beside its byte counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Detail {
    /// A chunk's own CRC-32 for gzip or Adler-32 for zlib, else 0.
    pub checksum: u32,
    /// Whether a stream step reached the end of a member or frame, with all output delivered.
    pub ended: bool,
    /// If it stopped between two deflate blocks, within the last byte that it has consumed: how many
    /// bits of that byte come before the next block, from 1 to 8.
    #[doc(hidden)]
    pub boundary: Option<NonZeroU8>,
    /// Whether the input may end here though the frame has not: legacy LZ4 has no end mark.
    pub may_end: bool,
    /// Whether, at such a place, the frame's decoded length has just been read, which shows that
    /// it is whole.
    pub has_length: bool,
}

impl Operation for Compression {
    type Setup = Setup;
    type Task = Task;
    type Detail = Detail;

    const KINDS: &'static [Task] = &[
        Task::Compress,
        Task::Decompress,
        Task::Chunk,
        Task::Decode,
        Task::Encode,
        Task::SyncFlush,
        Task::FullFlush,
        Task::Finish,
        Task::Spread,
        Task::DecodeMembers,
        Task::DecodePiece,
        Task::Inflate,
        Task::Pledge,
        Task::PrimedChunk,
        Task::Resolve,
        Task::Resume,
        Task::Segment,
    ];
    const LANES: &'static [&'static str] = &["compress", "decompress"];

    #[inline]
    fn kind(task: Task) -> usize {
        task as usize
    }

    #[inline]
    fn lane(task: Task) -> usize {
        usize::from(matches!(
            task,
            Task::Decompress
                | Task::Decode
                | Task::DecodeMembers
                | Task::DecodePiece
                | Task::Inflate
                | Task::Resolve
                | Task::Resume
        ))
    }

    #[inline]
    fn may_leave_input(task: Task) -> bool {
        matches!(
            task,
            Task::Decode
                | Task::Encode
                | Task::SyncFlush
                | Task::FullFlush
                | Task::Finish
                | Task::DecodeMembers
                | Task::DecodePiece
                | Task::Inflate
        )
    }

    fn largest_size(_: Task, src_len: usize, dst_len: usize) -> usize {
        // Deflate expands data about a thousandfold at most, so a larger destination does not mean
        // more work.
        src_len.max(dst_len.min(src_len.saturating_mul(1024)))
    }

    fn bound(setup: &Setup, task: Task, src_len: usize) -> Option<usize> {
        match task {
            Task::Compress | Task::Chunk => Some(setup.format.bound(src_len)),
            Task::PrimedChunk => Some(setup.format.bound(src_len.saturating_sub(CHUNK_HISTORY))),
            _ => None,
        }
    }

    fn verify(
        call: Call<'_, Self>,
        outcome: &Outcome<Self>,
        reference: &dyn Compute<Self>,
    ) -> bool {
        verify::is_correct(call, outcome, reference)
    }

    fn verify_on_device(
        call: Call<'_, Self>,
        outcome: &Outcome<Self>,
        device: &dyn Compute<Self>,
    ) -> bool {
        verify::is_correct_on_device(call, outcome, device)
    }
}

impl Outcome<Compression> {
    /// The outcome of a [`Task::Chunk`].
    pub fn chunk(consumed: usize, produced: usize, checksum: u32) -> Self {
        Self { consumed, produced, detail: Detail { checksum, ..Detail::default() } }
    }

    /// The outcome of one step of a stream.
    pub fn step(consumed: usize, produced: usize, ended: bool) -> Self {
        Self { consumed, produced, detail: Detail { ended, ..Detail::default() } }
    }
}

impl Request<Compression> {
    /// A request to compress `src` into `dst`.
    #[inline]
    pub fn compress(src: impl Into<Buffer>, dst: impl Into<Buffer>) -> Self {
        Self::new(Task::Compress, src, dst)
    }

    /// A request to decompress `src` into `dst`.
    #[inline]
    pub fn decompress(src: impl Into<Buffer>, dst: impl Into<Buffer>) -> Self {
        Self::new(Task::Decompress, src, dst)
    }
}
