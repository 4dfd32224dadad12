//! The independent codecs. No driver of wd's uses them.

use std::io::{Read, Write};

use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use miniz_oxide::inflate::{
    TINFLStatus,
    core::{DecompressorOxide, decompress, inflate_flags},
};
use ruzstd::{decoding::StreamingDecoder, encoding::CompressionLevel};
use wd_core::comp::{Format, LZ4_CHUNK_BLOCK};

type DecodeResult<T = ()> = Result<T, String>;

pub(super) fn checksum(format: Format, plain: &[u8]) -> u32 {
    match format {
        Format::Gzip => crc32fast::hash(plain),
        Format::Zlib => adler2::adler32_slice(plain),
        _ => 0,
    }
}

fn gzip_trailer(plain: &[u8]) -> Vec<u8> {
    [crc32fast::hash(plain), plain.len() as u32].map(u32::to_le_bytes).concat()
}

/// One member, with every checksum that the format has. Only deflate heeds `level`.
pub(super) fn encode(format: Format, plain: &[u8], level: u8) -> Vec<u8> {
    match format {
        Format::Deflate => miniz_oxide::deflate::compress_to_vec(plain, level),
        Format::Zlib => miniz_oxide::deflate::compress_to_vec_zlib(plain, level),
        Format::Gzip => {
            let header = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
            [header, encode(Format::Deflate, plain, level), gzip_trailer(plain)].concat()
        }
        Format::Zstd => ruzstd::encoding::compress_to_vec(plain, CompressionLevel::Fastest),
        Format::Lz4 => {
            let info = FrameInfo::new().content_checksum(true);
            let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
            encoder.write_all(plain).expect("a vector takes all");
            encoder.finish().expect("a vector takes all")
        }
        _ => lz4_flex::block::compress(plain),
    }
}

/// `member` with an extra field, a name, a comment and a header checksum.
pub(super) fn with_gzip_fields(member: &[u8]) -> Vec<u8> {
    let mut header = [&member[..10], b"\x06\0wd\x02\0hiname\0comment\0"].concat();
    header[3] = 0x1e;
    [&header, &crc32fast::hash(&header).to_le_bytes()[..2], &member[10..]].concat()
}

/// Checks that `packed` is exactly one stream, which decodes to `plain`.
pub(super) fn check_stream(format: Format, packed: &[u8], plain: &[u8]) -> DecodeResult {
    let (limit, mut decoded, mut rest) = (plain.len() as u64 + 1, Vec::new(), packed);
    match format {
        Format::Deflate | Format::Zlib => {
            (decoded, rest) = inflate(packed, plain.len(), format == Format::Zlib)?;
        }
        Format::Gzip => {
            let body = gzip_body(packed).ok_or("the gzip header is wrong")?;
            (decoded, rest) = inflate(body, plain.len(), false)?;
            rest =
                rest.strip_prefix(&*gzip_trailer(&decoded)).ok_or("the gzip trailer is wrong")?;
        }
        Format::Zstd => {
            let mut decoder = StreamingDecoder::new(&mut rest).map_err(undecodable)?;
            decoder.by_ref().take(limit).read_to_end(&mut decoded).map_err(undecodable)?;
            let frame = decoder.into_frame_decoder();
            let stored = frame.get_checksum_from_data();
            if stored.is_some() && stored != frame.get_calculated_checksum() {
                return Err("the frame's checksum is wrong".into());
            }
            if ![0, plain.len() as u64].contains(&frame.content_size()) {
                return Err("the frame's content size is wrong".into());
            }
        }
        Format::Lz4 => {
            // The decoder takes the end of its input for the end of a frame, so more must follow.
            let followed = [packed, &[0xff; 4]].concat();
            let mut decoder = FrameDecoder::new(&followed[..]);
            decoder.by_ref().take(limit).read_to_end(&mut decoded).map_err(undecodable)?;
            let left = decoder.get_ref().len().checked_sub(4).ok_or("the frame has no end")?;
            rest = &packed[packed.len() - left..];
        }
        _ => (decoded, rest) = (lz4_block(packed, plain.len())?, &[]),
    }
    check_same(&decoded, plain)?;
    if rest.is_empty() { Ok(()) } else { Err(format!("{} bytes follow the stream", rest.len())) }
}

