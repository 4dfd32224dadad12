use wd_comp::{Buffer, Codec, ErrorKind, Format, Request};

use crate::data::*;

#[test]
fn every_format_and_level_round_trips_within_its_bound() {
    let mut rng = fastrand::Rng::with_seed(1);
    for &format in Format::ALL {
        let (low, high) = format.levels().into_inner();
        for level in [low].into_iter().chain(low.max(-2)..=high) {
            let codec = Codec::builder(format).level(level).build().unwrap();
            for plain in [mixed(rng.u64(..), rng.usize(..20_000)), noise(2, rng.usize(..3000))] {
                let packed = codec.compress(&plain).unwrap();
                assert!(packed.len() <= codec.bound(plain.len()));
                assert!(codec.decompress(&packed).unwrap() == plain, "{format} level {level}");
            }
        }
    }
}

#[test]
fn a_higher_level_compresses_better() {
    let plain = mixed(3, 200_000);
    for &format in Format::ALL {
        let size = |level| {
            Codec::builder(format).level(level).build().unwrap().compress(&plain).unwrap().len()
        };
        assert!(size(9) < size(1) && size(1) < size(*format.levels().start()), "{format}");
    }
}

#[test]
fn a_level_out_of_range_is_refused_with_the_range() {
    let error = Codec::builder(Format::Gzip).level(13).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
    assert!(error.cause().contains("0 to 12"), "{error}");
}

#[test]
fn an_exact_buffer_is_enough_and_one_byte_less_is_not() {
    for &format in Format::ALL {
        let codec = codec(format);
        for len in [0, 1, 2, 13, 4096, 65_536, 65_537, MIB + 1] {
            let plain = mixed(len as u64, len);
            let packed = codec.compress(&plain).unwrap();
            assert!(!packed.is_empty(), "even empty input makes a stream");
            let mut out = vec![0; len];
            assert_eq!(codec.decompress_into(&packed, &mut out).unwrap(), len, "{format}");
            assert!(out == plain);
            if len > 0 {
                let error = codec.decompress_into(&packed, &mut out[1..]).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::OutputFull, "{format}, {len} bytes");
            }
        }
    }
}

#[test]
fn a_capped_buffer_is_never_overrun_and_the_codec_stays_usable() {
    let (dense, sparse) = (noise(4, 4096), vec![7; 4096]);
    for &format in Format::ALL {
        for level in [1, 5] {
            let codec = Codec::builder(format).level(level).build().unwrap();
            for cap in [0, 1, 7, 20, 4096 * 7 / 8] {
                let mut out = [0xa5; 4200];
                let error = codec.compress_into(&dense, &mut out[..cap]).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::OutputFull, "{format} into {cap}");
                assert!(out[cap..].iter().all(|&byte| byte == 0xa5));
            }
            let mut out = [0; 200];
            let written = codec.compress_into(&sparse, &mut out).unwrap();
            assert_eq!(codec.decompress(&out[..written]).unwrap(), sparse);
            codec.compress_into(&dense, &mut out).unwrap_err();
        }
    }
}

#[test]
fn data_that_expands_far_beyond_the_first_guess_decodes() {
    let plain = vec![0; 3 * MIB];
    for &format in Format::ALL {
        assert!(
            codec(format).decompress(&codec(format).compress(&plain).unwrap()).unwrap() == plain
        );
    }
}

#[test]
fn every_member_is_read() {
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        let codec = codec(format);
        let parts = [mixed(1, 5000), vec![], mixed(1, 5000), mixed(2, 70_000), vec![], vec![9]];
        let packed: Vec<u8> = parts.iter().flat_map(|part| codec.compress(part).unwrap()).collect();
        let plain = parts.concat();
        assert!(codec.decompress(&packed).unwrap() == plain, "{format}");
        assert_eq!(codec.decompress_into(&packed, &mut vec![0; plain.len()]).unwrap(), plain.len());
        assert!(unpack_stream(&codec, dribble(&packed, 3)).unwrap() == plain, "{format}");
    }
}

#[test]
fn a_channel_gives_what_sync_calls_give_in_both_directions() {
    for &format in Format::ALL {
        let codec = codec(format);
        let pages: Vec<_> = (0..40).map(|seed| mixed(seed, seed as usize * 300)).collect();
        let (submitter, mut poller) = codec.channel(pages.len()).unwrap().split();
        for (tag, page) in (0..).zip(&pages) {
            let room = Buffer::with_capacity(codec.bound(page.len()));
            submitter.submit(Request::compress(&page[..], room).tag(tag)).unwrap();
        }
        let mut read_back = 0;
        while read_back < pages.len() {
            poller.wait(8, |done| {
                let page = &pages[done.tag as usize % 100];
                assert_eq!((done.result.unwrap().produced, done.driver), (done.dst.len(), "cpu"));
                if done.tag < 100 {
                    assert_eq!(*done.dst, codec.compress(page).unwrap());
                    let room = Buffer::with_capacity(page.len());
                    submitter
                        .submit(Request::decompress(done.dst, room).tag(done.tag + 100))
                        .unwrap();
                } else {
                    assert_eq!(done.dst.into_vec(), *page);
                    read_back += 1;
                }
            });
        }
    }
}

#[test]
fn dropping_one_engine_leaves_another_working() {
    let (first, second) = (on_threads(Format::Gzip, 2), on_threads(Format::Gzip, 2));
    let plain = mixed(5, 2 * MIB);
    let packed = pack_stream(&first, &plain[..]);
    assert_eq!(second.engine().stats().by_driver()[0].1.requests, 0);
    drop(first);
    assert!(pack_stream(&second, &plain[..]) == packed);
}
