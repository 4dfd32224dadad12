//! Reads a zip archive of one member from its start, as gzip does, so that it may come from a pipe.

use std::io::{self, BufRead, Read, Write};

use wd_comp::{Codec, Error, ErrorKind, Result, Summary};

use super::coder::{read_error, write_error};

const LOCAL_HEADER_LEN: u64 = 30;
const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const DESCRIPTOR: &[u8] = b"PK\x07\x08";
const CENTRAL_HEADER: &[u8] = b"PK\x01\x02";
const ENCRYPTED: u64 = 1;
/// The checksum and the sizes follow the data.
const HAS_DESCRIPTOR: u64 = 1 << 3;
const STORED: u64 = 0;
const DEFLATED: u64 = 8;
const ZIP64_FIELD: u64 = 1;
const OUTPUT: usize = 256 << 10;

/// What follows the first member.
pub enum Sequel {
    Directory,
    Member,
}

/// `codec` is for raw deflate.
pub fn decompress(
    codec: &Codec,
    input: impl BufRead,
    output: &mut impl Write,
) -> Result<(Summary, Sequel)> {
    // Its limit counts what has been read.
    let mut input = input.take(u64::MAX);
    let header = read(&mut input, LOCAL_HEADER_LEN)?;
    let (flags, method) = (number(&header[6..8]), number(&header[8..10]));
    let (mut crc, mut plain_len) = (number(&header[14..18]), number(&header[22..26]));
    read(&mut input, number(&header[26..28]))?;
    let extra = read(&mut input, number(&header[28..30]))?;
    if let Some(sizes) = zip64_field(&extra).filter(|_| plain_len == u64::from(u32::MAX)) {
        plain_len = number(&sizes[..sizes.len().min(8)]);
    }
    let has_descriptor = flags & HAS_DESCRIPTOR != 0;
    let (found_crc, found_len) = match method {
        _ if flags & ENCRYPTED != 0 => return Err(unsupported("is encrypted")),
        STORED => copy(input.by_ref().take(plain_len), output)?,
        DEFLATED => copy(codec.member_reader(&mut input)?, output)?,
        _ => return Err(unsupported(&format!("is compressed by method {method}"))),
    };
    let mut next = read(&mut input, 4)?;
    if has_descriptor {
        if method == STORED && plain_len == 0 && next != DESCRIPTOR && next != [0; 4] {
            return Err(unsupported("is stored with no length before it"));
        }
        crc = number(&if next == DESCRIPTOR { read(&mut input, 4)? } else { next });
        // Writers disagree on when the sizes take 8 bytes each, so what follows them must tell.
        let mut sizes = read(&mut input, 12)?;
        let has_len = sizes[4..8] == (found_len as u32).to_le_bytes();
        if !(has_len && [LOCAL_HEADER, CENTRAL_HEADER].contains(&&sizes[8..])) {
            sizes.extend(read(&mut input, 8)?);
        }
        next = sizes.split_off(sizes.len() - 4);
        plain_len = number(&sizes[sizes.len() / 2..]);
    }
    if (crc, plain_len as u32) != (found_crc.into(), found_len as u32) {
        return Err(Error::new(ErrorKind::Checksum, "the data does not match its stored checksum"));
    }
    let sequel = match &next[..] {
        LOCAL_HEADER => Sequel::Member,
        CENTRAL_HEADER => check_directory(&mut input)?,
        _ => return Err(Error::new(ErrorKind::Corrupt, "no directory follows the zip's member")),
    };
    let mut summary = Summary::default();
    (summary.bytes_in, summary.bytes_out) = (u64::MAX - input.limit(), found_len);
    Ok((summary, sequel))
}

/// The source may be removed only if nothing else is in it, such as a second archive.
fn check_directory(input: &mut impl Read) -> Result<Sequel> {
    const CENTRAL_HEADER_REST: u64 = 42;
    let header = read(input, CENTRAL_HEADER_REST)?;
    read(input, header[24..30].chunks(2).map(number).sum())?;
    loop {
        let len = match &read(input, 4)?[..] {
            b"PK\x06\x06" => number(&read(input, 8)?).min(u16::MAX.into()),
            b"PK\x06\x07" => 16,
            b"PK\x05\x06" => break,
            _ => return Ok(Sequel::Member),
        };
        read(input, len)?;
    }
    let end = read(input, 18)?;
    read(input, number(&end[16..]))?;
    // Archivers pad to a whole block.
    for byte in io::BufReader::new(input).bytes() {
        if byte.map_err(read_error)? != 0 {
            return Ok(Sequel::Member);
        }
    }
    Ok(Sequel::Directory)
}

/// Returns the CRC-32 and the length.
fn copy(mut member: impl Read, output: &mut impl Write) -> Result<(u32, u64)> {
    let (mut buffer, mut crc, mut total) = (vec![0; OUTPUT], crc32fast::Hasher::new(), 0);
    loop {
        let len = match member.read(&mut buffer) {
            Ok(0) => return Ok((crc.finalize(), total)),
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.downcast().unwrap_or_else(read_error)),
        };
        crc.update(&buffer[..len]);
        output.write_all(&buffer[..len]).map_err(write_error)?;
        total += len as u64;
    }
}

fn zip64_field(mut extra: &[u8]) -> Option<&[u8]> {
    loop {
        let head = extra.split_off(..4)?;
        let field = extra.split_off(..number(&head[2..]) as usize)?;
        if number(&head[..2]) == ZIP64_FIELD {
            return Some(field);
        }
    }
}

fn read(input: &mut impl Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let found = input.take(len).read_to_end(&mut bytes).map_err(read_error)?;
    if found as u64 == len { Ok(bytes) } else { Err(Error::truncated()) }
}

/// Little-endian.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn unsupported(what: &str) -> Error {
    Error::with_message(ErrorKind::Unsupported, format!("the zip's member {what}; use unzip"))
}
