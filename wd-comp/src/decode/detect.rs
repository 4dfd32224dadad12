//! Telling a stream's format from its first bytes.

use std::io::{self, Chain, Cursor, Read};

use crate::{
    Error, ErrorKind, Format, Result,
    io::{read_error, read_full},
};

/// A reader whose format is known. It yields the input from its first real member or frame.
#[derive(Debug)]
pub struct Detected<R> {
    format: Format,
    input: Chain<Cursor<Vec<u8>>, R>,
}

/// Finds out whether `input` is gzip, zlib, zstd or LZ4.
///
/// ```
/// use wd_comp::{Codec, Format, detect};
///
/// let packed = Codec::new(Format::Lz4)?.compress(b"hello")?;
/// let input = detect(&packed[..])?;
/// let mut plain = Vec::new();
/// Codec::new(input.format())?.decompress_stream(input, &mut plain)?;
/// assert_eq!(plain, b"hello");
/// # Ok::<(), wd_comp::Error>(())
/// ```
pub fn detect<R: Read>(mut input: R) -> Result<Detected<R>> {
    let mut skipped = None;
    loop {
        let mut magic = [0; 4];
        let len = read_full(&mut input, &mut magic)?;
        let (format, prefix) = match (Format::detect(&magic[..len]), skipped) {
            // zstd and LZ4 have the same skippable frames, so the next frame decides the format.
            _ if Format::is_skippable_frame(&magic[..len]) => {
                skip_frame(&mut input)?;
                skipped = Some(magic);
                continue;
            }
            (Some(format @ (Format::Zstd | Format::Lz4)), _) | (Some(format), None) => {
                (format, magic[..len].to_vec())
            }
            (_, Some(skippable)) if len == 0 => (Format::Zstd, [skippable, [0; 4]].concat()),
            _ => return Err(unrecognised(&magic[..len])),
        };
        return Ok(Detected { format, input: Cursor::new(prefix).chain(input) });
    }
}

fn skip_frame(input: &mut impl Read) -> Result<()> {
    let mut size = [0; 4];
    let complete = read_full(input, &mut size)? == size.len();
    let size = u64::from(u32::from_le_bytes(size));
    if complete && io::copy(&mut input.take(size), &mut io::sink()).map_err(read_error)? == size {
        Ok(())
    } else {
        Err(Error::truncated())
    }
}

fn unrecognised(prefix: &[u8]) -> Error {
    let begins = |format: &Format| format.has_next_member(prefix).unwrap_or(false);
    if prefix.is_empty() || Format::ALL.iter().any(begins) {
        Error::truncated()
    } else {
        Error::new(ErrorKind::Corrupt, "not in gzip, zlib, zstd or lz4 format")
    }
}

impl<R> Detected<R> {
    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }
}

impl<R: Read> Read for Detected<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}
