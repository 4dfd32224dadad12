//! The formats that files can have.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wd_comp::Format;

const BGZF: &str = "bgzf";

pub const FORMATS: [Format; 5] =
    [Format::Gzip, Format::Zlib, Format::Deflate, Format::Zstd, Format::Lz4];

/// A format, or the BGZF kind of gzip.
#[derive(Clone, Copy, Debug)]
pub struct FileFormat {
    pub format: Format,
    pub is_bgzf: bool,
}

/// Reads the value of a `--format` option.
pub fn parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(FORMATS.map(Format::name)).try_map(|name| name.parse::<Format>())
}

/// Like [`parser`], with `bgzf` too.
pub fn file_parser() -> impl TypedValueParser<Value = FileFormat> {
    PossibleValuesParser::new(FORMATS.map(Format::name).into_iter().chain([BGZF])).try_map(|name| {
        let is_bgzf = name.eq_ignore_ascii_case(BGZF);
        let format = if is_bgzf { Ok(Format::Gzip) } else { name.parse() };
        format.map(|format| FileFormat { format, is_bgzf })
    })
}
