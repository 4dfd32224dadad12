//! `-cdf`: data that is not compressed is copied, also where it follows gzip data.

use std::{
    collections::VecDeque,
    io::{self, Read, Seek, SeekFrom},
};

use wd_comp::{ErrorKind, Format, Result, Summary, detect};

use super::{
    coder::{Coder, not_read, read_error},
    input::Input,
    kind::{Kind, MAGIC_LEN},
    output::Output,
};

/// Bounds how far a decoder reads ahead in a pipe.
const READ_AHEAD: usize = 4 << 20;
const TRIAL_LEN: usize = 4096;

pub fn decompress_or_copy(
    coder: &Coder,
    input: &mut Input,
    output: &mut Output,
) -> Result<Summary> {
    let mut summary = Summary::default();
    let head = input.peek(MAGIC_LEN).map_err(read_error)?;
    let is_compressed = match detect(head).map(|detected| detected.format()) {
        Ok(Format::Zlib) => is_really_zlib(coder, input)?,
        detected => detected.is_ok() || Format::is_skippable_frame(head),
    };
    let (mut lost_zeros, mut read_too_far) = (0, VecDeque::new());
    if is_compressed {
        if input.is_seekable() {
            summary = coder.decompress(None, input, output)?;
            input.seek(SeekFrom::Start(summary.bytes_in)).map_err(read_error)?;
        } else {
            let mut recent =
                TailBuffer { input: &mut *input, bytes: VecDeque::new(), discarded: 0 };
            let detected = detect(&mut recent)?;
            let codec = coder.builder(detected.format()).memory_limit(READ_AHEAD).build()?;
            summary = codec.decompress_stream(detected, &mut *output)?;
            // The decoder reads on through any number of zeros, and nothing else that far.
            lost_zeros = recent.discarded.saturating_sub(summary.bytes_in);
            let used = summary.bytes_in.saturating_sub(recent.discarded);
            read_too_far = recent.bytes.split_off(recent.bytes.len().min(used as usize));
        }
        if !summary.trailing_garbage {
            return Ok(summary);
        }
    }
    let mut rest = io::repeat(0).take(lost_zeros).chain(read_too_far).chain(input);
    let mut next = Vec::new();
    rest.by_ref().take(MAGIC_LEN as u64).read_to_end(&mut next).map_err(read_error)?;
    let (bytes_in, bytes_out) = match Kind::of(&next) {
        Kind::Foreign { name, is_read_by_gzip: true } => return Err(not_read(name)),
        Kind::Lzw => {
            coder.decompress_lzw(next.chain(rest), output).map(|it| (it.bytes_in, it.bytes_out))?
        }
        _ => io::copy(&mut next.chain(rest), output).map(|len| (len, len)).map_err(read_error)?,
    };
    summary.bytes_in += bytes_in;
    summary.bytes_out += bytes_out;
    summary.trailing_garbage = false;
    Ok(summary)
}

/// zlib's header is so short that some text starts with one, such as `x^2` or `800`.
fn is_really_zlib(coder: &Coder, input: &mut Input) -> Result<bool> {
    let head = input.peek(TRIAL_LEN).map_err(read_error)?;
    Ok(match coder.codec(Format::Zlib)?.decompress_stream(head, io::sink()) {
        Ok(_) => true,
        Err(error) if error.kind() == ErrorKind::Truncated => head.len() == TRIAL_LEN,
        Err(error) => matches!(error.kind(), ErrorKind::Limit | ErrorKind::Unavailable),
    })
}

/// Keeps the bytes that were read last.
struct TailBuffer<R> {
    input: R,
    bytes: VecDeque<u8>,
    discarded: u64,
}

impl<R: Read> Read for TailBuffer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let excess = self.bytes.len().saturating_sub(READ_AHEAD);
        self.bytes.drain(..excess);
        self.discarded += excess as u64;
        let len = self.input.read(buffer)?;
        self.bytes.extend(&buffer[..len]);
        Ok(len)
    }
}
