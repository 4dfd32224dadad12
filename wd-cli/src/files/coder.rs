//! Running one open input through the right codec.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use nix::sys::stat::{FileStat, fstat};
use wd_comp::{
    Codec, CodecBuilder, Dictionary, Error, ErrorKind, Format, GzipHeader, Summary, detect,
};

use super::{
    FileArgs, input::Input, keep_reason::KeepReason, location::is_same_file, names::Names,
    passthrough, source::Source,
};
use crate::{
    engine::Engines,
    problem::{OrCannot, Problem, Result},
};

const MAX_DICTIONARY: u64 = 32 << 20;

pub struct Coder<'a> {
    args: &'a FileArgs,
    names: Names<'a>,
    engines: &'a Engines,
    dictionary: Option<Dictionary>,
    dictionary_file: Option<FileStat>,
    /// One for each format met so far.
    codecs: RefCell<Vec<Codec>>,
}

/// The result of compressing or decompressing one input.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub summary: Summary,
    pub keep_reason: Option<KeepReason>,
}

/// Where a coder writes.
pub struct Output<'a> {
    writer: &'a mut dyn Write,
    name: &'a Path,
    /// Whether input that is not compressed may be copied to it, as under `-cdf`.
    allows_passthrough: bool,
    has_failed: bool,
}

impl<'a> Coder<'a> {
    pub fn new(args: &'a FileArgs, names: Names<'a>, engines: &'a Engines) -> Result<Self> {
        let (dictionary, dictionary_file) =
            args.dict.as_deref().map(read_dictionary).transpose()?.unzip();
        let codecs = RefCell::default();
        let coder = Self { args, names, engines, dictionary, dictionary_file, codecs };
        // Report invalid settings once, before any file is touched.
        coder.codec(args.default_format())?;
        Ok(coder)
    }

    /// Whether this is the `--dict` file. It must be kept, because the outputs cannot be read
    /// without it.
    pub fn is_dictionary(&self, file: &FileStat) -> bool {
        self.dictionary_file.is_some_and(|dictionary| is_same_file(&dictionary, file))
    }

    pub fn builder(&self, format: Format) -> CodecBuilder {
        let (args, mut builder) = (self.args, self.engines.codec(format));
        // Among inputs of several formats, the dictionary is for those that can have one.
        if let Some(dictionary) = &self.dictionary
            && (args.compresses() || format != Format::Gzip)
        {
            builder = builder.dictionary(dictionary.clone());
        }
        // `tar -I` passes the same options in both directions.
        if args.compresses() {
            if let Some(level) = args.chosen_level() {
                builder = builder.level(level);
            }
            return builder.bgzf(args.is_bgzf());
        }
        if let Some(bits) = args.max_window_bits {
            builder = builder.max_window_bits(bits);
        }
        builder = builder.allow_trailing_data(format == Format::Gzip).allow_missing_bgzf_end(true);
        builder.max_output(args.max_output.unwrap_or(u64::MAX))
    }

    pub fn codec(&self, format: Format) -> wd_comp::Result<Codec> {
        let mut codecs = self.codecs.borrow_mut();
        if let Some(codec) = codecs.iter().find(|codec| codec.format() == format) {
            return Ok(codec.clone());
        }
        self.builder(format).build().inspect(|codec| codecs.push(codec.clone()))
    }

    /// The header to compress `source` with, if any. A time that does not fit is left out.
    pub fn header_for(&self, source: &Source, has_name: bool) -> Option<GzipHeader> {
        if self.args.default_format() != Format::Gzip || self.args.is_bgzf() {
            return None;
        }
        let mut header = GzipHeader::default();
        if self.args.no_name {
            return Some(header);
        }
        let name = source.location.name.file_name().filter(|_| has_name);
        header.name = name.map(|name| name.as_bytes().to_vec());
        header.mtime =
            source.size().and_then(|_| source.stat.st_mtime.try_into().ok()).unwrap_or(0);
        Some(header)
    }

    /// The format to decompress `source` as, or `None` to detect it from the content.
    pub fn stated_format(&self, source: &Source) -> Option<Format> {
        let by_suffix = self.names.suffix_of(&source.location.name).map(|suffix| suffix.format);
        // Raw deflate has no magic number.
        self.args
            .format
            .map(|chosen| chosen.format)
            .or(by_suffix.filter(|&format| format == Format::Deflate))
    }

