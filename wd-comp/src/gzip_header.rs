//! The fields of a gzip header.

use std::io::{Chain, Cursor, Read};

use wd_core::comp::HeaderParser;

use crate::{Error, ErrorKind, Format, Result, io::read_some};

const TEXT: u8 = 1;
const EXTRA: u8 = 1 << 2;
const NAME: u8 = 1 << 3;
const COMMENT: u8 = 1 << 4;
const UNIX: u8 = 3;
const FIXED_LEN: usize = 10;
/// The most that is read in search of a header's end.
const MAX_LEN: usize = 1 << 20;

/// What a gzip member says about its content. Texts are bytes, in whatever encoding the writer used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GzipHeader {
    /// The original file's name. It may be anything, so never use it as a path unchecked.
    pub name: Option<Vec<u8>>,
    /// A comment.
    pub comment: Option<Vec<u8>>,
    /// The extra field, of up to 65535 bytes.
    pub extra: Option<Vec<u8>>,
    /// The original's time of last change, in seconds since 1970, or 0 for none.
    pub mtime: u32,
    /// The writer's operating system; 3 is Unix.
    pub os: u8,
    /// Whether the content is probably text.
    pub is_text: bool,
}

/// A reader that yields again what has been read from it so far.
pub type Rewound<R> = Chain<Cursor<Vec<u8>>, R>;

impl Default for GzipHeader {
    fn default() -> Self {
        Self { name: None, comment: None, extra: None, mtime: 0, os: UNIX, is_text: false }
    }
}

impl GzipHeader {
    /// Reads the header that `input` starts with, of up to 1 MiB. The returned reader yields the
    /// whole input, header included.
    pub fn peek<R: Read>(mut input: R) -> Result<(Self, Rewound<R>)> {
        let (mut parser, mut seen, mut piece) =
            (HeaderParser::new(Format::Gzip), Vec::new(), [0; 512]);
        while !parser.is_done() {
            let room = piece.len().min(MAX_LEN - seen.len());
            if room == 0 {
                return Err(Error::new(ErrorKind::Limit, "the gzip header is longer than 1 MiB"));
            }
            let len = read_some(&mut input, &mut piece[..room])?;
            if len == 0 {
                return Err(Error::truncated());
            }
            parser.feed(&piece[..len])?;
            seen.extend_from_slice(&piece[..len]);
        }
        Ok((Self::from_checked(&seen), Cursor::new(seen).chain(input)))
    }

    /// `bytes` starts with a whole, valid header.
    fn from_checked(bytes: &[u8]) -> Self {
        let (fixed, mut rest) = bytes.split_at(FIXED_LEN);
        let (flags, mtime) =
            (fixed[3], u32::from_le_bytes([fixed[4], fixed[5], fixed[6], fixed[7]]));
        let extra = (flags & EXTRA != 0).then(|| {
            let field;
            (field, rest) = rest[2..].split_at(u16::from_le_bytes([rest[0], rest[1]]).into());
            field.to_vec()
        });
        let mut texts = rest.split(|&byte| byte == 0).map(<[u8]>::to_vec);
        let [name, comment] =
            [NAME, COMMENT].map(|flag| if flags & flag == 0 { None } else { texts.next() });
        Self { name, comment, extra, mtime, os: fixed[9], is_text: flags & TEXT != 0 }
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let invalid = |cause| Error::new(ErrorKind::InvalidSetting, cause);
        let present = [
            (TEXT, self.is_text),
            (EXTRA, self.extra.is_some()),
            (NAME, self.name.is_some()),
            (COMMENT, self.comment.is_some()),
        ];
        let flags = present.iter().map(|&(flag, is_set)| flag * u8::from(is_set)).sum();
        let mut bytes =
            [&[0x1f, 0x8b, 8, flags][..], &self.mtime.to_le_bytes(), &[0, self.os]].concat();
        if let Some(extra) = &self.extra {
            let len = u16::try_from(extra.len())
                .map_err(|_| invalid("a gzip extra field holds at most 65535 bytes"))?;
            bytes.extend(len.to_le_bytes().iter().chain(extra));
        }
        for text in [&self.name, &self.comment].into_iter().flatten() {
            if text.contains(&0) {
                return Err(invalid("a gzip name or comment cannot hold a zero byte"));
            }
            bytes.extend(text.iter().chain(&[0]));
        }
        Ok(bytes)
    }

    /// `member`, a gzip member as [`Codec::compress`](crate::Codec::compress) or a channel gives it,
    /// with this header in place of its own.
    pub fn replace_in(&self, member: &[u8]) -> Result<Vec<u8>> {
        Ok([&self.to_bytes()?, &member[HeaderParser::measure(Format::Gzip, member)?..]].concat())
    }
}
