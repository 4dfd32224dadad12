//! Running one open input through the right codec.

use std::{
    cell::RefCell,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
};

use nix::sys::stat::FileStat;
use wd_comp::{
    Codec, CodecBuilder, Dictionary, Error, ErrorKind, Format, GzipHeader, Summary, detect,
};

use super::{
    FileArgs, dictionary,
    input::Input,
    keep_reason::KeepReason,
    kind::{Kind, MAGIC_LEN},
    location::is_same_file,
    lzw, messages,
    names::Names,
    output::Output,
    passthrough,
    source::Source,
    zip,
};
use crate::{
    engine::Engines,
    problem::{Problem, Result},
    program::{Family, Program},
};

/// What zstd accepts unless it is told more.
const DEFAULT_WINDOW_BITS: u8 = 27;
const MAX_WINDOW_BITS: u8 = 31;
const READ_LEN: usize = 128 << 10;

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

impl<'a> Coder<'a> {
    pub fn new(args: &'a FileArgs, names: Names<'a>, engines: &'a Engines) -> Result<Self> {
        let (dictionary, dictionary_file) =
            args.dict.as_deref().map(dictionary::read).transpose()?.unzip();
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
            if let Some(len) = args.chunk_len() {
                builder = builder.chunk_len(len);
            }
            if let Some(bits) = args.long.filter(|_| format == Format::Zstd) {
                builder = builder.window_bits(bits);
            }
            builder = builder.long_matching(args.long.is_some()).rsyncable(args.rsyncable);
            return builder.independent_chunks(args.independent).bgzf(args.is_bgzf());
        }
        builder = builder.max_window_bits(self.max_window_bits());
        builder = builder.allow_trailing_data(format == Format::Gzip).allow_missing_bgzf_end(true);
        builder.max_output(args.max_output.unwrap_or(u64::MAX))
    }

    /// A patch's window covers the old file or the new one, so a dictionary allows twice its length.
    fn max_window_bits(&self) -> u8 {
        let len = self.dictionary.as_ref().map_or(0, |dictionary| dictionary.len());
        let for_patch = ((2 * len).next_power_of_two().ilog2() as u8).min(MAX_WINDOW_BITS);
        let default = DEFAULT_WINDOW_BITS.max(for_patch).max(self.args.long.unwrap_or(0));
        self.args.max_window_bits.unwrap_or(default)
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
        let name = source.location.name.file_name().filter(|_| has_name && !self.args.no_name);
        header.name = name.map(|name| name.as_bytes().to_vec());
        let time = source.size().filter(|_| !self.args.no_time).map(|_| source.stat.st_mtime);
        header.mtime = time.and_then(|time| time.try_into().ok()).unwrap_or(0);
        Some(header)
    }

    /// What to decompress `source` as, given its first bytes. `--format` outranks them, and they outrank the
    /// suffix: Hadoop's `.deflate` files are zlib.
    pub fn kind_of(&self, source: &Source, head: &[u8]) -> Kind {
        let suffix = self.names.suffix_of(&source.location.name);
        let is_named_raw = suffix.is_some_and(|suffix| suffix.format == Format::Deflate);
        match (self.args.chosen_format(), Kind::of(head)) {
            (Some(Format::Gzip), kind @ (Kind::Lzw | Kind::Zip | Kind::Foreign { .. })) => kind,
            (Some(format), _) => Kind::Own(format),
            // Raw deflate has no magic number, and may start like those of other tools.
            (None, Kind::Unknown | Kind::Foreign { .. }) if is_named_raw => {
                Kind::Own(Format::Deflate)
            }
            (None, kind) => kind,
        }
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
        let (display_path, mut has_more_members) = (&source.location.display_path, false);
        let result = if self.args.compresses() {
            output.sparse_file = None;
            self.compress(header, input, &mut output)
        } else {
            self.decode(source, input, &mut output, &mut has_more_members)
        };
        let summary = result.map_err(|error| match error.io_error() {
            _ if output.is_over_limit => {
                let cause = format!(
                    "decodes to more than {} bytes; raise --max-output to read it",
                    output.limit
                );
                Problem::error(display_path, cause)
            }
            Some(cause) if output.has_failed => Problem::cannot_write(output.name, cause),
            // The frame has stated a length that the source no longer has.
            None if self.args.compresses()
                && error.kind() == ErrorKind::InvalidSetting
                && input.has_changed() =>
            {
                Problem::refusal(display_path, "changed while it was read; not compressed")
            }
            _ => messages::describe(display_path, &error),
        })?;
        output.finish().map_err(|error| Problem::cannot_write(output.name, &error))?;
        if has_more_members && (self.args.writes_files() || self.args.output.is_some()) {
            return Err(Problem::error(
                display_path,
                "has more than one entry, or other data; use unzip",
            ));
        }
        let keep_reason = KeepReason::find(summary, input.has_changed(), self.dictionary.is_some());
        Ok(Outcome {
            summary,
            keep_reason: keep_reason.or(has_more_members.then_some(KeepReason::MoreZipMembers)),
        })
    }

    fn decode(
        &self,
        source: &Source,
        input: &mut Input,
        output: &mut Output,
        has_more_members: &mut bool,
    ) -> wd_comp::Result<Summary> {
        // A whole raw stream may be shorter than a magic number.
        let is_raw = self.args.chosen_format() == Some(Format::Deflate);
        let kind = self
            .kind_of(source, input.peek(if is_raw { 0 } else { MAGIC_LEN }).map_err(read_error)?);
        output.sparse_file.take_if(|_| !kind.has_holes());
        let stated = self
            .args
            .chosen_format()
            .or((kind == Kind::Own(Format::Deflate)).then_some(Format::Deflate));
        let may_copy =
            output.allows_passthrough && !matches!(stated, Some(Format::Zlib | Format::Deflate));
        match kind {
            Kind::Zip => {
                output.limit = self.args.max_output.unwrap_or(u64::MAX);
                let input = BufReader::with_capacity(READ_LEN, input);
                let (summary, sequel) =
                    zip::decompress(&self.codec(Format::Deflate)?, input, output)?;
                *has_more_members = matches!(sequel, zip::Sequel::Member);
                Ok(summary)
            }
            Kind::Lzw => self.decompress_lzw(input, output),
            Kind::Foreign { name, is_read_by_gzip } if is_read_by_gzip || !may_copy => {
                Err(not_read(name))
            }
            _ if may_copy => passthrough::decompress_or_copy(self, input, output),
            _ => {
                let summary = self.decompress(stated, input, output)?;
                if summary.trailing_garbage && Program::current().family == Family::Gzip {
                    check_garbage(input, summary.bytes_in)?;
                }
                Ok(summary)
            }
        }
    }

    pub fn decompress_lzw(
        &self,
        input: impl Read,
        output: &mut Output,
    ) -> wd_comp::Result<Summary> {
        output.limit = self.args.max_output.unwrap_or(u64::MAX);
        lzw::decompress(BufReader::with_capacity(READ_LEN, input), output)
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

/// gzip takes some of what may follow its data, at `start`, for another member, and fails on that.
fn check_garbage(input: &mut Input, start: u64) -> wd_comp::Result<()> {
    if input.ends_at(start + 1) {
        return Err(Error::truncated());
    }
    let mut head = Vec::new();
    if input.is_seekable() {
        input.seek(SeekFrom::Start(start)).map_err(read_error)?;
        input.take(MAGIC_LEN as u64).read_to_end(&mut head).map_err(read_error)?;
    }
    match Kind::of(&head) {
        Kind::Foreign { name, is_read_by_gzip: true } => Err(not_read(name)),
        _ => Ok(()),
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

pub fn write_error(error: io::Error) -> Error {
    Error::from_io(ErrorKind::Io, "cannot write", error)
}

pub fn not_read(format: &str) -> Error {
    Error::with_message(
        ErrorKind::Unsupported,
        format!("it is in {format} format, which wd does not read"),
    )
}
