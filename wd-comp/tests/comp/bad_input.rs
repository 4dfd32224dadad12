use wd_comp::{ErrorKind, Format, detect};

use crate::data::*;

/// The error from each way to decode, which must agree.
fn error_kind(format: Format, packed: &[u8], plain_len: usize) -> ErrorKind {
    let codec = codec(format);
    let kind = codec.decompress_into(packed, &mut vec![0; plain_len]).unwrap_err().kind();
    assert_eq!(codec.decompress(packed).unwrap_err().kind(), kind, "{format}");
    assert_eq!(unpack_stream(&codec, dribble(packed, 50)).unwrap_err().kind(), kind, "{format}");
    kind
}

#[test]
fn a_stream_cut_anywhere_is_truncated() {
    let plain = mixed(1, 1500);
    for format in STREAM_FORMATS {
        let packed = codec(format).compress(&plain).unwrap();
        for len in 0..packed.len() {
            let kind = error_kind(format, &packed[..len], plain.len());
            assert_eq!(kind, ErrorKind::Truncated, "{format} cut at {len}");
        }
    }
}

#[test]
fn a_second_member_cut_anywhere_is_truncated() {
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        let member = codec(format).compress(b"member").unwrap();
        for len in 1..member.len() {
            let packed = [&member, &member[..len]].concat();
            assert_eq!(error_kind(format, &packed, 12), ErrorKind::Truncated, "{format} {len}");
        }
    }
}

#[test]
fn a_wrong_checksum_or_length_has_its_own_error() {
    let plain = mixed(2, 5000);
    let from_end = [
        (Format::Gzip, 8),
        (Format::Gzip, 4),
        (Format::Zlib, 1),
        (Format::Zstd, 1),
        (Format::Lz4, 1),
    ];
    for (format, offset) in from_end {
        let mut packed = codec(format).compress(&plain).unwrap();
        let at = packed.len() - offset;
        packed[at] ^= 1;
        assert_eq!(error_kind(format, &packed, plain.len()), ErrorKind::Checksum, "{format}");
    }
}

#[test]
fn text_is_corrupt_in_every_format() {
    for format in STREAM_FORMATS {
        let text = b"\x07 this was never compressed at all";
        assert_eq!(error_kind(format, text, 100), ErrorKind::Corrupt, "{format}");
    }
    assert_eq!(detect(&b"plain text"[..]).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(detect(&b""[..]).unwrap_err().kind(), ErrorKind::Truncated);
}

#[test]
fn a_raw_lz4_block_tells_corrupt_from_truncated() {
    let kind = |block: &[u8]| codec(Format::Lz4Block).decompress(block).unwrap_err().kind();
    assert_eq!(kind(b"\x50abc"), ErrorKind::Truncated);
    assert_eq!(kind(b""), ErrorKind::Truncated);
    assert_eq!(kind(b"\x10a\x09\x00\x50abcde"), ErrorKind::Corrupt);
}

#[test]
fn trailing_data_is_never_passed_over_in_silence() {
    for format in STREAM_FORMATS {
        let packed = [&codec(format).compress(b"data").unwrap()[..], b"junk!"].concat();
        assert_eq!(error_kind(format, &packed, 4), ErrorKind::TrailingData, "{format}");
    }
}

#[test]
fn zeros_after_gzip_are_padding() {
    let gzip = codec(Format::Gzip);
    let packed = [gzip.compress(b"data").unwrap(), vec![0; 300_000]].concat();
    assert_eq!(gzip.decompress(&packed).unwrap(), b"data");
    assert_eq!(unpack_stream(&gzip, &packed[..]).unwrap(), b"data");
}

#[test]
fn damaged_data_never_decodes_to_other_bytes() {
    let mut rng = fastrand::Rng::with_seed(3);
    for &format in Format::ALL {
        let (codec, plain) = (codec(format), mixed(4, 6000));
        let (packed, mut refused) = (codec.compress(&plain).unwrap(), 0);
        let has_checksum = !matches!(format, Format::Deflate | Format::Lz4Block);
        for _ in 0..400 {
            let mut damaged = packed.clone();
            damaged[rng.usize(..packed.len())] ^= 1 << rng.u8(..8);
            match codec.decompress(&damaged) {
                Ok(decoded) => assert!(!has_checksum || decoded == plain, "{format}"),
                Err(error) => {
                    assert_ne!(error.kind(), ErrorKind::OutputFull, "{format}");
                    refused += 1;
                }
            }
        }
        assert!(refused > 0, "{format}");
    }
}
