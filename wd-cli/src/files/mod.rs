//! `wd compress` and `wd decompress`: where each input comes from, and where its output goes.

mod args;
mod coder;
mod destination;
mod source;

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

pub use args::FileArgs;
use coder::{Coder, Named};
use destination::Destination;
use source::Source;
use wd_comp::{Format, Summary};

use crate::{
    formats,
    problem::{Problem, Result, Status},
    stdio::{self, STDIN, STDOUT},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Compress,
    Decompress,
}

/// Works through the files. Each one's problem goes to `status`, and does not stop the others.
pub fn run(direction: Direction, args: &FileArgs, status: &mut Status) -> Result<()> {
    args.engine.run(|engines| {
        let job = Job { direction, args, coder: Coder::new(direction, args, engines)? };
        job.check_concatenation()?;
        for path in &args.files {
            status.record(job.process(path));
            if *status == Status::ClosedPipe {
                break;
            }
        }
        Ok(())
    })
}

struct Job<'a> {
    direction: Direction,
    args: &'a FileArgs,
    coder: Coder,
}

impl Job<'_> {
    fn check_concatenation(&self) -> Result<()> {
        let format = self.coder.default_format();
        let streams = self.args.files.iter().filter(|path| self.args.stdout || is_stdin(path));
        if self.direction == Direction::Compress
            && matches!(format, Format::Zlib | Format::Deflate)
            && streams.count() > 1
        {
            let cause = format!("{format} holds only one input; use gzip, zstd or lz4 for several");
            return Err(Problem::error(STDOUT, cause));
        }
        Ok(())
    }

    fn process(&self, path: &Path) -> Result<()> {
        if is_stdin(path) {
            self.write_to_stdout(Named { file: &stdio::stdin()?, name: STDIN.as_ref() })
        } else if self.args.stdout {
            self.write_to_stdout(Source::open_any(path)?.named())
        } else {
            self.write_to_file(path)
        }
    }

    fn write_to_stdout(&self, input: Named) -> Result<()> {
        let output = Named { file: &stdio::stdout()?, name: STDOUT.as_ref() };
        let (packed, verb) = match self.direction {
            Direction::Compress => (output, "written to"),
            Direction::Decompress => (input, "read from"),
        };
        if !self.args.force && packed.file.is_terminal() {
            let cause = format!("compressed data not {verb} a terminal; use -f to force it");
            return Err(Problem::error(packed.name, cause));
        }
        check_ending(input.name, self.coder.run(input, output)?)
    }

    fn write_to_file(&self, path: &Path) -> Result<()> {
        let source = Source::open_regular(path, self.args.force)?;
        let destination = Destination::create(self.output_name(path)?, self.args.force)?;
        let summary = self.coder.run(source.named(), destination.named())?;
        let attributes = destination.copy_attributes(source.metadata());
        if self.args.keep {
            destination.publish()?;
        } else {
            destination.publish_durably()?;
            source.remove()?;
        }
        check_ending(path, summary).and(attributes)
    }

    fn output_name(&self, path: &Path) -> Result<PathBuf> {
        if self.direction == Direction::Decompress {
            return formats::plain_name(path)
                .ok_or_else(|| Problem::warning(path, "unknown suffix; ignored"));
        }
        let format = self.coder.default_format();
        match formats::suffix_of(path) {
            Some(suffix) if suffix.format == format && !self.args.force => {
                let cause = format!("already has the .{} suffix; unchanged", suffix.packed);
                Err(Problem::notice(path, cause))
            }
            _ => Ok(formats::packed_name(path, format)),
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn check_ending(input: &Path, summary: Summary) -> Result<()> {
    if summary.trailing_garbage {
        return Err(Problem::warning(input, "decompression OK, trailing garbage ignored"));
    }
    Ok(())
}
