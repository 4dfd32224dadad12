//! Streaming inflate on zlib-rs.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Setup},
};
use zlib_rs::{Inflate, InflateError, InflateFlush, Status};

use crate::decode;

const WINDOW_BITS: u8 = 15;
/// zlib's convention: adding this to the window bits selects the gzip wrapper.
const GZIP_WRAPPER: u8 = 16;

pub(crate) struct Decoder {
    format: Format,
    /// Absent between members, because zlib-rs cannot reset to the gzip wrapper.
    inflate: Option<Inflate>,
}

impl Decoder {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self { format: setup.format, inflate: None }
    }
}

impl decode::Decoder for Decoder {
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let inflate = self.inflate.get_or_insert_with(|| match self.format {
            Format::Gzip => Inflate::new(true, WINDOW_BITS + GZIP_WRAPPER),
            format => Inflate::new(format == Format::Zlib, WINDOW_BITS),
        });
        let (read, written) = (inflate.total_in(), inflate.total_out());
        let status = inflate
            .decompress(src, dst, InflateFlush::NoFlush)
            .map_err(|error| classify(error, inflate.error_message()))?;
        let (consumed, produced) = (inflate.total_in() - read, inflate.total_out() - written);
        let ended = status == Status::StreamEnd;
        if ended {
            self.inflate = None;
        }
        Ok(Outcome::step(consumed as usize, produced as usize, ended))
    }
}

fn classify(error: InflateError, message: Option<&'static str>) -> Error {
    let (kind, cause) = match (error, message) {
        (InflateError::NeedDict { .. }, _) => {
            (ErrorKind::DictionaryNeeded, "the stream was written with a preset dictionary")
        }
        (InflateError::MemError, _) => (ErrorKind::Limit, "out of memory"),
        (_, Some("incorrect data check")) => {
            (ErrorKind::Checksum, "the data does not match its stored checksum")
        }
        (_, Some("incorrect length check")) => {
            (ErrorKind::Checksum, "the data does not match its stored length")
        }
        (_, Some("header crc mismatch")) => {
            (ErrorKind::Checksum, "the header does not match its stored checksum")
        }
        // zlib-rs leaves this text in place of the real cause when its fast loop fails.
        (_, Some("repeated call with bad state") | None) => {
            (ErrorKind::Corrupt, "invalid deflate data")
        }
        (_, Some(message)) => (ErrorKind::Corrupt, message),
    };
    Error::new(kind, cause)
}
