//! The bytes of a source, with a look ahead.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use wd_comp::{Buffer, ErrorKind, Format, GzipHeader};

use super::pipe::Pipe;
use super::{
    progress::{Meter, Progress},
    source::Source,
};
use crate::stdio::Blocking;

/// Room for the longest extra field, and a name. A longer header counts as having no fields.
const HEADER_ROOM: usize = 128 << 10;
const SHORTEST_HEADER: usize = 10;

pub enum Content {
    /// A regular file, at its start.
    File(File),
    /// Anything that can be read only once.
    Stream(Pipe),
    Memory(Cursor<Buffer>),
}

pub struct Input<'a> {
    source: &'a Source,
    content: Content,
    ahead: Cursor<Vec<u8>>,
    position: u64,
    meter: Meter<'a>,
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => Blocking(file).read(buffer),
            Self::Stream(pipe) => pipe.read(buffer),
            Self::Memory(bytes) => bytes.read(buffer),
        }
    }
}

impl<'a> Input<'a> {
    pub fn new(source: &'a Source, content: Content, progress: &'a Progress) -> Self {
        let meter = progress.meter(&source.location.display_path, source.size());
        Self { source, content, ahead: Cursor::default(), position: 0, meter }
    }

    pub fn is_seekable(&self) -> bool {
        !matches!(self.content, Content::Stream(_))
    }

    pub fn file(&self) -> Option<&File> {
        match &self.content {
            Content::File(file) | Content::Stream(Pipe { file, .. }) => Some(file),
            Content::Memory(_) => None,
        }
    }

    /// Whether it is exactly `len` bytes long. Call it after the last other read.
    pub fn ends_at(&mut self, len: u64) -> bool {
        self.position == len && self.read_exact(&mut [0]).is_err()
    }

    pub fn has_changed(&self) -> bool {
        self.file().is_some_and(|file| self.source.has_changed(file))
    }

    /// How many bytes a regular file has left. Call it before any read.
    pub fn known_len(&mut self) -> Option<u64> {
        let (Content::File(file) | Content::Stream(Pipe { file, .. })) = &mut self.content else {
            return None;
        };
        let size = self.source.size()?;
        // Files in /proc and /sys claim 0 bytes or a page, whatever they hold.
        file.read_exact_at(&mut [0], size.checked_sub(1)?).ok()?;
        size.checked_sub(file.stream_position().ok()?)
    }

    /// The first `len` bytes, or all if there are fewer. Call it before any read.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let ahead = self.ahead.get_mut();
        let missing = len.saturating_sub(ahead.len());
        self.content.by_ref().take(missing as u64).read_to_end(ahead)?;
        Ok(&ahead[..len.min(ahead.len())])
    }

    /// Returns `None` for a bad header, which the decoder reports later. Call it before any read.
    pub fn gzip_header(&mut self) -> io::Result<Option<GzipHeader>> {
        // A pipe may pause at any time, so this reads no further than the header needs.
        let mut len = SHORTEST_HEADER;
        loop {
            let head = self.peek(len)?;
            let is_cut =
                GzipHeader::peek(head).is_err_and(|error| error.kind() == ErrorKind::Truncated);
            if !is_cut || head.len() < len || len == HEADER_ROOM {
                return Ok(header_of(head));
            }
            len = (len + len / 2).min(HEADER_ROOM);
        }
    }
}

pub fn header_of(bytes: &[u8]) -> Option<GzipHeader> {
    Format::detect(bytes).filter(|&format| format == Format::Gzip)?;
    GzipHeader::peek(bytes).ok().map(|(header, _)| header)
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match self.ahead.read(buffer)? {
            0 => self.content.read(buffer)?,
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
            Content::File(file) | Content::Stream(Pipe { file, .. }) => file.seek(to)?,
            Content::Memory(bytes) => bytes.seek(to)?,
        };
        self.ahead = Cursor::default();
        Ok(self.position)
    }
}
