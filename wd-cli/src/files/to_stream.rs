//! Work that puts no file beside its source: `-c`, `-o`, `-t`, `-l`, and stdin to stdout.

use std::io;

use nix::sys::stat::fstat;
use wd_comp::{Format, GzipHeader, detect};

use super::{
    FileRun,
    coder::Outcome,
    input::{Content, Input},
    kind::Kind,
    listing::{Checksum, Row, Sizes},
    location::is_same_file,
    output::Output,
    source::Source,
};
use crate::{
    problem::{OrCannot, Problem, Result, printable},
    stdio::{self, STDOUT},
};

/// Enough to see past the skippable frames that tools put first.
const FORMAT_ROOM: usize = 128 << 10;

impl FileRun<'_> {
    pub(super) fn write_to_stream(
        &mut self,
        source: &Source,
        content: Content,
        has_name: bool,
    ) -> Result<()> {
        let (args, display_path) = (self.args, &source.location.display_path);
        let mut input = Input::new(source, content, self.progress);
        let header = if args.compresses() {
            self.coder.header_for(source, has_name)
        } else if args.list || args.verbose {
            input.gzip_header().or_cannot("read", display_path)?
        } else {
            None
        };
        let header = header.as_ref();
        if args.list {
            return self.list(source, input, header, has_name);
        }
        let outcome = match &args.output {
            Some(path) => self.write_to_named(path, source, &mut input, header)?,
            None => self.write_to_stdout(source, &mut input, header)?,
        };
        if args.verbose {
            let ratio = self.sizes(outcome.summary, header).ratio();
            let result = if args.test { " OK" } else { &ratio };
            let ending = match &args.output {
                Some(path) => format!(" -- created {}", printable(path)),
                None if args.test || !has_name => String::new(),
                None => " -- replaced with stdout".into(),
            };
            let name = if has_name { printable(display_path) + ":\t" } else { String::new() };
            self.commit_queue.verbose_line(format!("{name}{result}{ending}\n"));
        }
        self.check_outcome(source, header, outcome, false)
    }

    fn write_to_stdout(
        &self,
        source: &Source,
        input: &mut Input,
        header: Option<&GzipHeader>,
    ) -> Result<Outcome> {
        let (args, mut sink, mut stdout) = (self.args, io::sink(), stdio::stdout());
        // Reading what is being written would never end.
        if !args.test
            && source.size() > Some(0)
            && fstat(io::stdout()).is_ok_and(|stat| is_same_file(&stat, &source.stat))
        {
            return Err(Problem::refusal(
                &source.location.display_path,
                "is the output too; ignored",
            ));
        }
        let output = Output::new(if args.test { &mut sink } else { &mut stdout }, STDOUT.as_ref());
        self.coder.run(source, input, header, output.with_passthrough(args.force))
    }

    /// Decodes everything: a trailer tells only the last member's size, and only modulo 4 GiB.
    fn list(
        &mut self,
        source: &Source,
        mut input: Input,
        header: Option<&GzipHeader>,
        has_name: bool,
    ) -> Result<()> {
        let head = input.peek(FORMAT_ROOM).or_cannot("read", &source.location.display_path)?;
        let detected = detect(head).map_or(Format::Zstd, |detected| detected.format());
        let method = match self.coder.kind_of(source, head) {
            Kind::Lzw => "compress",
            Kind::Own(Format::Gzip) | Kind::Zip => Format::Deflate.name(),
            Kind::Own(format) => format.name(),
            _ => detected.name(),
        };
        let mut checksum = Checksum(self.args.verbose.then(Default::default));
        let output = Output::new(&mut checksum, STDOUT.as_ref());
        let outcome = self.coder.run(source, &mut input, header, output)?;
        let summary = outcome.summary;
        let plain = self.plain_location(source, header).display_path;
        let row = Row {
            name: if has_name || plain != source.location.display_path {
                &plain
            } else {
                STDOUT.as_ref()
            },
            sizes: Sizes::new(source.size().unwrap_or(summary.bytes_in), summary.bytes_out, header),
            method,
            checksum,
            time: self.stored_time(header).map_or(source.stat.st_mtime, Into::into),
        };
        let text = self.listing.add(row, self.args);
        self.progress.suspend(|| stdio::print(&text))?;
        self.check_outcome(source, header, outcome, false)
    }
}
