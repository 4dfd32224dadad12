//! Why an output that was written without an error may not stand in for its source.

use std::path::Path;

use wd_comp::Summary;

use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Changed,
    TrailingGarbage,
    MissingBgzfEnd,
    UnmarkedEnd,
    UncheckedDictionary,
}

impl Doubt {
    /// The gravest one, if there is any.
    pub fn about(summary: Summary, has_changed: bool, has_dictionary: bool) -> Option<Self> {
        [
            (has_changed, Self::Changed),
            (summary.trailing_garbage, Self::TrailingGarbage),
            (summary.missing_bgzf_end, Self::MissingBgzfEnd),
            (summary.end_unmarked, Self::UnmarkedEnd),
            (summary.unchecksummed && has_dictionary, Self::UncheckedDictionary),
        ]
        .into_iter()
        .find_map(|(applies, doubt)| applies.then_some(doubt))
    }

    /// Some doubts hang over every file of their kind. They matter only if the source was to go.
    pub fn check(self, source: &Path, was_to_go: bool) -> Result<()> {
        let cause = match self {
            Self::Changed => "changed while it was read",
            Self::TrailingGarbage => "decompression OK, trailing garbage ignored",
            Self::MissingBgzfEnd => "BGZF's end marker is missing, so it is probably truncated",
            Self::UnmarkedEnd | Self::UncheckedDictionary if !was_to_go => return Ok(()),
            Self::UnmarkedEnd => "its format marks no end, so it may be truncated",
            Self::UncheckedDictionary => "has no checksum to show that the dictionary was right",
        };
        let cause = format!("{cause}{}", if was_to_go { "; not removed" } else { "" });
        Err(match self {
            Self::Changed => Problem::refusal(source, cause),
            _ => Problem::warning(source, cause),
        })
    }
}
