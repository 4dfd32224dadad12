//! Reading gzip and zlib headers, in pieces of any size.

use super::Format;
use crate::{Error, ErrorKind, Result};

const HEADER_CRC: u8 = 1 << 1;
const EXTRA: u8 = 1 << 2;
const NAME: u8 = 1 << 3;
const COMMENT: u8 = 1 << 4;
const RESERVED: u8 = 0xe0;
const ZLIB_DICTIONARY: u8 = 1 << 5;

/// Checks and passes over the header in front of deflate data, in constant memory.
#[derive(Clone, Debug)]
pub struct HeaderParser {
    field: Field,
    /// The bytes so far of a field of fixed length.
    field_bytes: [u8; 10],
    field_len: usize,
    flags: u8,
    crc: crc32fast::Hasher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Zlib,
    Gzip,
    ExtraLen,
    Extra { left: usize },
    Name,
    Comment,
    Crc,
    Done,
}

impl HeaderParser {
    /// A parser for `format`. Those without such a header are done at once.
    pub fn new(format: Format) -> Self {
        let field = match format {
            Format::Gzip => Field::Gzip,
            Format::Zlib => Field::Zlib,
            _ => Field::Done,
        };
        Self { field, field_bytes: [0; 10], field_len: 0, flags: 0, crc: crc32fast::Hasher::new() }
    }

    /// The length of the header that `input` starts with.
    #[inline]
    pub fn measure(format: Format, input: &[u8]) -> Result<usize> {
        match (format, input) {
            (Format::Gzip, [0x1f, 0x8b, 8, 0, _, _, _, _, _, _, ..]) => Ok(10),
            (Format::Zlib, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) => Ok(2),
            _ => {
                let mut parser = Self::new(format);
                let len = parser.feed(input)?;
                if parser.is_done() { Ok(len) } else { Err(Error::truncated()) }
            }
        }
    }

    /// Whether the whole header has been read.
    pub fn is_done(&self) -> bool {
        self.field == Field::Done
    }

    /// Reads on, and returns how many bytes of `input` belong to the header.
    pub fn feed(&mut self, input: &[u8]) -> Result<usize> {
        let mut rest = input;
        while !self.is_done() && !rest.is_empty() {
            let field = self.field;
            let (taken, after) = rest.split_at(self.read_field(rest)?);
            if field != Field::Crc {
                self.crc.update(taken);
            }
            rest = after;
        }
        Ok(input.len() - rest.len())
    }

    /// Reads as much of the current field as `input` holds.
    fn read_field(&mut self, input: &[u8]) -> Result<usize> {
        match self.field {
            Field::Extra { left } if left > input.len() => {
                self.field = Field::Extra { left: left - input.len() };
                Ok(input.len())
            }
            Field::Extra { left } => {
                self.finish_field(EXTRA);
                Ok(left)
            }
            Field::Name | Field::Comment => {
                let Some(end) = input.iter().position(|&byte| byte == 0) else {
                    return Ok(input.len());
                };
                self.finish_field(if self.field == Field::Name { NAME } else { COMMENT });
                Ok(end + 1)
            }
            field => {
                let size = if field == Field::Gzip { 10 } else { 2 };
                let len = input.len().min(size - self.field_len);
                self.field_bytes[self.field_len..][..len].copy_from_slice(&input[..len]);
                self.field_len += len;
                if field == Field::Gzip
                    && self.field_bytes[..self.field_len]
                        .iter()
                        .zip([0x1f, 0x8b, 8])
                        .any(|(&a, b)| a != b)
                {
                    return Err(corrupt("not a gzip header"));
                }
                if self.field_len == size {
                    self.field_len = 0;
                    self.parse_fixed_field()?;
                }
                Ok(len)
            }
        }
    }

