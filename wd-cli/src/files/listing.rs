//! The table of `-l` and the figures of `-v`, laid out as gzip's are, since scripts read them.

use std::{
    io::{self, Write},
    path::Path,
};

use wd_comp::GzipHeader;

use super::{FileArgs, local_time};
use crate::problem::printable;

const VERBOSE_TITLE: &str = "method  crc     date  time  ";
const GZIP_FRAMING: usize = 18;

#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub packed: u64,
    pub plain: u64,
    /// A gzip header and trailer, which the ratio leaves out.
    framing: u64,
}

/// A writer that discards the output, and optionally computes its CRC-32.
pub struct Checksum(pub Option<crc32fast::Hasher>);

pub struct Row<'a> {
    pub name: &'a Path,
    pub sizes: Sizes,
    pub method: &'static str,
    pub checksum: Checksum,
    pub time: libc::time_t,
}

#[derive(Default)]
pub struct Listing {
    rows: usize,
    total: Sizes,
}

impl Sizes {
    pub fn new(packed: u64, plain: u64, header: Option<&GzipHeader>) -> Self {
        let framing = header.map_or(0, |header| {
            let len = |field: &Option<Vec<u8>>, more| {
                field.as_ref().map_or(0, |bytes| bytes.len() + more)
            };
            GZIP_FRAMING + len(&header.name, 1) + len(&header.comment, 1) + len(&header.extra, 2)
        });
        Self { packed, plain, framing: framing as u64 }
    }

    /// The share saved, as in ` 61.5%`.
    pub fn ratio(self) -> String {
        let saved = self.plain as f64 - self.packed.saturating_sub(self.framing) as f64;
        format!("{:5.1}%", if self.plain == 0 { 0.0 } else { 100.0 * saved / self.plain as f64 })
    }

    fn line(self, name: &str) -> String {
        format!("{:19} {:19} {} {name}\n", self.packed, self.plain, self.ratio())
    }
}

impl Listing {
    /// Gives the text to print.
    pub fn add(&mut self, row: Row, args: &FileArgs) -> String {
        let mut text = String::new();
        if self.rows == 0 && !args.quiet {
            let lead = if args.verbose { VERBOSE_TITLE } else { "" };
            text = format!(
                "{lead}{:>19} {:>19}  ratio uncompressed_name\n",
                "compressed", "uncompressed"
            );
        }
        if let Some(hasher) = row.checksum.0 {
            let time =
                local_time::day_and_minute(row.time).unwrap_or_else(|| "??? ?? ??:??".into());
            text += &format!("{:5.5} {:08x} {time} ", row.method, hasher.finalize());
        }
        self.rows += 1;
        self.total.packed += row.sizes.packed;
        self.total.plain += row.sizes.plain;
        self.total.framing += row.sizes.framing;
        text + &row.sizes.line(&printable(row.name))
    }

    pub fn totals(&self, args: &FileArgs) -> Option<String> {
        let indent = if args.verbose { VERBOSE_TITLE.len() } else { 0 };
        (self.rows > 0 && args.files.len() > 1 && !args.quiet)
            .then(|| " ".repeat(indent) + &self.total.line("(totals)"))
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(hasher) = &mut self.0 {
            hasher.update(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
