//! Pieces, adapters, dictionaries and legacy frames.

use std::io::{self, Read, Write};

use wd_comp::{Codec, ErrorKind, Format, detect};

use crate::{data::*, other_tools::filter, ways::*};

#[test]
fn members_decode_in_pieces_of_any_size() {
    let plain = mixed(1, 3000);
    for format in STREAM_FORMATS {
        let pack = |plain: &[u8]| codec(format).compress(plain).unwrap();
        let packed = match format {
            Format::Deflate | Format::Zlib => pack(&plain),
            _ => [&[][..], &plain[..1], &[], &plain[1..]].map(pack).concat(),
        };
        assert!(every_way(&codec(format), &packed).unwrap() == plain, "{format}");
        let (cut, junk) = (&packed[..packed.len() - 1], [&packed[..], b"j"].concat());
        assert_eq!(every_way(&codec(format), cut), Err(ErrorKind::Truncated), "{format}");
        assert_eq!(every_way(&codec(format), &junk), Err(ErrorKind::TrailingData), "{format}");
    }
}

#[test]
fn allowed_garbage_after_gzip_is_reported_and_not_counted() {
    let gzip = Codec::builder(Format::Gzip).allow_trailing_data(true).build().unwrap();
    let member = gzip.compress(b"data").unwrap();
    for garbage in [&b"x"[..], b"\x1fx", b"much more than a magic number"] {
        for (name, way) in STREAM_WAYS.into_iter().chain([BYTE_BY_BYTE]) {
            let mut plain = Vec::new();
            let summary = way(&gzip, &[&member, garbage].concat(), &mut plain).unwrap();
            assert!(summary.trailing_garbage && plain == b"data", "{name}");
            assert_eq!(summary.bytes_in, member.len() as u64, "{name}");
        }
    }
}

#[test]
fn a_gzip_headers_checksum_is_checked() {
    let gzip = codec(Format::Gzip);
    let mut packed = gzip.compress(b"data").unwrap();
    packed[3] |= 2;
    packed.splice(10..10, (zlib_rs::crc32::crc32(0, &packed[..10]) as u16).to_le_bytes());
    assert_eq!(every_way(&gzip, &packed).unwrap(), b"data");
    packed[4] ^= 1;
    assert_eq!(every_way(&gzip, &packed), Err(ErrorKind::Checksum));
}

#[test]
fn a_decoder_needs_no_more_room_than_the_data() {
    for format in STREAM_FORMATS {
        let (packed, mut room) = (codec(format).compress(b"exact").unwrap(), [0; 5]);
        let mut decoder = codec(format).decoder().unwrap();
        let read = decoder.decode(&packed, &mut []).unwrap().consumed;
        let step = decoder.decode(&packed[read..], &mut room).unwrap();
        assert_eq!((read + step.consumed, &room), (packed.len(), b"exact"), "{format}");
        assert!(decoder.finish(&mut []).unwrap().ended);
        assert_eq!(decoder.decode(b"x", &mut room).unwrap_err().kind(), ErrorKind::InvalidSetting);
    }
    assert_eq!(codec(Format::Lz4Block).decoder().unwrap_err().kind(), ErrorKind::Unsupported);
}

/// Fails once, and is then at its end.
struct FailOnceReader(Option<io::ErrorKind>);

impl Read for FailOnceReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), |kind| Err(kind.into()))
    }
}

#[test]
fn a_readers_errors_stay_unless_they_ask_for_a_retry() {
    use io::ErrorKind::{ConnectionReset, UnexpectedEof, WouldBlock};
    let gzip = codec(Format::Gzip);
    let packed = gzip.compress(&mixed(2, 5000)).unwrap();
    let (head, tail) = packed.split_at(100);
    let outcomes = |hiccup, tail: &[u8]| {
        let mut reader = gzip.reader(head.chain(FailOnceReader(hiccup)).chain(tail)).unwrap();
        [(); 2].map(|()| reader.read_to_end(&mut Vec::new()).err().map(|error| error.kind()))
    };
    assert_eq!(outcomes(None, &[]), [Some(UnexpectedEof); 2]);
    assert_eq!(outcomes(Some(ConnectionReset), tail), [Some(ConnectionReset); 2]);
    assert_eq!(outcomes(Some(WouldBlock), tail), [Some(WouldBlock), None]);
}

#[test]
fn a_writers_failure_stays_and_dropping_is_quiet() {
    let gzip = codec(Format::Gzip);
    let (packed, mut disk) = (gzip.compress(&mixed(3, 5000)).unwrap(), [0; 100]);
    let mut writer = gzip.decompressing_writer(&mut disk[..]).unwrap();
    assert!(writer.write_all(&packed).is_err() && writer.flush().is_err());
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Io);
    assert!(gzip.decompressing_writer(&mut disk[..]).unwrap().write_all(&packed).is_err());
}

