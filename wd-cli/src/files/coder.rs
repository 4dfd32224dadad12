//! Running one open input through the right codec.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use wd_comp::{Codec, Format, Summary, detect};

use super::{Direction, FileArgs};
use crate::{
    engine::Engines,
    formats,
    problem::{Problem, Result},
};

/// An open file and what messages call it.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub file: &'a File,
    pub name: &'a Path,
}

pub struct Coder {
    codec: Codec,
    action: Action,
    engines: Engines,
}

enum Action {
    Compress,
    Decompress,
    DetectAndDecompress,
}

impl Coder {
    pub fn new(direction: Direction, args: &FileArgs, engines: &Engines) -> Result<Self> {
        let action = match (direction, args.format) {
            (Direction::Compress, _) => Action::Compress,
            (Direction::Decompress, Some(_)) => Action::Decompress,
            (Direction::Decompress, None) => Action::DetectAndDecompress,
        };
        let mut builder = engines.codec(args.format.unwrap_or(Format::Gzip));
        // `tar -I` passes the same level in both directions.
        if let (Action::Compress, Some(level)) = (&action, args.level) {
            builder = builder.level(level);
        }
        Ok(Self { codec: builder.build()?, action, engines: engines.clone() })
    }

    /// The format of every input that is not detected to have another.
    pub fn default_format(&self) -> Format {
        self.codec.format()
    }

    /// A failure names the file that is to blame.
    pub fn run(&self, input: Named, output: Named) -> Result<Summary> {
        let mut writer = WatchedWriter { file: output.file, failed: false };
        let result = match self.action {
            Action::Compress => self.codec.compress_stream(input.file, &mut writer),
            Action::Decompress => self.codec.decompress_stream(input.file, &mut writer),
            Action::DetectAndDecompress => self.detect_and_decompress(input, &mut writer),
        };
        result.map_err(|error| match error.io_error() {
            Some(cause) if writer.failed => Problem::cannot_write(output.name, cause),
            _ => Problem::error(input.name, error),
        })
    }

    fn detect_and_decompress(&self, input: Named, output: impl Write) -> wd_comp::Result<Summary> {
        let codec = |format| self.engines.codec(format).build();
        // Raw deflate has no magic number.
        if formats::suffix_of(input.name).is_some_and(|suffix| suffix.format == Format::Deflate) {
            return codec(Format::Deflate)?.decompress_stream(input.file, output);
        }
        let detected = detect(input.file)?;
        codec(detected.format())?.decompress_stream(detected, output)
    }
}

/// Remembers whether its last write failed.
struct WatchedWriter<'a> {
    file: &'a File,
    failed: bool,
}

impl Write for WatchedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.file.write(bytes);
        self.failed = result.is_err();
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
