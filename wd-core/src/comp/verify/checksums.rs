//! Checks uncompressed data against the checksums stored in its compressed form, without decoding.

use memchr::memmem;
use xxhash_rust::{xxh32::xxh32, xxh64::xxh64};

use crate::comp::{Format, HeaderParser};

/// Whether the checksums in `packed` cover all of `plain`, and match it. With `false` the data may
/// still be right, but only decoding can tell.
pub(super) fn all_match(format: Format, packed: &[u8], plain: &[u8]) -> bool {
    let confirmed = match format {
        Format::Gzip => check_members(packed, plain, gzip_member, crc32fast::hash),
        Format::Zstd => check_members(packed, plain, zstd_frame, |plain| xxh64(plain, 0) as u32),
        Format::Lz4 => check_members(packed, plain, lz4_frame, |plain| xxh32(plain, 0)),
        Format::Zlib => {
            return HeaderParser::measure(format, packed).is_ok()
                && packed.ends_with(&running_checksum(format, None, plain).to_be_bytes());
        }
        Format::Deflate | Format::Lz4Block => None,
    };
    confirmed.is_some()
}

/// Whether `packed` has no second magic number, and ends in the trailer of `plain`.
pub(super) fn is_one_gzip_member(packed: &[u8], plain: &[u8]) -> bool {
    gzip_member(packed).is_some_and(|member| {
        (member.packed_len, member.plain_len) == (packed.len(), Some(plain.len()))
            && member.checksum == crc32fast::hash(plain)
    })
}

/// The checksum that gzip or zlib keeps, continued from `earlier`. Other formats give 0.
pub(super) fn running_checksum(format: Format, earlier: Option<u32>, plain: &[u8]) -> u32 {
    match format {
        Format::Gzip => {
            let mut crc = crc32fast::Hasher::new_with_initial(earlier.unwrap_or(0));
            crc.update(plain);
            crc.finalize()
        }
        Format::Zlib => {
            let mut adler = simd_adler32::Adler32::from_checksum(earlier.unwrap_or(1));
            adler.write(plain);
            adler.finish()
        }
        _ => 0,
    }
}

/// What a member or frame says about itself.
struct Member {
    packed_len: usize,
    plain_len: Option<usize>,
    checksum: u32,
}

fn check_members(
    mut packed: &[u8],
    mut plain: &[u8],
    parse_member: fn(&[u8]) -> Option<Member>,
    checksum: fn(&[u8]) -> u32,
) -> Option<()> {
    loop {
        let member = parse_member(packed)?;
        packed = &packed[member.packed_len..];
        let len = member.plain_len.or(packed.is_empty().then_some(plain.len()))?;
        if checksum(plain.split_off(..len)?) != member.checksum {
            return None;
        }
        if packed.is_empty() {
            return plain.is_empty().then_some(());
        }
    }
}

/// A member is taken to end at the next magic number. If that was part of its data, the bytes before
/// it are no trailer, and the checksum does not match.
fn gzip_member(packed: &[u8]) -> Option<Member> {
    let header = HeaderParser::measure(Format::Gzip, packed).ok()?;
    let rest = &packed[header..];
    let has_known_flags = |&at: &usize| rest.get(at + 3).is_some_and(|flags| flags & 0xe0 == 0);
    let end = memmem::find_iter(rest, &[0x1f, 0x8b, 8]).find(has_known_flags).unwrap_or(rest.len());
    let (body, trailer) = rest[..end].split_last_chunk::<8>()?;
    let (checksum, plain_len) = (read_le(trailer, 0, 4)? as u32, read_le(trailer, 4, 4)?);
    // Zero padding looks like the trailer of an empty member.
    if plain_len == 0 && body != [3, 0] {
        return None;
    }
    Some(Member { packed_len: header + end, plain_len: Some(plain_len), checksum })
}

/// RFC 8878, section 3.1.1. `None` unless the frame has a content checksum.
fn zstd_frame(packed: &[u8]) -> Option<Member> {
    const SINGLE_SEGMENT: u8 = 0x20;
    const HAS_CHECKSUM: u8 = 0x04;
    const RLE_BLOCK: usize = 1;
    let &[0x28, 0xb5, 0x2f, 0xfd, flags, ..] = packed else { return None };
    let is_single = flags & SINGLE_SEGMENT != 0;
    let mut at = 5 + usize::from(!is_single) + [0, 1, 2, 4][usize::from(flags & 3)];
    let width = [usize::from(is_single), 2, 4, 8][usize::from(flags >> 6)];
    let stated = read_le(packed, at, width)? + if width == 2 { 256 } else { 0 };
    at += width;
    if flags & HAS_CHECKSUM == 0 {
        return None;
    }
    loop {
        let block = read_le(packed, at, 3)?;
        at += 3 + if block >> 1 & 3 == RLE_BLOCK { 1 } else { block >> 3 };
        if block & 1 == 1 {
            let checksum = read_le(packed, at, 4)? as u32;
            let plain_len = (width > 0).then_some(stated);
            return Some(Member { packed_len: at + 4, plain_len, checksum });
        }
    }
}

/// `None` unless the frame has a content checksum.
fn lz4_frame(packed: &[u8]) -> Option<Member> {
    const STORED_BLOCK: usize = 1 << 31;
    let &[0x04, 0x22, 0x4d, 0x18, flags, ..] = packed else { return None };
    let width = |flag: u8, len: usize| if flags & flag != 0 { len } else { 0 };
    let (block_checksum, content_size) = (width(0x10, 4), width(0x08, 8));
    let (content_checksum, dictionary_id) = (width(0x04, 4), width(0x01, 4));
    let plain_len = read_le(packed, 6, content_size).filter(|_| content_size > 0);
    let mut at = 7 + content_size + dictionary_id;
    while let block @ 1.. = read_le(packed, at, 4)? {
        at = at.checked_add(4 + (block & !STORED_BLOCK) + block_checksum)?;
    }
    let checksum = read_le(packed, at + 4, 4).filter(|_| content_checksum > 0)? as u32;
    Some(Member { packed_len: at + 8, plain_len, checksum })
}

/// The little-endian number in the `len` bytes at `at`.
fn read_le(bytes: &[u8], at: usize, len: usize) -> Option<usize> {
    let bytes = bytes.get(at..)?.get(..len)?.iter().rev();
    bytes.fold(0, |number: u64, &byte| number << 8 | u64::from(byte)).try_into().ok()
}
