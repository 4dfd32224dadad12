//! Decodes gzip, zlib and raw deflate in steps: headers, dictionaries and trailers.

use libdeflater::{Adler32, Crc};
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Dictionary, Format, HeaderParser, Setup},
};

use crate::{
    decode::{self, PartialField, WRONG_CHECKSUM, WRONG_LENGTH, dictionary_error},
    inflate::{InflateStream, Progress},
};

pub(crate) struct Decoder {
    format: Format,
    dictionary: Option<Dictionary>,
    stream: InflateStream,
    part: Part,
    crc: Crc,
    adler: Adler32,
    len: u32,
}

enum Part {
    Start,
    Header(HeaderParser),
    DictionaryId(PartialField<4>),
    Body,
    Checksum(PartialField<4>),
    Length(PartialField<4>),
    /// The output before an error is delivered first.
    Failed(Error),
}

impl Decoder {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self {
            format: setup.format,
            dictionary: setup.dictionary.clone(),
            stream: InflateStream::default(),
            part: Part::Start,
            crc: Crc::new(),
            adler: Adler32::new(),
            len: 0,
        }
    }

    /// Makes it ready for another input.
    pub(super) fn restart(&mut self, setup: &Setup) {
        (self.format, self.part) = (setup.format, Part::Start);
        self.dictionary.clone_from(&setup.dictionary);
    }

    fn begin_body(&mut self, uses_dictionary: bool) -> Part {
        let dictionary = self.dictionary.as_deref().filter(|_| uses_dictionary);
        self.stream.reset(dictionary.unwrap_or_default());
        (self.crc, self.adler, self.len) = (Crc::new(), Adler32::new(), 0);
        Part::Body
    }

    /// Takes input from the front of `src`. Returns whether the member has ended.
    fn decode(&mut self, src: &mut &[u8], dst: &mut [u8], produced: &mut usize) -> Result<bool> {
        loop {
            self.part = match &mut self.part {
                Part::Start => Part::Header(HeaderParser::new(self.format)),
                Part::Header(header) => {
                    // zlib's header has two bytes, and the second may ask for a dictionary.
                    let len =
                        if self.format == Format::Zlib { src.len().min(1) } else { src.len() };
                    match header.feed(&src[..len]) {
                        Err(error) if error.kind() == ErrorKind::DictionaryNeeded => {
                            *src = &src[len..];
                            Part::DictionaryId(PartialField::default())
                        }
                        taken => {
                            *src = &src[taken?..];
                            match (header.is_done(), src.is_empty()) {
                                (true, _) => self.begin_body(self.format == Format::Deflate),
                                (false, true) => return Ok(false),
                                (false, false) => continue,
                            }
                        }
                    }
                }
                Part::DictionaryId(field) => {
                    let Some(id) = field.fill(src) else { return Ok(false) };
                    match self.dictionary.as_deref() {
                        Some(given) if libdeflater::adler32(given).to_be_bytes() == id => {
                            self.begin_body(true)
                        }
                        given => return Err(dictionary_error(given.is_some())),
                    }
                }
                Part::Body => {
                    let progress @ Progress { consumed, has_ended, .. } =
                        self.stream.step(src, dst);
                    (*src, *produced) = (&src[consumed..], progress.produced);
                    progress.error.map_or(Ok(()), Err)?;
                    match self.format {
                        Format::Gzip => self.crc.update(&dst[..*produced]),
                        Format::Zlib => self.adler.update(&dst[..*produced]),
                        _ => return Ok(has_ended),
                    }
                    self.len = self.len.wrapping_add(*produced as u32);
                    if !has_ended {
                        return Ok(false);
                    }
                    Part::Checksum(PartialField::default())
                }
                Part::Checksum(field) => match (field.fill(src), self.format) {
                    (None, _) => return Ok(false),
                    (Some(stored), Format::Gzip) if stored == self.crc.sum().to_le_bytes() => {
                        Part::Length(PartialField::default())
                    }
                    (Some(stored), Format::Zlib) if stored == self.adler.sum().to_be_bytes() => {
                        return Ok(true);
                    }
                    _ => return Err(WRONG_CHECKSUM),
                },
                Part::Length(field) => {
                    let Some(stored) = field.fill(src) else { return Ok(false) };
                    return if stored == self.len.to_le_bytes() {
                        Ok(true)
                    } else {
                        Err(WRONG_LENGTH)
                    };
                }
                Part::Failed(error) => return Err(error.clone()),
            };
        }
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (mut rest, mut produced) = (src, 0);
        let outcome = self.decode(&mut rest, dst, &mut produced);
        match &outcome {
            Ok(false) => {}
            Ok(true) => self.part = Part::Start,
            Err(error) => self.part = Part::Failed(error.clone()),
        }
        let ended = outcome.or_else(|error| if produced > 0 { Ok(false) } else { Err(error) })?;
        Ok(Outcome::step(src.len() - rest.len(), produced, ended))
    }
}
