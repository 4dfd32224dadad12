use std::io::{self, Read, Write};

use wd_comp::{Codec, ErrorKind, Format, detect};

use crate::data::*;

#[test]
fn lengths_around_the_chunk_size_round_trip() {
    let data = mixed(1, 2 * MIB + 1);
    for format in STREAM_FORMATS {
        let codec = Codec::builder(format).level(1).build().unwrap();
        for len in [0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB, 2 * MIB + 1] {
            let packed = pack_stream(&codec, &data[..len]);
            assert!(unpack_stream(&codec, &packed[..]).unwrap() == data[..len], "{format} {len}");
            assert!(codec.decompress(&packed).unwrap() == data[..len], "{format} {len}");
        }
    }
}

#[test]
fn the_bytes_depend_on_neither_threads_nor_reads() {
    let plain = mixed(2, 9 * MIB + 77);
    for format in STREAM_FORMATS {
        let packed = pack_stream(&on_threads(format, 1), &plain[..]);
        assert!(pack_stream(&on_threads(format, 2), dribble(&plain, 70_000)) == packed, "{format}");
        assert!(pack_stream(&on_threads(format, 7), &plain[..]) == packed, "{format}");
    }
}

#[test]
fn many_chunks_make_one_gzip_member() {
    let plain = [mixed(3, 2 * MIB), noise(3, 2 * MIB), mixed(4, 5)].concat();
    for level in [0, 1, 6] {
        let packed =
            pack_stream(&Codec::builder(Format::Gzip).level(level).build().unwrap(), &plain[..]);
        // zlib-rs stops at the end of the first member.
        let (mut inflate, mut out) = (zlib_rs::Inflate::new(true, 31), vec![0; plain.len()]);
        let status = inflate.decompress(&packed, &mut out, zlib_rs::InflateFlush::Finish).unwrap();
        assert_eq!((status, inflate.total_in()), (zlib_rs::Status::StreamEnd, packed.len() as u64));
        assert!(out == plain);
    }
}

#[test]
fn the_format_is_detected_even_behind_skippable_frames() {
    let skippable = b"\x53\x2a\x4d\x18\x03\0\0\0abc";
    for format in [Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4] {
        let mut packed = codec(format).compress(b"data").unwrap();
        if !format.is_deflate() {
            packed = [skippable, &packed[..], skippable].concat();
        }
        let input = detect(dribble(&packed, 1)).unwrap();
        assert_eq!(input.format(), format);
        assert_eq!(unpack_stream(&codec(format), input).unwrap(), b"data");
    }
    let input = detect(&skippable[..]).unwrap();
    assert_eq!(unpack_stream(&codec(input.format()), input).unwrap(), b"");
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

impl Write for Broken {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > 100 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_failing_reader_or_writer_is_an_io_error_and_no_panic() {
    let plain = mixed(5, 7 * MIB);
    for format in [Format::Gzip, Format::Zstd] {
        let codec = Codec::builder(format).level(1).build().unwrap();
        let packed = codec.compress(&plain[..MIB]).unwrap();
        let failures = [
            (codec.compress_stream(&plain[..], Broken), io::ErrorKind::StorageFull),
            (
                codec.compress_stream(plain.chain(Broken), io::sink()),
                io::ErrorKind::ConnectionReset,
            ),
            (codec.decompress_stream(&packed[..], Broken), io::ErrorKind::StorageFull),
            (
                codec.decompress_stream(packed[..99].chain(Broken), io::sink()),
                io::ErrorKind::ConnectionReset,
            ),
        ];
        for (result, cause) in failures {
            let error = result.unwrap_err();
            assert_eq!((error.kind(), error.io_error().unwrap().kind()), (ErrorKind::Io, cause));
        }
    }
}

#[test]
fn a_raw_lz4_block_cannot_be_streamed() {
    let error = codec(Format::Lz4Block).compress_stream(&b"data"[..], io::sink()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
