//! Trailing data, BGZF's end marker, and ends and data that nothing vouches for.

use std::io::{BufRead, BufReader, Read};

use wd_comp::{Codec, CodecBuilder, Engine, ErrorKind, Format, Result, Summary};

use crate::{data::*, other_tools::filter, ways::*};

type Parts<'a> = &'a [&'a [u8]];

const MARKER_LEN: usize = 28;
const LEGACY_MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];

fn builder(format: Format) -> CodecBuilder {
    Codec::builder(format).engine(&Engine::builder().threads(2).build().unwrap())
}

/// What every kind of stream gives. Each must deliver `expected`, however it ends.
fn ending(codec: &Codec, packed: &[u8], expected: &[u8]) -> Result<Summary, ErrorKind> {
    let parallel_reader: (&str, Way) = ("parallel reader", |codec, packed, plain| {
        let mut reader = codec.parallel_reader(packed)?;
        reader.read_to_end(plain).map_err(wd_error)?;
        Ok(reader.summary())
    });
    let mut results = STREAM_WAYS.into_iter().chain([parallel_reader]).map(|(name, way)| {
        let mut plain = Vec::new();
        let result = way(codec, packed, &mut plain).map_err(|error| error.kind());
        assert!(plain == expected, "{name} gave {} bytes and {result:?}", plain.len());
        (name, result)
    });
    let (_, first) = results.next().unwrap();
    results.for_each(|(name, result)| assert_eq!(result, first, "{name}"));
    let whole = codec.decompress(packed).map(|plain| assert!(plain == expected));
    assert_eq!(whole.map_err(|error| error.kind()), first.map(drop));
    first
}

fn legacy_lz4(plain: &[u8]) -> Vec<u8> {
    let block = codec(Format::Lz4Block).compress(plain).unwrap();
    [&LEGACY_MAGIC[..], &(block.len() as u32).to_le_bytes(), &block].concat()
}

#[test]
fn lines_end_with_an_error_at_a_member_whose_magic_is_damaged() {
    let gzip = codec(Format::Gzip);
    let member = gzip.compress("a line\n".repeat(2000).as_bytes()).unwrap();
    let mut packed = member.repeat(3);
    packed[member.len()] ^= 1;
    let mut lines = BufReader::new(gzip.reader(&packed[..]).unwrap()).lines();
    assert_eq!(lines.by_ref().take(2000).map(Result::unwrap).count(), 2000);
    assert_eq!(wd_error(lines.next().unwrap().unwrap_err()).kind(), ErrorKind::TrailingData);
}

#[test]
fn trailing_data_is_an_error_after_all_output_unless_it_is_allowed() {
    for plain in [mixed(1, 500), mixed(1, 3 * MIB / 2)] {
        let streams =
            STREAM_FORMATS.map(|format| (format, pack_stream(&codec(format), &plain[..])));
        for (format, whole) in streams.into_iter().chain([(Format::Lz4, legacy_lz4(&plain))]) {
            let packed = [&whole[..], b"this is no stream"].concat();
            let strict = builder(format).build().unwrap();
            assert_eq!(ending(&strict, &packed, &plain), Err(ErrorKind::TrailingData), "{format}");

            let lenient = builder(format).allow_trailing_data(true).build().unwrap();
            let summary = ending(&lenient, &packed, &plain).unwrap();
            assert!(summary.trailing_garbage && summary.bytes_in == whole.len() as u64, "{format}");
            assert!(!ending(&lenient, &whole, &plain).unwrap().trailing_garbage, "{format}");

            let mut room = vec![0; plain.len()];
            assert!(strict.decompress_into(&packed, &mut room).is_err(), "{format}");
            assert_eq!(lenient.decompress_into(&packed, &mut room).unwrap(), plain.len());
            assert!(room == plain, "{format}");
        }
    }
}

