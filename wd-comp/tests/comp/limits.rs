use std::io::Read;

use wd_comp::{Codec, ErrorKind, Format};

use crate::{data::*, ways::*};

fn capped(format: Format, limit: usize) -> Codec {
    Codec::builder(format).max_output(limit as u64).build().unwrap()
}

#[test]
fn exactly_max_output_is_fine_and_nothing_beyond_is_written() {
    for plain in [vec![], mixed(1, 1), mixed(2, 6000), vec![0; 40_000]] {
        for format in STREAM_FORMATS {
            let packed = codec(format).compress(&plain).unwrap();
            assert!(every_way(&capped(format, plain.len()), &packed).unwrap() == plain);
            let Some(limit) = plain.len().checked_sub(1) else { continue };
            let short = capped(format, limit);
            assert_eq!(every_way(&short, &packed), Err(ErrorKind::Limit), "{format}");
            for (name, way) in STREAM_WAYS {
                let mut written = Vec::new();
                let error = way(&short, &packed, &mut written).unwrap_err();
                assert!(error.cause().contains("max_output") && written.len() <= limit, "{name}");
            }
        }
    }
}

#[test]
fn max_output_covers_raw_blocks_and_the_sum_of_members() {
    let block = codec(Format::Lz4Block).compress(&[7; 100_000]).unwrap();
    assert_eq!(capped(Format::Lz4Block, 100_000).decompress(&block).unwrap().len(), 100_000);
    let error = capped(Format::Lz4Block, 99_999).decompress(&block).unwrap_err();
    assert!(error.cause().contains("max_output"));
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        let packed = codec(format).compress(&[7; 100]).unwrap().repeat(3);
        assert_eq!(every_way(&capped(format, 300), &packed).unwrap().len(), 300);
        assert_eq!(every_way(&capped(format, 299), &packed), Err(ErrorKind::Limit));
    }
}

/// A zstd frame that holds "abc" and says so, with the given window descriptor.
fn frame_with_window(descriptor: u8) -> Vec<u8> {
    [&[0x28, 0xb5, 0x2f, 0xfd, 0x80, descriptor, 3, 0, 0, 0, 0x19, 0, 0][..], b"abc"].concat()
}

#[test]
fn the_window_limit_holds_in_any_frame_and_names_the_value_that_lifts_it() {
    let allowing = |bits| Codec::builder(Format::Zstd).max_window_bits(bits).build().unwrap();
    let first = codec(Format::Zstd).compress(&[mixed(1, 500), vec![0; 400]].concat()).unwrap();
    let before = [&first[..], b"\x50\x2a\x4d\x18\x01\0\0\0x"].concat();
    for (descriptor, bits) in [(10 << 3, 20), (17 << 3 | 1, 28), (21 << 3, 31)] {
        let frame = frame_with_window(descriptor);
        for packed in [[&before[..], &frame].concat(), frame] {
            assert!(every_way(&allowing(bits), &packed).unwrap().ends_with(b"abc"));
            assert_eq!(every_way(&allowing(bits - 1), &packed), Err(ErrorKind::Limit));
            let error = allowing(10).decompress(&packed).unwrap_err();
            assert!(error.cause().contains(&format!("max_window_bits to {bits}")), "{error}");
        }
    }
    assert!(every_way(&codec(Format::Zstd), &frame_with_window(17 << 3)).is_ok());
    assert!(every_way(&codec(Format::Zstd), &frame_with_window(17 << 3 | 1)).is_err());
    assert_eq!(every_way(&allowing(31), &frame_with_window(255)), Err(ErrorKind::Limit));
    let single_segment = codec(Format::Zstd).compress(&[0; 1025]).unwrap();
    assert_eq!(every_way(&allowing(10), &single_segment), Err(ErrorKind::Limit));
}

#[test]
fn a_stored_size_saves_a_failed_first_try() {
    for format in [Format::Gzip, Format::Zstd] {
        let codec = on_threads(format, 1);
        for zeros in [50_000, 2_000_000] {
            let mut plain = noise(1, 5000);
            std::io::repeat(0).take(zeros).read_to_end(&mut plain).unwrap();
            assert!(codec.decompress(&codec.compress(&plain).unwrap()).unwrap() == plain);
        }
        assert!(codec.engine().stats().contexts.iter().all(|it| it.totals.errors == 0));
    }
}
