//! The header, running checksum and trailer around a stream's pieces.

use std::io::Write;

use wd_core::comp::Setup;
use xxhash_rust::xxh32::{Xxh32, xxh32};
use zlib_rs::{
    adler32::{adler32, adler32_combine},
    crc32::{crc32, crc32_combine},
};

use super::bgzf;
use crate::{Codec, Format, Result, io::Sink};

/// No name and no time, written on Unix.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// Independent blocks of up to 1 MiB, and a content checksum.
const LZ4_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x64, 0x60, 0x85];
const LZ4_END_MARK: [u8; 4] = [0; 4];

pub(super) enum Framing {
    /// Raw deflate has none, and zstd's encoder writes its own.
    Bare,
    Zlib {
        adler: u32,
    },
    Gzip {
        crc: u32,
        len: u64,
    },
    Bgzf,
    Lz4(Xxh32),
}

impl Framing {
    /// Writes the header.
    pub(super) fn begin(codec: &Codec, sink: &mut Sink<impl Write>) -> Result<Self> {
        match codec.format() {
            Format::Gzip if codec.streams.is_bgzf => Ok(Self::Bgzf),
            Format::Gzip => {
                sink.put(codec.streams.header.as_deref().unwrap_or(&GZIP_HEADER))?;
                Ok(Self::Gzip { crc: 0, len: 0 })
            }
            Format::Zlib => {
                sink.put(&zlib_header(codec.session.setup())).map(|()| Self::Zlib { adler: 1 })
            }
            Format::Lz4 => {
                let sized =
                    codec.streams.content_size.map(|len| with_lz4_content_size(&LZ4_HEADER, len));
                sink.put(sized.as_deref().unwrap_or(&LZ4_HEADER))?;
                Ok(Self::Lz4(Xxh32::new(0)))
            }
            _ => Ok(Self::Bare),
        }
    }

    /// Adds the next input to the running checksum.
    pub(super) fn add_plain(&mut self, plain: &[u8]) {
        match self {
            Self::Bare | Self::Bgzf => {}
            Self::Zlib { adler } => *adler = adler32(*adler, plain),
            Self::Gzip { crc, len } => {
                (*crc, *len) = (crc32(*crc, plain), *len + plain.len() as u64)
            }
            Self::Lz4(hash) => hash.update(plain),
        }
    }

    /// Like `add_plain`, but uses the driver's checksum of the chunk if the format's checksums can
    /// be combined.
    pub(super) fn add_chunk(&mut self, plain: &[u8], checksum: u32) {
        let added = plain.len() as u64;
        match self {
            Self::Zlib { adler } => *adler = adler32_combine(*adler, checksum, added),
            Self::Gzip { crc, len } => {
                (*crc, *len) = (crc32_combine(*crc, checksum, added), *len + added)
            }
            _ => self.add_plain(plain),
        }
    }

    pub(super) fn trailer(&self) -> Vec<u8> {
        match self {
            Self::Bare => Vec::new(),
            Self::Zlib { adler } => adler.to_be_bytes().to_vec(),
            Self::Gzip { crc, len } => [*crc, *len as u32].map(u32::to_le_bytes).concat(),
            Self::Bgzf => bgzf::end_marker(),
            Self::Lz4(hash) => [LZ4_END_MARK, hash.digest().to_le_bytes()].concat(),
        }
    }
}

/// `frame` with `len` in its header, unless that has optional fields already.
pub(super) fn with_lz4_content_size(frame: &[u8], len: u64) -> Vec<u8> {
    const CONTENT_SIZE: u8 = 1 << 3;
    const DICTIONARY_ID: u8 = 1;
    match *frame {
        [0x04, _, _, _, flags, blocks, _, ref body @ ..]
            if flags & (CONTENT_SIZE | DICTIONARY_ID) == 0 =>
        {
            let descriptor = [&[flags | CONTENT_SIZE, blocks][..], &len.to_le_bytes()].concat();
            [&frame[..4], &descriptor, &[(xxh32(&descriptor, 0) >> 8) as u8], body].concat()
        }
        _ => frame.to_vec(),
    }
}

fn zlib_header(setup: &Setup) -> Vec<u8> {
    const DEFAULT_LEVEL: u16 = 2 << 6;
    const HAS_DICTIONARY: u16 = 1 << 5;
    let window = u16::from(setup.window_bits.unwrap_or(15) - 8);
    let fields = window << 12
        | 8 << 8
        | DEFAULT_LEVEL
        | setup.dictionary.as_ref().map_or(0, |_| HAS_DICTIONARY);
    let id = setup.dictionary.iter().flat_map(|dictionary| adler32(1, dictionary).to_be_bytes());
    fields.next_multiple_of(31).to_be_bytes().into_iter().chain(id).collect()
}
