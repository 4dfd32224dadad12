//! The bytes of a source, with a look ahead.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
};

use wd_comp::{Buffer, Format, GzipHeader};

use super::{
    progress::{Meter, Progress},
    source::Source,
};

/// Room for the longest extra field, and a name. A longer header counts as having no fields.
const HEADER_ROOM: usize = 128 << 10;

pub enum Content {
    /// A regular file, at its start.
    File(File),
    /// Anything that can be read only once.
    Stream(File),
    Memory(Cursor<Buffer>),
}

pub struct Input<'a> {
    content: Content,
    ahead: Cursor<Vec<u8>>,
    position: u64,
    meter: Meter<'a>,
}

impl Content {
    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::File(file) | Self::Stream(file) => file,
            Self::Memory(bytes) => bytes,
        }
    }
}

impl<'a> Input<'a> {
    pub fn new(source: &'a Source, content: Content, progress: &'a Progress) -> Self {
        let meter = progress.meter(&source.place.shown, source.size());
        Self { content, ahead: Cursor::default(), position: 0, meter }
    }

    pub fn is_seekable(&self) -> bool {
        !matches!(self.content, Content::Stream(_))
    }

    /// The first `len` bytes, or all if there are fewer. Call it before any read.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let ahead = self.ahead.get_mut();
        let missing = len.saturating_sub(ahead.len());
        self.content.reader().take(missing as u64).read_to_end(ahead)?;
        Ok(&ahead[..len.min(ahead.len())])
    }

    /// A bad header is left for the decoder to tell of. Call it before any read.
    pub fn gzip_header(&mut self) -> io::Result<Option<GzipHeader>> {
        self.peek(HEADER_ROOM).map(header_of)
    }
}

pub fn header_of(bytes: &[u8]) -> Option<GzipHeader> {
    Format::detect(bytes).filter(|&format| format == Format::Gzip)?;
    GzipHeader::peek(bytes).ok().map(|(header, _)| header)
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match self.ahead.read(buffer)? {
            0 => self.content.reader().read(buffer)?,
            len => len,
        };
        self.position += len as u64;
        self.meter.show(self.position);
        Ok(len)
    }
}

impl Seek for Input<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = match to {
            SeekFrom::Current(step) => SeekFrom::Start(
                self.position.checked_add_signed(step).ok_or(io::ErrorKind::InvalidInput)?,
            ),
            absolute => absolute,
        };
        self.position = match &mut self.content {
            Content::File(file) | Content::Stream(file) => file.seek(to)?,
            Content::Memory(bytes) => bytes.seek(to)?,
        };
        self.ahead = Cursor::default();
        Ok(self.position)
    }
}
