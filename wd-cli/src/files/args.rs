//! The options of `wd compress` and `wd decompress`.

use std::{ffi::OsString, path::PathBuf};

use clap::{ArgAction, Args};
use wd_comp::Format;

use crate::{
    engine::EngineArgs,
    formats::{self, FileFormat},
    program::{Family, Program},
};

/// pigz's block size, which `-i` brings with it.
const INDEPENDENT_KIB: usize = 128;

#[derive(Debug, Args)]
#[command(version, display_name = "wd", args_override_self = true, infer_long_args = true)]
#[group(skip)]
pub struct FileArgs {
    /// With none, or with -, read stdin and write stdout
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub files: Vec<PathBuf>,
    /// Write to stdout and keep the files
    #[arg(short = 'c', long, alias = "to-stdout")]
    pub stdout: bool,
    /// Write to this file and keep the input, of which there must be one
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["stdout", "recursive", "list", "test"])]
    pub output: Option<PathBuf>,
    /// Decompress
    #[arg(short, long, alias = "uncompress")]
    pub decompress: bool,
    /// Overwrite output, accept links and terminals; with -cd, copy data that is not compressed
    #[arg(short, long)]
    pub force: bool,
    /// Keep the files
    // gzip takes these abbreviations, which --key-file and --remote would make ambiguous.
    #[arg(short, long, aliases = ["k", "ke"])]
    pub keep: bool,
    /// List the sizes of compressed files
    #[arg(short, long)]
    pub list: bool,
    /// Do not store or restore the name and time, and write the same bytes on any machine; the default to decompress
    #[arg(short, long, overrides_with = "name")]
    pub no_name: bool,
    /// Store or restore the name and time; the default to compress
    #[arg(short = 'N', long)]
    pub name: bool,
    /// Do not store or restore the time
    #[arg(short = 'm', long)]
    pub no_time: bool,
    /// Store or restore the time
    #[arg(short = 'M', long)]
    pub time: bool,
    /// Show no warnings and no progress
    #[arg(short, long, alias = "silent", overrides_with = "verbose")]
    pub quiet: bool,
    /// Work through directories, without following links
    #[arg(short, long, alias = "re")]
    pub recursive: bool,
    /// The suffix of compressed files, in place of the format's
    #[arg(short = 'S', long, value_name = "SUF", allow_hyphen_values = true)]
    pub suffix: Option<OsString>,
    /// Sync each output, even if no source is removed
    #[arg(short = 'Y', long)]
    pub synchronous: bool,
    /// Check compressed files and write nothing
    #[arg(short, long)]
    pub test: bool,
    /// Tell each file's name and how much was saved
    #[arg(short, long)]
    pub verbose: bool,
    /// The level to compress at, also written as in -1, -9 or -19
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub level: Option<i32>,
    /// Level 1
    #[arg(long, overrides_with = "level")]
    pub fast: bool,
    /// Level 9; 19 for zstd and 12 for lz4
    #[arg(long, overrides_with_all = ["level", "fast"])]
    pub best: bool,
    /// The format [default: gzip to compress, detected to decompress]
    #[arg(long, value_parser = formats::file_parser(), ignore_case = true)]
    pub format: Option<FileFormat>,
    /// The same as --format zlib
    #[arg(short, long, overrides_with = "format")]
    pub zlib: bool,
    /// Make the output change only near an edit of the input, so that rsync sends little
    #[arg(short = 'R', long)]
    pub rsyncable: bool,
    /// Compress in chunks of this many KiB, from 32 to 131072 [default: 512]
    #[arg(short, long, alias = "bits", value_name = "KIB")]
    pub blocksize: Option<usize>,
    /// Keep each chunk from referring to earlier ones, so that those after damage can be recovered
    #[arg(short, long)]
    pub independent: bool,
    /// Find long matches in a zstd window of 2^N bytes, or read such a frame [default: 27]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "27")]
    #[arg(value_parser = clap::value_parser!(u8).range(10..=31))]
    pub long: Option<u8>,
    /// The same as -p, where 0 means one per CPU
    #[arg(short = 'T', value_name = "N", overrides_with = "threads")]
    pub zstd_threads: Option<usize>,
    /// A preset dictionary of up to 2 GiB, which the reader needs too
    #[arg(short = 'D', long, value_name = "FILE")]
    pub dict: Option<PathBuf>,
    /// Refuse an input that decompresses to more than this, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_output: Option<u64>,
    /// Refuse zstd frames whose window is over 2^N bytes [default: 27]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(10..=31))]
    pub max_window_bits: Option<u8>,
    #[command(flatten)]
    pub engine: EngineArgs,
    /// gzip ignores it too, on Unix
    #[arg(short, long, hide = true)]
    ascii: bool,
    #[arg(short = 'L', long, hide = true, action = ArgAction::Version)]
    license: (),
    #[arg(short = 'H', hide = true, action = ArgAction::Help)]
    gzip_help: (),
}

impl FileArgs {
    pub fn compresses(&self) -> bool {
        !(self.decompress || self.test || self.list)
    }

    pub fn writes_files(&self) -> bool {
        !(self.stdout || self.test || self.list || self.output.is_some())
    }

    pub fn has_many_files(&self) -> bool {
        self.recursive || self.files.len() > 1
    }

    /// The format of everything that is not detected to have another.
    pub fn default_format(&self) -> Format {
        self.chosen_format().unwrap_or(Format::Gzip)
    }

    /// As in pigz, `-z` says nothing of what is to be decompressed.
    pub fn chosen_format(&self) -> Option<Format> {
        let zlib = (self.zlib && self.compresses()).then_some(Format::Zlib);
        self.format.map(|chosen| chosen.format).or(zlib)
    }

    /// gzip's own `-b` is for a format that it no longer writes.
    pub fn chunk_len(&self) -> Option<usize> {
        let chosen = self.blocksize.filter(|_| Program::current().family != Family::Gzip);
        let implied = (self.independent && self.default_format().is_deflate() && !self.is_bgzf())
            .then_some(INDEPENDENT_KIB);
        chosen.or(implied).map(|kib| kib.saturating_mul(1024))
    }

    /// Whether the options shape the output in ways that only a stream can.
    pub fn needs_stream(&self) -> bool {
        self.compresses() && (self.is_bgzf() || self.rsyncable || self.chunk_len().is_some())
    }

    pub fn is_bgzf(&self) -> bool {
        self.format.is_some_and(|chosen| chosen.is_bgzf)
    }

    pub fn chosen_level(&self) -> Option<i32> {
        let best = match self.default_format() {
            Format::Zstd => 19,
            Format::Lz4 => 12,
            _ => 9,
        };
        self.level.or(self.fast.then_some(1)).or(self.best.then_some(best))
    }
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = unit.trim_start();
    let power = ["", "K", "M", "G", "T", "P"].iter().position(|prefix| {
        unit.strip_prefix(prefix).is_some_and(|rest| matches!(rest, "" | "B" | "IB"))
    });
    let size = digits.parse::<u64>().ok().zip(power);
    size.and_then(|(count, power)| count.checked_mul(1 << (10 * power)))
        .ok_or("expected a whole number of bytes below 2^64, or of K, M, G, T or P")
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_binary_units() {
        for (text, size) in
            [("0", 0), ("7b", 7), ("2k", 2048), (" 3 MiB", 3 << 20), ("5GB", 5 << 30)]
        {
            assert_eq!(parse_size(text), Ok(size));
        }
        for text in ["", "K", "-1", "1.5G", "1X", "99999P"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
