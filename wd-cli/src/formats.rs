//! The formats that files can have, and their suffixes.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wd_comp::Format;

/// A file name's ending, without the dot.
#[derive(Debug)]
pub struct Suffix {
    pub format: Format,
    pub packed: &'static str,
    /// What takes its place on decompression.
    plain: &'static str,
}

pub const FORMATS: [Format; 5] =
    [Format::Gzip, Format::Zlib, Format::Deflate, Format::Zstd, Format::Lz4];

/// Compression writes the first one of its format.
const SUFFIXES: &[Suffix] = &[
    Suffix { format: Format::Gzip, packed: "gz", plain: "" },
    Suffix { format: Format::Gzip, packed: "tgz", plain: "tar" },
    Suffix { format: Format::Zlib, packed: "zz", plain: "" },
    Suffix { format: Format::Deflate, packed: "deflate", plain: "" },
    Suffix { format: Format::Zstd, packed: "zst", plain: "" },
    Suffix { format: Format::Lz4, packed: "lz4", plain: "" },
];

/// Reads the value of a `--format` option.
pub fn parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(FORMATS.map(Format::name)).try_map(|name| name.parse::<Format>())
}

/// The known suffix that `path` ends in, in any letter case.
pub fn suffix_of(path: &Path) -> Option<&'static Suffix> {
    let extension = path.extension()?;
    SUFFIXES.iter().find(|suffix| extension.eq_ignore_ascii_case(suffix.packed))
}

/// The name of `path` once compressed.
pub fn packed_name(path: &Path, format: Format) -> PathBuf {
    let suffix = SUFFIXES.iter().find(|suffix| suffix.format == format);
    path.with_added_extension(suffix.map_or(format.name(), |suffix| suffix.packed))
}

/// The name of `path` once decompressed, if its suffix is known.
pub fn plain_name(path: &Path) -> Option<PathBuf> {
    // Without their suffix, `..gz` and `...gz` would name directories.
    path.file_stem().filter(|&stem| stem != "." && stem != "..")?;
    Some(path.with_extension(suffix_of(path)?.plain))
}