    fn parse_fixed_field(&mut self) -> Result<()> {
        let [first, second, _, flags, ..] = self.field_bytes;
        let number = u16::from_le_bytes([first, second]);
        match self.field {
            Field::Zlib if Format::detect(&[first, second]) != Some(Format::Zlib) => {
                return Err(corrupt("not a zlib header"));
            }
            Field::Zlib if second & ZLIB_DICTIONARY != 0 => {
                let cause = "the stream was written with a preset dictionary";
                return Err(Error::new(ErrorKind::DictionaryNeeded, cause));
            }
            Field::Gzip if flags & RESERVED != 0 => {
                return Err(corrupt("unknown gzip header flags"));
            }
            Field::Gzip => {
                self.flags = flags;
                self.finish_field(0);
            }
            Field::ExtraLen if number == 0 => self.finish_field(EXTRA),
            Field::ExtraLen => self.field = Field::Extra { left: number.into() },
            Field::Crc if number != self.crc.clone().finalize() as u16 => {
                let cause = "the header does not match its stored checksum";
                return Err(Error::new(ErrorKind::Checksum, cause));
            }
            _ => self.field = Field::Done,
        }
        Ok(())
    }

    fn finish_field(&mut self, flag: u8) {
        self.flags &= !flag;
        let order = [
            (EXTRA, Field::ExtraLen),
            (NAME, Field::Name),
            (COMMENT, Field::Comment),
            (HEADER_CRC, Field::Crc),
        ];
        let next = order.into_iter().find(|(flag, _)| self.flags & flag != 0);
        self.field = next.map_or(Field::Done, |(_, field)| field);
    }
}

const fn corrupt(cause: &'static str) -> Error {
    Error::new(ErrorKind::Corrupt, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gzip_header(flags: u8, extra: usize) -> Vec<u8> {
        let mut header = vec![0x1f, 0x8b, 8, flags, 1, 2, 3, 4, 0, 3];
        let extra = [&(extra as u16).to_le_bytes()[..], &vec![0; extra]].concat();
        for (flag, field) in [(EXTRA, &extra[..]), (NAME, b"caf\xe9\0"), (COMMENT, b"\0")] {
            header.extend(field.iter().filter(|_| flags & flag != 0));
        }
        if flags & HEADER_CRC != 0 {
            header.extend((crc32fast::hash(&header) as u16).to_le_bytes());
        }
        header
    }

    #[test]
    fn every_mix_of_fields_is_measured_in_pieces_of_any_size() {
        for (flags, extra) in (0..32).flat_map(|flags| [(flags, 0), (flags, 300)]) {
            let header = gzip_header(flags, extra);
            let input = [&header[..], b"body"].concat();
            assert_eq!(HeaderParser::measure(Format::Gzip, &input).unwrap(), header.len());
            for size in 1..12 {
                let mut parser = HeaderParser::new(Format::Gzip);
                let len: usize = input.chunks(size).map(|piece| parser.feed(piece).unwrap()).sum();
                assert!(parser.is_done() && len == header.len(), "flags {flags:#x}");
            }
            let cut = HeaderParser::measure(Format::Gzip, &header[..header.len() - 1]);
            assert_eq!(cut.unwrap_err().kind(), ErrorKind::Truncated);
        }
    }

    #[test]
    fn each_flaw_has_its_own_error() {
        let mut renamed = gzip_header(NAME | HEADER_CRC, 0);
        renamed[10] = b'C';
        let kind = |format, input: &[u8]| HeaderParser::measure(format, input).unwrap_err().kind();
        assert_eq!(kind(Format::Gzip, &renamed), ErrorKind::Checksum);
        assert_eq!(kind(Format::Gzip, &gzip_header(0x20, 0)), ErrorKind::Corrupt);
        assert_eq!(kind(Format::Gzip, b"text"), ErrorKind::Corrupt);
        assert_eq!(kind(Format::Zlib, &[0x78, 0x9d]), ErrorKind::Corrupt);
        assert_eq!(kind(Format::Zlib, &[0x78, 0xbb]), ErrorKind::DictionaryNeeded);
        assert_eq!(HeaderParser::measure(Format::Zlib, &[0x18, 0x95]).unwrap(), 2);
    }
}