#[test]
fn bgzf_without_its_end_marker_is_cut_unless_that_is_allowed() {
    let strict = builder(Format::Gzip).bgzf(true).build().unwrap();
    let lenient = builder(Format::Gzip).allow_missing_bgzf_end(true).build().unwrap();
    let plain_member = strict.compress(b"plain").unwrap();
    for plain in [mixed(2, 900), vec![7; MIB], mixed(2, 2 * MIB)] {
        let whole = pack_stream(&strict, &plain[..]);
        let cut = &whole[..whole.len() - MARKER_LEN];
        let cases: [(Parts, Parts, bool); 7] = [
            (&[&whole], &[&plain], false),
            (&[&whole, &[0; 100]], &[&plain], false),
            (&[&whole, &plain_member], &[&plain, b"plain"], false),
            (&[cut], &[&plain], true),
            (&[cut, &[0; 100]], &[&plain], true),
            (&[&whole, cut], &[&plain, &plain], true),
            (&[&plain_member, cut], &[b"plain", &plain], true),
        ];
        for (index, (packed, plain, is_cut)) in cases.into_iter().enumerate() {
            let (packed, plain) = (packed.concat(), plain.concat());
            let error = ending(&strict, &packed, &plain).err();
            assert_eq!(error, is_cut.then_some(ErrorKind::Truncated), "{index}");
            assert_eq!(ending(&lenient, &packed, &plain).unwrap().missing_bgzf_end, is_cut);
        }
        assert!(strict.decompress(cut).err().unwrap().cause().contains("probably cut"));
    }
}

#[test]
fn one_bgzf_block_can_be_read_into_a_buffer() {
    let bgzf = builder(Format::Gzip).bgzf(true).build().unwrap();
    let whole = pack_stream(&bgzf, &b"a block"[..]);
    let (block, mut room) = (&whole[..whole.len() - MARKER_LEN], [0; 7]);
    assert_eq!(bgzf.decompress_into(block, &mut room).unwrap(), 7);
    assert_eq!(bgzf.decompress_prefix(block, &mut room).unwrap().produced, 7);
    assert!(bgzf.member_decoder().unwrap().decode(block, &mut room).unwrap().ended);
}

#[test]
fn a_legacy_lz4_frame_s_end_is_in_doubt_without_its_length() {
    let (lz4, plain) = (codec(Format::Lz4), mixed(3, 5000));
    let (legacy, frame) = (legacy_lz4(&plain), lz4.compress(b"").unwrap());
    for (tail, is_in_doubt) in [(&[][..], true), (&5000_u32.to_le_bytes(), false), (&frame, false)]
    {
        let summary = ending(&lz4, &[&legacy, tail].concat(), &plain).unwrap();
        assert_eq!((summary.end_unmarked, summary.unchecksummed), (is_in_doubt, true));
    }
}

#[test]
fn one_frame_without_a_checksum_shows_in_the_summary() {
    let plain = noise(4, 30_000);
    for format in STREAM_FORMATS {
        let packed = codec(format).compress(&plain).unwrap();
        let summary = ending(&codec(format), &packed, &plain).unwrap();
        assert_eq!(
            (summary.unchecksummed, summary.end_unmarked),
            (format == Format::Deflate, false)
        );
    }
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0!";
    let bare_zstd = &b"\x28\xb5\x2f\xfd\x20\x01\x09\0\0x"[..];
    let bare_lz4 = &b"\x04\x22\x4d\x18\x60\x60\x51\x01\0\0\x80x\0\0\0\0"[..];
    for (format, bare) in [(Format::Zstd, bare_zstd), (Format::Lz4, bare_lz4)] {
        let codec = builder(format).build().unwrap();
        let (frames, half) = (codec.compress(&plain).unwrap().repeat(30), plain.repeat(30));
        for (middle, text) in [(&skippable[..], &b""[..]), (bare, b"x")] {
            let packed = [&frames, middle, &frames].concat();
            let summary = ending(&codec, &packed, &[&half, text, &half].concat()).unwrap();
            assert_eq!(summary.unchecksummed, middle == bare, "{format}");
        }
    }
}

#[test]
#[ignore = "needs bgzip, zstd and lz4"]
fn the_ends_of_other_tools_files_are_told_apart() {
    let plain = mixed(5, MIB);
    let read = |format, packed: &[u8]| ending(&builder(format).build().unwrap(), packed, &plain);
    let bgzf = filter(&["bgzip"], &plain);
    assert!(read(Format::Gzip, &bgzf).is_ok());
    assert_eq!(read(Format::Gzip, &bgzf[..bgzf.len() - MARKER_LEN]), Err(ErrorKind::Truncated));
    for (format, command, flags) in [
        (Format::Zstd, &["zstd", "-q"][..], (false, false)),
        (Format::Zstd, &["zstd", "-q", "--no-check"], (true, false)),
        (Format::Lz4, &["lz4", "-q"], (false, false)),
        (Format::Lz4, &["lz4", "-q", "--no-frame-crc", "-BX"], (true, false)),
        (Format::Lz4, &["lz4", "-q", "-l"], (true, true)),
    ] {
        let summary = read(format, &filter(command, &plain)).unwrap();
        assert_eq!((summary.unchecksummed, summary.end_unmarked), flags, "{command:?}");
    }
}
