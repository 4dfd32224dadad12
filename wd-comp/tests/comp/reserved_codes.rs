//! Deflate data that libdeflate reads and zlib refuses.

use fastrand::Rng;
use wd_comp::{ErrorKind, Format};
use zlib_rs::{adler32::adler32, crc32::crc32};

use crate::{data::*, other_tools::filter, ways::every_way};

#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    len: usize,
}

impl Bits {
    /// Fields have their lowest bit first.
    fn field(mut self, value: u32, bits: u32) -> Self {
        for bit in 0..bits {
            self.bytes.resize(self.len / 8 + 1, 0);
            self.bytes[self.len / 8] |= ((value >> bit & 1) as u8) << (self.len % 8);
            self.len += 1;
        }
        self
    }

    /// Codewords have their highest bit first.
    fn code(self, codeword: u32, bits: u32) -> Self {
        self.field(codeword.reverse_bits() >> (32 - bits), bits)
    }
}

/// A final block in fixed codes: `a`, and one match.
fn fixed(length_symbol: u32, distance_symbol: u32, extra_bits: u32) -> Vec<u8> {
    let literal = Bits::default().field(0b011, 3).code(0x30 + u32::from(b'a'), 8);
    let length = literal.code(0xc0 + length_symbol - 280, 8);
    length.code(distance_symbol, 5).field(0, extra_bits).code(0, 7).bytes
}

/// A final block in dynamic codes: `a`, and a match of 3 whose distance is the bit `distance`.
fn dynamic(litlen_count: u32, distance_lengths: &[u32], distance: u32) -> Vec<u8> {
    let counts = Bits::default().field(0b101, 3).field(litlen_count - 257, 5);
    let mut bits = counts.field(distance_lengths.len() as u32 - 1, 5).field(15, 4);
    // Each length up to 15 is its own codeword of 4 bits.
    bits = (0..19).fold(bits, |bits, place| bits.field(if place < 3 { 0 } else { 4 }, 3));
    let litlen = (0..litlen_count).map(|symbol| match symbol {
        97 => 1,
        256 | 257 => 2,
        _ => 0,
    });
    bits = litlen.chain(distance_lengths.iter().copied()).fold(bits, |bits, len| bits.code(len, 4));
    bits.code(0, 1).code(0b11, 2).code(distance, 1).code(0b10, 2).bytes
}

fn behind_stored(len: u16, block: &[u8]) -> Vec<u8> {
    let header = [&[0][..], &len.to_le_bytes(), &(!len).to_le_bytes()].concat();
    [&header[..], &vec![b'a'; len.into()], block].concat()
}

/// Bodies with a reserved symbol, and how many times libdeflate reads `a` from them.
fn reserved() -> Vec<(Vec<u8>, usize)> {
    let many_distances = [&[1, 1][..], &[0; 29]].concat();
    vec![
        (fixed(286, 0, 0), 259),
        (fixed(287, 0, 0), 259),
        (behind_stored(30_000, &fixed(285, 30, 13)), 30_259),
        (behind_stored(30_000, &fixed(285, 31, 13)), 30_259),
        (dynamic(287, &[1, 1], 0), 4),
        (dynamic(288, &[1, 1], 0), 4),
        (dynamic(258, &many_distances, 0), 4),
    ]
}

fn spare_codewords() -> [Vec<u8>; 2] {
    [dynamic(258, &[1], 1), dynamic(258, &[0], 0)]
}

fn sound() -> [(Vec<u8>, usize); 4] {
    [
        (fixed(285, 0, 0), 259),
        (behind_stored(30_000, &fixed(285, 29, 13)), 30_259),
        (dynamic(286, &[1, 1], 0), 4),
        (dynamic(258, &[1], 0), 4),
    ]
}

fn framed(format: Format, body: &[u8], len: usize) -> Vec<u8> {
    let plain = vec![b'a'; len];
    let trailer = [crc32(0, &plain), len as u32].map(u32::to_le_bytes);
    match format {
        Format::Gzip => {
            [&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], body, trailer.as_flattened()].concat()
        }
        Format::Zlib => [&[0x78, 0x9c], body, &adler32(1, &plain).to_be_bytes()].concat(),
        _ => body.to_vec(),
    }
}

