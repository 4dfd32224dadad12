//! What output files are called.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use wd_comp::Format;

use super::FileArgs;
use crate::{
    problem::{Problem, Result},
    program::{Family, Program},
};

/// A file name's ending.
#[derive(Clone, Copy, Debug)]
pub struct Suffix<'a> {
    pub format: Format,
    pub packed: &'a [u8],
    /// What takes its place on decompression.
    plain: &'a [u8],
    /// The first that knows it.
    family: Family,
}

const fn suffix(
    format: Format,
    packed: &'static str,
    plain: &'static str,
    family: Family,
) -> Suffix<'static> {
    Suffix { format, packed: packed.as_bytes(), plain: plain.as_bytes(), family }
}

/// Compression writes the first one of its format. Letter case does not count, so `.z` covers `.Z`.
const SUFFIXES: &[Suffix] = &[
    suffix(Format::Gzip, ".gz", "", Family::Gzip),
    suffix(Format::Gzip, ".z", "", Family::Gzip),
    suffix(Format::Gzip, "-z", "", Family::Gzip),
    suffix(Format::Gzip, "-gz", "", Family::Gzip),
    suffix(Format::Gzip, "_z", "", Family::Gzip),
    suffix(Format::Gzip, ".tgz", ".tar", Family::Gzip),
    suffix(Format::Gzip, ".taz", ".tar", Family::Gzip),
    suffix(Format::Gzip, ".bgz", "", Family::Wd),
    suffix(Format::Gzip, ".bgzf", "", Family::Wd),
    suffix(Format::Zlib, ".zz", "", Family::Pigz),
    suffix(Format::Zlib, "-zz", "", Family::Pigz),
    suffix(Format::Deflate, ".deflate", "", Family::Wd),
    suffix(Format::Zstd, ".zst", "", Family::Wd),
    suffix(Format::Zstd, ".zstd", "", Family::Wd),
    suffix(Format::Zstd, ".tzst", ".tar", Family::Wd),
    suffix(Format::Lz4, ".lz4", "", Family::Wd),
    suffix(Format::Lz4, ".tlz4", ".tar", Family::Wd),
];

const ZIP: Suffix = suffix(Format::Gzip, ".zip", "", Family::Pigz);

/// The known suffixes, with the one from `-S` first.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    chosen: Option<Suffix<'a>>,
    format: Format,
    family: Family,
    takes_zip: bool,
}

impl<'a> Names<'a> {
    pub fn new(args: &'a FileArgs) -> Result<Self> {
        let (chosen, format) = (args.suffix.as_deref().map(OsStr::as_bytes), args.default_format());
        if chosen.is_some_and(|suffix| suffix.is_empty() || suffix.contains(&b'/')) {
            return Err(Problem::Error("invalid suffix: it is empty or holds a slash".into()));
        }
        let family = Program::current().family;
        Ok(Self {
            chosen: chosen.map(|packed| Suffix { format, packed, plain: b"", family }),
            format,
            family: if args.chosen_format().is_some() { Family::Wd } else { family },
            // Those who walk a tree with wd do not expect it to unpack and remove their archives.
            takes_zip: family == Family::Pigz || !(args.compresses() || args.recursive),
        })
    }

    fn all(self) -> impl Iterator<Item = Suffix<'a>> {
        let known = SUFFIXES.iter().copied().chain(self.takes_zip.then_some(ZIP));
        self.chosen.into_iter().chain(known.filter(move |suffix| suffix.family <= self.family))
    }

    /// The longest known suffix that `path` ends in, in any letter case.
    pub fn suffix_of(self, path: &Path) -> Option<Suffix<'a>> {
        let name = last_part(path.as_os_str().as_bytes());
        let fits = |suffix: &Suffix| {
            let (stem, ending) = name.split_at(name.len().saturating_sub(suffix.packed.len()));
            ending.eq_ignore_ascii_case(suffix.packed) && names_a_file(stem)
        };
        self.all().filter(fits).max_by_key(|suffix| suffix.packed.len())
    }

    /// The file name of `path` once compressed.
    pub fn packed(self, path: &Path) -> OsString {
        let suffix = self.all().find(|suffix| suffix.format == self.format);
        joined(last_part(path.as_os_str().as_bytes()), suffix.map_or(b"", |suffix| suffix.packed))
    }

    /// The file name of `path` once decompressed, if its suffix is known.
    pub fn plain(self, path: &Path) -> Option<OsString> {
        let (name, suffix) = (last_part(path.as_os_str().as_bytes()), self.suffix_of(path)?);
        Some(joined(&name[..name.len() - suffix.packed.len()], suffix.plain))
    }

    /// The file names that a user who left out the suffix may have meant.
    pub fn completions(self, path: &Path) -> impl Iterator<Item = OsString> {
        let name = last_part(path.as_os_str().as_bytes());
        let suffixes =
            self.all().filter(move |suffix| suffix.plain.is_empty() && names_a_file(name));
        let suffixes =
            suffixes.map(|suffix| suffix.packed).chain(names_a_file(name).then_some(&b".Z"[..]));
        suffixes.map(move |suffix| joined(name, suffix))
    }
}

/// The part of a header's name that is safe to create beside `source`.
pub fn restored<'a>(stored: &'a [u8], source: &Path) -> Option<&'a OsStr> {
    let name = OsStr::from_bytes(last_part(stored));
    (names_a_file(name.as_bytes()) && Some(name) != source.file_name()).then_some(name)
}

fn last_part(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

fn names_a_file(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
}

fn joined(stem: &[u8], suffix: &[u8]) -> OsString {
    OsString::from_vec([stem, suffix].concat())
}