/// Checks that `chunk` decodes to `plain` by itself, and that a stream can go on behind it.
pub(super) fn check_chunk(format: Format, chunk: &[u8], plain: &[u8]) -> DecodeResult {
    if format == Format::Lz4 {
        return check_same(&lz4_blocks(chunk, plain.len())?, plain);
    }
    if !chunk.ends_with(&[0, 0, 0xff, 0xff]) {
        return Err("the chunk does not end with an empty stored block".into());
    }
    let joined = [chunk, &encode(Format::Deflate, b"the end", 0)].concat();
    check_stream(Format::Deflate, &joined, &[plain, b"the end"].concat())
        .map_err(|cause| format!("the chunk does not join: {cause}"))
}

pub(super) fn check_same(decoded: &[u8], plain: &[u8]) -> DecodeResult {
    if decoded == plain {
        return Ok(());
    }
    let at = decoded.iter().zip(plain).take_while(|(one, other)| one == other).count();
    let (len, expected) = (decoded.len(), plain.len());
    Err(format!("it decodes to {len} bytes of {expected}, which differ from offset {at}"))
}

fn undecodable(cause: impl std::fmt::Debug) -> String {
    format!("the reference decoder refuses the output: {cause:?}")
}

/// The decoded bytes, and the input behind the stream.
fn inflate(packed: &[u8], len: usize, is_zlib: bool) -> DecodeResult<(Vec<u8>, &[u8])> {
    let framing = if is_zlib { inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER } else { 0 };
    let flags = framing | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let mut decoded = vec![0; len + 1];
    match decompress(&mut DecompressorOxide::new(), packed, &mut decoded, 0, flags) {
        (TINFLStatus::Done, read, written) => {
            decoded.truncate(written);
            Ok((decoded, &packed[read..]))
        }
        (status, ..) => Err(undecodable(status)),
    }
}

fn gzip_body(member: &[u8]) -> Option<&[u8]> {
    let (&[0x1f, 0x8b, 8, flags @ ..0x20, ..], mut rest) = member.split_first_chunk::<10>()? else {
        return None;
    };
    if flags & 4 != 0 {
        let (len, extra) = rest.split_first_chunk()?;
        rest = extra.get(u16::from_le_bytes(*len).into()..)?;
    }
    for _ in 0..(flags & 0x18).count_ones() {
        rest = &rest[rest.iter().position(|&byte| byte == 0)? + 1..];
    }
    if flags & 2 != 0 {
        let crc = crc32fast::hash(&member[..member.len() - rest.len()]);
        rest = rest.strip_prefix(&crc.to_le_bytes()[..2])?;
    }
    Some(rest)
}

fn lz4_block(block: &[u8], max_len: usize) -> DecodeResult<Vec<u8>> {
    lz4_flex::block::decompress(block, max_len).map_err(undecodable)
}

fn lz4_blocks(mut blocks: &[u8], len: usize) -> DecodeResult<Vec<u8>> {
    let mut decoded = Vec::new();
    while !blocks.is_empty() && decoded.len() <= len {
        let (head, rest) = blocks.split_first_chunk().ok_or("a block's header is cut short")?;
        let head = u32::from_le_bytes(*head);
        let size = (head & 0x7fff_ffff) as usize;
        if head == 0 || size > LZ4_CHUNK_BLOCK.min(rest.len()) {
            return Err(format!("a block's header is {head:#x}"));
        }
        let block;
        (block, blocks) = rest.split_at(size);
        match head >> 31 {
            1 => decoded.extend_from_slice(block),
            _ => decoded.append(&mut lz4_block(block, len.min(LZ4_CHUNK_BLOCK))?),
        }
    }
    Ok(decoded)
}
