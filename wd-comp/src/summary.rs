//! The result of a whole stream.

/// What a stream has done. The flags are set when a stream that is being decoded ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Bytes taken, not counting trailing garbage.
    pub bytes_in: u64,
    /// Bytes given.
    pub bytes_out: u64,
    /// Whether bytes that are no member or frame followed the last one, and were left unread. Only
    /// under [`allow_trailing_data`](crate::CodecBuilder::allow_trailing_data).
    pub trailing_garbage: bool,
    /// Whether BGZF ended without its end marker, so that it is probably cut. Only under
    /// [`allow_missing_bgzf_end`](crate::CodecBuilder::allow_missing_bgzf_end).
    pub missing_bgzf_end: bool,
    /// Whether the input ended in a legacy LZ4 frame with no length behind it. That format has no
    /// end mark, so nothing shows whether it was cut between two blocks.
    pub end_unmarked: bool,
    /// Whether some of the decoded data had no checksum: raw deflate, or a zstd or LZ4 frame
    /// without a content checksum. Damage or a wrong dictionary may then have gone unnoticed.
    pub unchecksummed: bool,
}
