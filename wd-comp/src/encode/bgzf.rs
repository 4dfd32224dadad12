//! BGZF: gzip members of at most 64 KiB that give their own size.

use std::io::Write;

use wd_core::comp::HeaderParser;
use zlib_rs::crc32::crc32;

use crate::{ErrorKind, Format, Result, io::Sink};

/// The most input in one member, which still fits when stored.
pub(super) const BLOCK: usize = 0xff00;
/// The most that a plain member may take, so that it fits 64 KiB with the longer header.
pub(super) const ROOM: usize = (64 << 10) - 8;

/// A header up to the member's size, which is its `BC` field.
const HEADER: [u8; 16] = [0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 0xff, 6, 0, b'B', b'C', 2, 0];

/// Writes the member for `plain`, given the result of compressing it to plain gzip.
pub(super) fn put_member(
    plain: &[u8],
    packed: Result<&[u8]>,
    sink: &mut Sink<impl Write>,
) -> Result<()> {
    let member = match packed {
        Ok(packed) => with_header(&packed[HeaderParser::measure(Format::Gzip, packed)?..]),
        // Hardware may expand incompressible data by an eighth, so store the block instead.
        Err(error) if error.kind() == ErrorKind::OutputFull => with_header(&stored(plain)),
        Err(error) => return Err(error),
    };
    sink.put(&member)
}

/// The empty member that lets readers tell a complete file from a truncated one.
pub(super) fn end_marker() -> Vec<u8> {
    with_header(&[0x03, 0, 0, 0, 0, 0, 0, 0, 0, 0])
}

fn with_header(body: &[u8]) -> Vec<u8> {
    let size_less_one = (HEADER.len() + 2 + body.len() - 1) as u16;
    [&HEADER[..], &size_less_one.to_le_bytes(), body].concat()
}

/// One final, stored block and the gzip trailer.
fn stored(plain: &[u8]) -> Vec<u8> {
    let len = plain.len() as u16;
    let trailer = [crc32(0, plain), len.into()].map(u32::to_le_bytes);
    [&[1][..], &len.to_le_bytes(), &(!len).to_le_bytes(), plain, trailer.as_flattened()].concat()
}
