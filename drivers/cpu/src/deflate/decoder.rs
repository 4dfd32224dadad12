//! Streaming inflate on zlib-rs.

use libdeflater::Crc;
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Dictionary, Format, HeaderParser, Setup},
};
use zlib_rs::{Inflate, InflateError, InflateFlush, Status};

use crate::decode::{self, PartialField, WRONG_CHECKSUM, WRONG_LENGTH, dictionary_error};

const WINDOW_BITS: u8 = 15;

/// gzip's header and trailer are read here, because zlib-rs cannot be reset to that wrapper and
/// would need new state for each member.
pub(crate) struct Decoder {
    format: Format,
    dictionary: Option<Dictionary>,
    inflate: Inflate,
    part: Part,
    crc: Crc,
}

enum Part {
    Start,
    GzipHeader(HeaderParser),
    Body,
    GzipTrailer(PartialField<8>),
}

impl Decoder {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self {
            format: setup.format,
            dictionary: setup.dictionary.clone(),
            inflate: Inflate::new(false, WINDOW_BITS),
            part: Part::Start,
            crc: Crc::new(),
        }
    }

    /// Makes it ready for another input.
    pub(super) fn restart(&mut self, setup: &Setup) {
        (self.format, self.part) = (setup.format, Part::Start);
        self.dictionary.clone_from(&setup.dictionary);
    }

    fn begin_member(&mut self) -> Result<Part> {
        self.inflate.reset(self.format == Format::Zlib);
        self.crc = Crc::new();
        if self.format == Format::Deflate && self.dictionary.is_some() {
            self.set_dictionary()?;
        }
        Ok(match self.format {
            Format::Gzip => Part::GzipHeader(HeaderParser::new(Format::Gzip)),
            _ => Part::Body,
        })
    }

    fn set_dictionary(&mut self) -> Result<()> {
        match self.dictionary.as_ref().map(|dictionary| self.inflate.set_dictionary(dictionary)) {
            Some(Ok(_)) => Ok(()),
            given => Err(dictionary_error(given.is_some())),
        }
    }

    fn inflate(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (read, written) = (self.inflate.total_in(), self.inflate.total_out());
        let mut status = self.inflate.decompress(src, dst, InflateFlush::NoFlush);
        if let Err(InflateError::NeedDict { .. }) = status {
            self.set_dictionary()?;
            let rest = &src[(self.inflate.total_in() - read) as usize..];
            status = self.inflate.decompress(rest, dst, InflateFlush::NoFlush);
        }
        let status = status.map_err(|error| classify(error, self.inflate.error_message()))?;
        let consumed = (self.inflate.total_in() - read) as usize;
        let produced = (self.inflate.total_out() - written) as usize;
        Ok(Outcome::step(consumed, produced, status == Status::StreamEnd))
    }

    fn check_trailer(&self, trailer: [u8; 8]) -> Result<()> {
        if trailer[..4] != self.crc.sum().to_le_bytes() {
            Err(WRONG_CHECKSUM)
        } else if trailer[4..] != (self.inflate.total_out() as u32).to_le_bytes() {
            Err(WRONG_LENGTH)
        } else {
            Ok(())
        }
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (mut rest, mut produced) = (src, 0);
        let ended = loop {
            self.part = match &mut self.part {
                Part::Start => self.begin_member()?,
                Part::GzipHeader(header) => {
                    rest = &rest[header.feed(rest)?..];
                    if !header.is_done() {
                        break false;
                    }
                    Part::Body
                }
                Part::Body => {
                    let body = self.inflate(rest, dst)?;
                    (rest, produced) = (&rest[body.consumed..], body.produced);
                    if self.format != Format::Gzip {
                        break body.detail.ended;
                    }
                    self.crc.update(&dst[..produced]);
                    if !body.detail.ended {
                        break false;
                    }
                    Part::GzipTrailer(PartialField::default())
                }
                Part::GzipTrailer(partial) => {
                    let Some(trailer) = partial.fill(&mut rest) else { break false };
                    self.check_trailer(trailer)?;
                    break true;
                }
            };
        };
        if ended {
            self.part = Part::Start;
        }
        Ok(Outcome::step(src.len() - rest.len(), produced, ended))
    }
}

pub(super) fn classify(error: InflateError, message: Option<&'static str>) -> Error {
    match (error, message) {
        (InflateError::MemError, _) => Error::new(ErrorKind::Limit, "out of memory"),
        (_, Some("incorrect data check")) => WRONG_CHECKSUM,
        // zlib-rs leaves this text in place of the real cause when its fast loop fails.
        (_, Some("repeated call with bad state") | None) => {
            Error::new(ErrorKind::Corrupt, "invalid deflate data")
        }
        (_, Some(message)) => Error::new(ErrorKind::Corrupt, message),
    }
}
