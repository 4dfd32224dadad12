//! Reasons to keep a source file, although its output was written without an error.

use std::path::Path;

use wd_comp::Summary;

use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeepReason {
    Changed,
    TrailingGarbage,
    MoreZipMembers,
    MissingBgzfEnd,
    UnmarkedEnd,
    UncheckedDictionary,
}

impl KeepReason {
    /// The most serious reason that applies, if any.
    pub fn find(summary: Summary, has_changed: bool, has_dictionary: bool) -> Option<Self> {
        [
            (has_changed, Self::Changed),
            (summary.trailing_garbage, Self::TrailingGarbage),
            (summary.missing_bgzf_end, Self::MissingBgzfEnd),
            (summary.end_unmarked, Self::UnmarkedEnd),
            (summary.unchecksummed && has_dictionary, Self::UncheckedDictionary),
        ]
        .into_iter()
        .find_map(|(applies, keep_reason)| applies.then_some(keep_reason))
    }

    /// Returns the warning for this reason. Some reasons apply to every file of their kind, so they
    /// are reported only if the source would have been removed.
    pub fn check(self, source: &Path, would_remove: bool) -> Result<()> {
        let cause = match self {
            Self::Changed => "changed while it was read",
            Self::TrailingGarbage => "decompression OK, trailing garbage ignored",
            Self::MoreZipMembers => "has more than one entry; the rest is ignored",
            Self::MissingBgzfEnd => "BGZF's end marker is missing, so it is probably truncated",
            Self::UnmarkedEnd | Self::UncheckedDictionary if !would_remove => return Ok(()),
            Self::UnmarkedEnd => "its format marks no end, so it may be truncated",
            Self::UncheckedDictionary => "has no checksum to show that the dictionary was right",
        };
        let cause = format!("{cause}{}", if would_remove { "; not removed" } else { "" });
        Err(match self {
            Self::Changed => Problem::refusal(source, cause),
            _ => Problem::warning(source, cause),
        })
    }
}