fn with_dictionary(format: Format, dictionary: &[u8]) -> Codec {
    Codec::builder(format).dictionary(dictionary).build().unwrap()
}

#[test]
fn codecs_with_different_dictionaries_share_a_thread() {
    for format in [Format::Deflate, Format::Zlib, Format::Zstd, Format::Lz4, Format::Lz4Block] {
        let dictionaries = [noise(1, 3000), noise(2, 100_000)];
        let codecs = dictionaries.each_ref().map(|bytes| with_dictionary(format, bytes));
        for (codec, dictionary) in codecs.iter().zip(&dictionaries).cycle().take(4) {
            let plain = &dictionary[dictionary.len() - 2000..];
            let packed = codec.compress(plain).unwrap();
            assert!(packed.len() < 200 && codec.decompress(&packed).unwrap() == plain, "{format}");
            assert!(Codec::new(format).unwrap().decompress(&packed).is_err(), "{format}");
            let full = codec.decompress_into(&packed, &mut [0; 1999]).unwrap_err();
            assert_eq!(full.kind(), ErrorKind::OutputFull, "{format}");
            if format != Format::Lz4Block {
                let frames = if format.is_deflate() { 1 } else { 2 };
                assert!(every_way(codec, &packed.repeat(frames)).unwrap() == plain.repeat(frames));
            }
        }
    }
}

#[test]
fn a_wrong_dictionary_is_told_from_a_missing_one() {
    let zlib = with_dictionary(Format::Zlib, b"the right one").compress(b"the right").unwrap();
    // An empty frame that names dictionary 7.
    let zstd = vec![0x28, 0xb5, 0x2f, 0xfd, 0x21, 7, 0, 1, 0, 0];
    for (format, packed) in [(Format::Zlib, zlib), (Format::Zstd, zstd)] {
        let other = with_dictionary(format, b"another one");
        assert_eq!(every_way(&codec(format), &packed), Err(ErrorKind::DictionaryNeeded));
        assert_eq!(every_way(&other, &packed), Err(ErrorKind::WrongDictionary));
        assert_eq!(every_way(&other, &codec(format).compress(b"none").unwrap()).unwrap(), b"none");
    }
}

fn legacy_frame(blocks: &[&[u8]]) -> Vec<u8> {
    let mut frame = vec![0x02, 0x21, 0x4c, 0x18];
    for block in blocks.iter().map(|block| codec(Format::Lz4Block).compress(block).unwrap()) {
        frame.extend((block.len() as u32).to_le_bytes().into_iter().chain(block));
    }
    frame
}

#[test]
fn legacy_lz4_frames_mix_with_others_and_may_end_with_their_size() {
    let (lz4, plain) = (codec(Format::Lz4), mixed(4, 2000));
    let legacy = legacy_frame(&[&plain[..900], &plain[900..]]);
    let (modern, empty) = (lz4.compress(&plain).unwrap(), legacy_frame(&[]));
    let (skippable, size) = (b"\x5f\x2a\x4d\x18\x01\0\0\0x", 2000_u32.to_le_bytes());
    let cases: [(&[&[u8]], _); 9] = [
        (&[&empty], Ok(0)),
        (&[&legacy], Ok(1)),
        (&[&legacy, &size], Ok(1)),
        (&[&legacy, skippable], Ok(1)),
        (&[&modern, &legacy, &empty, &legacy, &modern, &legacy, &size], Ok(5)),
        (&[&legacy[..legacy.len() - 1]], Err(ErrorKind::Truncated)),
        (&[&legacy, &size[..2]], Err(ErrorKind::Truncated)),
        (&[&legacy, &1999_u32.to_le_bytes()], Err(ErrorKind::Truncated)),
        (&[&legacy, b"junk!"], Err(ErrorKind::TrailingData)),
    ];
    for (index, (parts, copies)) in cases.into_iter().enumerate() {
        let packed = parts.concat();
        assert_eq!(detect(&packed[..]).unwrap().format(), Format::Lz4);
        assert!(every_way(&lz4, &packed) == copies.map(|n| plain.repeat(n)), "case {index}");
    }
}

#[test]
#[ignore = "needs lz4"]
fn legacy_lz4_with_full_blocks_is_read() {
    let plain = [noise(5, 8 * MIB), mixed(5, 9 * MIB)].concat();
    let (lz4, packed) = (codec(Format::Lz4), filter(&["lz4", "-qlc"], &plain));
    assert!(lz4.decompress(&packed).unwrap() == plain);
    assert!(unpack_stream(&lz4, dribble(&packed, 70_000)).unwrap() == plain);
}
