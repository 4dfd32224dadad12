//! Streams that state their length.

use std::io::Write;

use wd_comp::{Codec, ErrorKind, Flush, Format};
use wd_core::comp::ZstdHeader;

use crate::{data::*, other_tools::filter};

/// The length in a zstd or LZ4 frame's header.
fn stated(frame: &[u8]) -> Option<u64> {
    let number = |at: usize, len| frame[at..][..len].iter().rfold(0, |n, &b| n << 8 | u64::from(b));
    let (flags, is_single_segment) = (frame[4], frame[4] & 0x20 != 0);
    let at = 6 - usize::from(is_single_segment);
    match (Format::detect(frame)?, flags >> 6) {
        (Format::Lz4, _) => (flags & 8 != 0).then(|| number(6, 8)),
        (_, 0) => is_single_segment.then(|| number(at, 1)),
        (_, 1) => Some(number(at, 2) + 256),
        (_, code) => Some(number(at, 1 << code)),
    }
}

fn by_every_writer(codec: &Codec, plain: &[u8]) -> [Vec<u8>; 3] {
    let (mut writer, mut encoded) = (codec.writer(Vec::new()).unwrap(), Vec::new());
    writer.write_all(plain).unwrap();
    codec.encoder().unwrap().push(plain, Flush::Finish, &mut encoded).unwrap();
    [pack_stream(codec, dribble(plain, 70_000)), writer.finish().unwrap(), encoded]
}

#[test]
fn a_given_length_is_stated() {
    for format in [Format::Zstd, Format::Lz4] {
        for len in [0, 1, 70_000, 512 << 10, 5 * MIB] {
            let (plain, sized) = (mixed(1, len), codec(format).with_content_size(len as u64));
            for packed in by_every_writer(&sized, &plain) {
                assert_eq!(stated(&packed), Some(len as u64), "{format}");
                assert!(sized.decompress(&packed).unwrap() == plain, "{format} {len}");
            }
        }
    }
}

#[test]
fn zstd_finds_the_length_of_up_to_4_mib_by_itself() {
    for len in [64 << 10, 512 << 10, 4 * MIB] {
        for packed in by_every_writer(&codec(Format::Zstd), &mixed(2, len)) {
            assert_eq!(stated(&packed), Some(len as u64));
        }
    }
}

#[test]
fn the_highest_zstd_level_declares_no_more_window_than_the_input_needs() {
    let zstd = Codec::builder(Format::Zstd).level(22).build().unwrap();
    let packed = pack_stream(&zstd, &noise(3, 700_000)[..]);
    assert!(ZstdHeader::parse(&packed).unwrap().window <= 1 << 20);
}

#[test]
fn another_length_is_an_error_and_leaves_no_whole_stream() {
    for format in STREAM_FORMATS {
        for len in [100, MIB] {
            for claim in [0, len - 1, len + 1] {
                let (sized, mut packed) =
                    (codec(format).with_content_size(claim as u64), Vec::new());
                let error = sized.compress_stream(&mixed(4, len)[..], &mut packed).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidSetting);
                assert!(error.cause().contains(&format!("stated as {claim} bytes")), "{error}");
                assert_eq!(sized.decompress(&packed).err().unwrap().kind(), ErrorKind::Truncated);
            }
        }
    }
}

#[test]
fn a_zstd_frame_of_stated_length_takes_a_sync_flush_but_no_full_one() {
    let zstd = codec(Format::Zstd).with_content_size(6);
    let (mut encoder, mut packed) = (zstd.encoder().unwrap(), Vec::new());
    encoder.push(b"one", Flush::Sync, &mut packed).unwrap();
    encoder.push(b"two", Flush::Finish, &mut packed).unwrap();
    assert_eq!((stated(&packed), zstd.decompress(&packed).unwrap()), (Some(6), b"onetwo".to_vec()));
    let error = zstd.encoder().unwrap().push(b"one", Flush::Full, &mut packed).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
}

#[test]
#[ignore = "needs zstd and lz4"]
fn other_tools_accept_the_stated_length() {
    for (format, tool) in [(Format::Zstd, "zstd"), (Format::Lz4, "lz4")] {
        for plain in [mixed(5, 0), mixed(5, 1000), mixed(5, 5 * MIB)] {
            let packed =
                pack_stream(&codec(format).with_content_size(plain.len() as u64), &plain[..]);
            assert!(filter(&[tool, "-dc"], &packed) == plain, "{format}");
        }
    }
}