    /// Compresses or decompresses `input`. An error names the file at fault: the source or the
    /// output.
    pub fn run(
        &self,
        source: &Source,
        input: &mut Input,
        header: Option<&GzipHeader>,
        mut output: Output,
    ) -> Result<Outcome> {
        let result = if self.args.compresses() {
            self.compress(header, input, &mut output)
        } else {
            match self.stated_format(source) {
                None | Some(Format::Gzip | Format::Zstd | Format::Lz4)
                    if output.allows_passthrough =>
                {
                    passthrough::decompress_or_copy(self, input, &mut output)
                }
                format => self.decompress(format, input, &mut output),
            }
        };
        let summary = result.map_err(|error| match error.io_error() {
            Some(cause) if output.has_failed => Problem::cannot_write(output.name, cause),
            // The frame has stated a length that the source no longer has.
            None if self.args.compresses()
                && error.kind() == ErrorKind::InvalidSetting
                && input.has_changed() =>
            {
                Problem::refusal(
                    &source.location.display_path,
                    "changed while it was read; not compressed",
                )
            }
            _ => Problem::error(&source.location.display_path, in_terms_of_flags(&error)),
        })?;
        let keep_reason = KeepReason::find(summary, input.has_changed(), self.dictionary.is_some());
        Ok(Outcome { summary, keep_reason })
    }

    fn compress(
        &self,
        header: Option<&GzipHeader>,
        input: &mut Input,
        output: &mut Output,
    ) -> wd_comp::Result<Summary> {
        let codec = self.codec(self.args.default_format())?;
        if codec.format() == Format::Zstd
            && let Some(len) = input.known_len()
        {
            return compress_stating_len(&codec, len, input, output);
        }
        match header {
            Some(header) => codec.with_header(header)?.compress_stream(input, output),
            None => codec.compress_stream(input, output),
        }
    }

    pub fn decompress(
        &self,
        format: Option<Format>,
        input: &mut Input,
        output: &mut impl Write,
    ) -> wd_comp::Result<Summary> {
        if input.is_seekable() {
            let format =
                format.map_or_else(|| detect(&mut *input).map(|found| found.format()), Ok)?;
            input.rewind().map_err(|error| Error::from_io(ErrorKind::Io, "cannot seek", error))?;
            self.codec(format)?.decompress_seekable(input, output)
        } else if let Some(format) = format {
            self.codec(format)?.decompress_stream(input, output)
        } else {
            let detected = detect(input)?;
            self.codec(detected.format())?.decompress_stream(detected, output)
        }
    }
}

/// What follows the first `len` bytes, as in a file that grows, gets a frame of its own.
fn compress_stating_len(
    codec: &Codec,
    len: u64,
    input: &mut Input,
    output: &mut Output,
) -> wd_comp::Result<Summary> {
    let mut summary =
        codec.with_content_size(len).compress_stream(input.take(len), &mut *output)?;
    let mut next = Vec::new();
    if input.take(1).read_to_end(&mut next).map_err(read_error)? > 0 {
        let rest = codec.compress_stream(next.chain(input), output)?;
        summary.bytes_in += rest.bytes_in;
        summary.bytes_out += rest.bytes_out;
    }
    Ok(summary)
}

pub fn read_error(error: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot read", error)
}

fn read_dictionary(path: &Path) -> Result<(Dictionary, FileStat)> {
    let mut bytes = Vec::new();
    let file = File::open(path).or_cannot("open", path)?;
    let stat = fstat(&file).or_cannot("inspect", path)?;
    file.take(MAX_DICTIONARY + 1).read_to_end(&mut bytes).or_cannot("read", path)?;
    if bytes.len() as u64 > MAX_DICTIONARY {
        return Err(Problem::error(path, "is too large: --dict takes up to 32 MiB"));
    }
    Ok((bytes.into(), stat))
}

/// Formats `error`, with the library's setting names replaced by the command's flags.
fn in_terms_of_flags(error: &Error) -> String {
    let text = error.to_string();
    match error.kind() {
        ErrorKind::Limit => text
            .replace("max_output", "--max-output")
            .replace("max_window_bits", "--max-window-bits"),
        ErrorKind::DictionaryNeeded => text + "; name it with --dict",
        _ => text,
    }
}

impl<'a> Output<'a> {
    pub fn new(writer: &'a mut dyn Write, name: &'a Path) -> Self {
        Self { writer, name, allows_passthrough: false, has_failed: false }
    }

    pub fn with_passthrough(self, allows_passthrough: bool) -> Self {
        Self { allows_passthrough, ..self }
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.writer.write(bytes);
        self.has_failed = result.is_err();
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