#[test]
fn reserved_symbols_are_refused_even_with_a_right_checksum() {
    for format in [Format::Deflate, Format::Zlib, Format::Gzip] {
        let read = |body: &[u8], len| every_way(&codec(format), &framed(format, body, len));
        for (body, len) in sound() {
            assert!(read(&body, len) == Ok(vec![b'a'; len]), "{format}");
        }
        let spare = spare_codewords().map(|body| (body, 4));
        for (index, (body, len)) in reserved().into_iter().chain(spare).enumerate() {
            let later = read(&behind_stored(9, &body), len + 9);
            assert_eq!(later.err(), Some(ErrorKind::Corrupt), "{format} {index}");
            assert_eq!(read(&body, len).err(), Some(ErrorKind::Corrupt), "{format} {index}");
        }
    }
}

#[test]
fn raw_deflate_is_judged_in_every_block_and_on_every_path() {
    let raw = on_threads(Format::Deflate, 2);
    let chunks = pack_stream(&raw, &mixed(1, 2 * MIB)[..]);
    let open = &chunks[..chunks.len() - 2];
    for block in reserved().into_iter().map(|(body, _)| body).chain(spare_codewords()) {
        assert_eq!(every_way(&raw, &block).err(), Some(ErrorKind::Corrupt));
        assert_eq!(
            raw.decompress(&[open, &block].concat()).err().unwrap().kind(),
            ErrorKind::Corrupt
        );
    }
    // The same block, not final and closed by a sync marker, among pieces that are decoded ahead.
    for (symbol, expected) in [(285, None), (286, Some(ErrorKind::Corrupt))] {
        let mut block = fixed(symbol, 0, 0);
        block[0] &= !1;
        let packed = [open, &block, &[0, 0, 0, 0xff, 0xff], &chunks].concat();
        assert_eq!(unpack_stream(&raw, &packed[..]).err().map(|error| error.kind()), expected);
    }
}

#[test]
fn members_that_are_decoded_ahead_are_judged_too() {
    let gzip = on_threads(Format::Gzip, 2);
    let members = gzip.compress(&mixed(2, 60_000)).unwrap().repeat(40);
    for (body, len) in reserved() {
        let packed = [&members[..], &framed(Format::Gzip, &body, len), &members].concat();
        assert_eq!(unpack_stream(&gzip, &packed[..]).err().unwrap().kind(), ErrorKind::Corrupt);
    }
}

/// Short raw streams in fixed and dynamic codes, each with a flipped bit.
fn damaged() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(3);
    let damage = |_| {
        let len = if rng.bool() { rng.usize(20..200) } else { rng.usize(200..3000) };
        let mut packed = codec(Format::Deflate).compress(&mixed(rng.u64(..), len)).unwrap();
        let at = rng.usize(..packed.len().min(120));
        packed[at] ^= 1 << rng.u8(..8);
        packed
    };
    (0..3000).map(damage).collect()
}

#[test]
fn damaged_raw_deflate_gets_one_verdict_from_buffers_and_streams() {
    let raw = on_threads(Format::Deflate, 1);
    for packed in damaged() {
        let [whole, stream] = [raw.decompress(&packed), unpack_stream(&raw, &packed[..])]
            .map(|result| result.map_err(|error| error.kind()));
        assert!(whole == stream, "{packed:02x?}");
    }
}

#[test]
#[ignore = "needs python3"]
fn that_verdict_is_zlib_s() {
    let script = "import sys, zlib
for line in sys.stdin:
    stream = zlib.decompressobj(-15)
    try:
        stream.decompress(bytes.fromhex(line))
        print(int(stream.eof and not stream.unused_data))
    except zlib.error:
        print(0)";
    let crafted = reserved().into_iter().chain(sound()).map(|(body, _)| body);
    let cases = Vec::from_iter(crafted.chain(spare_codewords()).chain(damaged()));
    let hex =
        |case: &Vec<u8>| String::from_iter(case.iter().map(|byte| format!("{byte:02x}"))) + "\n";
    let verdicts =
        filter(&["python3", "-c", script], String::from_iter(cases.iter().map(hex)).as_bytes());
    assert_eq!(verdicts.len(), 2 * cases.len());
    for (case, verdict) in cases.iter().zip(verdicts.chunks(2)) {
        assert_eq!(
            codec(Format::Deflate).decompress(case).is_ok(),
            verdict[0] == b'1',
            "{case:02x?}"
        );
    }
}
