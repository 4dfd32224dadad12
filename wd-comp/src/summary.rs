//! The result of a whole stream.

/// What a stream has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Bytes taken, not counting trailing garbage.
    pub bytes_in: u64,
    /// Bytes given.
    pub bytes_out: u64,
    /// Whether bytes that are not gzip followed the last gzip member. Like GNU gzip, wd writes
    /// everything before them and leaves the rest unread.
    pub trailing_garbage: bool,
}
