//! Compress streams: flushes, adapters, dictionaries, windows, headers and BGZF.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};

use wd_comp::{
    Codec, Engine, ErrorKind, Flush, Format, GzipHeader, Preference,
    drivers::{Cpu, Zip},
};
use wd_driver_sim::{Fault, Model, Sim};
use zlib_rs::{Inflate, InflateFlush};

use crate::{data::*, other_tools::filter};

/// What a reader gets from a stream that may not have ended.
fn decodable(format: Format, packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let result = on_threads(format, 1).decompress_stream(packed, &mut plain);
    assert!(
        result.as_ref().map_or_else(|error| error.kind() == ErrorKind::Truncated, |_| true),
        "{result:?}"
    );
    plain
}

#[test]
fn after_a_flush_everything_so_far_can_be_read() {
    let (plain, mut rng) = (mixed(1, 3 * MIB / 2), fastrand::Rng::with_seed(1));
    for format in STREAM_FORMATS {
        let codec = Codec::builder(format).level(1).build().unwrap();
        for mut writer in
            [codec.writer(Vec::new()).unwrap(), codec.parallel_writer(Vec::new()).unwrap()]
        {
            let mut written = 0;
            for len in [0, 1, 0, rng.usize(..5000), 700_000, rng.usize(..70_000)] {
                writer.write_all(&plain[written..][..len]).unwrap();
                written += len;
                writer.flush_with(if rng.bool() { Flush::Sync } else { Flush::Full }).unwrap();
                assert!(
                    decodable(format, writer.get_ref()) == plain[..written],
                    "{format} at {written}"
                );
            }
            writer.write_all(&plain[written..]).unwrap();
            assert_eq!(writer.summary().bytes_in, plain.len() as u64);
            assert!(codec.decompress(&writer.finish().unwrap()).unwrap() == plain, "{format}");
        }
    }
}

#[test]
fn a_sync_flush_keeps_the_history_and_a_full_one_forgets_it() {
    let message = noise(2, 2000);
    for format in [Format::Deflate, Format::Zstd] {
        let second_part = |flush| {
            let (mut encoder, mut second) = (codec(format).encoder().unwrap(), Vec::new());
            encoder.push(&message, flush, &mut Vec::new()).unwrap();
            encoder.push(&message, Flush::Finish, &mut second).unwrap();
            assert!(encoder.push(b"more", Flush::None, &mut second).is_err());
            second
        };
        assert!(second_part(Flush::Sync).len() < 100, "{format}");
        assert_eq!(codec(format).decompress(&second_part(Flush::Full)).unwrap(), message);
    }
}

#[test]
fn the_parallel_adapters_give_the_same_bytes() {
    for format in STREAM_FORMATS {
        let codec = Codec::builder(format).level(1).build().unwrap();
        for plain in [vec![], mixed(3, 5000), mixed(3, MIB + 5)] {
            let (mut writer, mut read) = (codec.parallel_writer(Vec::new()).unwrap(), Vec::new());
            plain.chunks(9999).for_each(|piece| writer.write_all(piece).unwrap());
            codec
                .compressing_reader(dribble(&plain, 50_000))
                .unwrap()
                .read_to_end(&mut read)
                .unwrap();
            assert!(
                read == pack_stream(&codec, &plain[..]) && read == writer.finish().unwrap(),
                "{format}"
            );
        }
    }
}

#[test]
fn a_failed_writer_never_looks_complete() {
    let plain = noise(4, 12 * MIB);
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        let codec = on_threads(format, 1);
        let mut room = [0; 1000];
        let mut failing = codec.parallel_writer(&mut room[..]).unwrap();
        assert_eq!(
            failing.write_all(&plain).and_then(|()| failing.flush()).unwrap_err().kind(),
            io::ErrorKind::WriteZero
        );
        assert!(failing.write(b"more").is_err());
        assert_eq!(failing.finish().unwrap_err().kind(), ErrorKind::Io);
    }
}

/// Keeps what it is given, apart from one mishap in `write` or `flush`.
#[derive(Default)]
struct Flaky {
    kept: Vec<u8>,
    in_write: Option<fn() -> io::Error>,
    in_flush: Option<io::ErrorKind>,
}

impl Write for Flaky {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.in_write.take_if(|_| !self.kept.is_empty()) {
            Some(mishap) => Err(mishap()),
            None => self.kept.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.in_flush.take().map_or(Ok(()), |kind| Err(kind.into()))
    }
}

#[test]
fn a_writer_never_asks_for_a_retry_that_cannot_succeed() {
    let gzip = on_threads(Format::Gzip, 1);
    let interrupted = Flaky { in_flush: Some(io::ErrorKind::Interrupted), ..Flaky::default() };
    let mut writer = gzip.writer(interrupted).unwrap();
    writer.flush().unwrap();
    writer.write_all(b"row").unwrap();
    assert_eq!(gzip.decompress(&writer.finish().unwrap().kept).unwrap(), b"row");

    let full = Flaky { in_write: Some(|| io::ErrorKind::WouldBlock.into()), ..Flaky::default() };
    let mut writer = gzip.writer(full).unwrap();
    assert_eq!(writer.flush().unwrap_err().kind(), io::ErrorKind::Other);
    assert_eq!(writer.write(b"row").unwrap_err().kind(), io::ErrorKind::Other);
}

#[test]
fn a_stream_cannot_be_finished_after_its_inner_writer_panicked() {
    let broken = Flaky { in_write: Some(|| panic!("the inner writer's bug")), ..Flaky::default() };
    let mut writer = on_threads(Format::Gzip, 1).writer(broken).unwrap();
    writer.write_all(b"row").unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| writer.flush())).is_err());
    assert_eq!(writer.finish().err().map(|error| error.kind()), Some(ErrorKind::Io));
}

#[test]
fn finish_returns_the_inner_writer_after_a_finishing_flush() {
    let gzip = on_threads(Format::Gzip, 1);
    let mut writer = gzip.writer(Vec::new()).unwrap();
    writer.write_all(b"row").unwrap();
    writer.flush_with(Flush::Finish).unwrap();
    assert_eq!(gzip.decompress(&writer.finish().unwrap()).unwrap(), b"row");

    let unsaved = Flaky { in_flush: Some(io::ErrorKind::StorageFull), ..Flaky::default() };
    let mut writer = gzip.writer(unsaved).unwrap();
    assert!(writer.flush_with(Flush::Finish).is_err() && writer.finish().is_err());
}

#[test]
fn a_memory_limit_bounds_what_a_writer_holds() {
    let (plain, limit) = (noise(5, 16 * MIB), 4 * MIB);
    let engine = Engine::builder().threads(16).build().unwrap();
    for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
        let codec = Codec::builder(format).engine(&engine).memory_limit(limit).build().unwrap();
        let mut writer = codec.parallel_writer(io::sink()).unwrap();
        for piece in plain.chunks(100_000) {
            writer.write_all(piece).unwrap();
            assert!(
                writer.summary().bytes_in <= writer.summary().bytes_out + limit as u64 / 2,
                "{format}"
            );
        }
    }
    assert!(Codec::builder(Format::Gzip).memory_limit(100).build().is_err());
}

#[test]
fn a_dictionary_shrinks_what_it_holds_on_every_path() {
    let (words, other) = (noise(6, 3000), noise(7, 3000));
    for format in [Format::Deflate, Format::Zlib, Format::Zstd, Format::Lz4, Format::Lz4Block] {
        for (level, words) in [(1, &words), (9, &words), (9, &other)] {
            let primed =
                Codec::builder(format).level(level).dictionary(&words[..]).build().unwrap();
            let mut outputs = vec![primed.compress(words).unwrap()];
            if format != Format::Lz4Block {
                let (mut encoder, mut packed) = (primed.encoder().unwrap(), Vec::new());
                encoder.push(words, Flush::Sync, &mut packed).unwrap();
                encoder.push(&[], Flush::Finish, &mut packed).unwrap();
                outputs.push(packed);
                let long = words.repeat(400);
                assert!(
                    primed.decompress(&pack_stream(&primed, &long[..])).unwrap() == long,
                    "{format}"
                );
            }
            for packed in outputs {
                assert!(
                    packed.len() < 200 && primed.decompress(&packed).unwrap() == *words,
                    "{format} {level}"
                );
            }
        }
    }
    let refusal = Codec::builder(Format::Gzip).dictionary(words).build().unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidSetting);
}

#[test]
fn a_small_window_is_declared_and_kept_to() {
    let plain = noise(8, 3000).repeat(200);
    let narrow = Codec::builder(Format::Zlib).window_bits(10).build().unwrap();
    let mut serial = narrow.writer(Vec::new()).unwrap();
    serial.write_all(&plain).unwrap();
    for packed in [
        narrow.compress(&plain).unwrap(),
        pack_stream(&narrow, &plain[..]),
        serial.finish().unwrap(),
    ] {
        assert!(
            packed[0] == 0x28 && packed.len() > plain.len() / 2,
            "no match reaches 3000 bytes back"
        );
        let mut out = vec![0; plain.len()];
        Inflate::new(true, 10).decompress(&packed, &mut out, InflateFlush::Finish).unwrap();
        assert!(out == plain);
    }
    let zstd = Codec::builder(Format::Zstd).window_bits(10).max_window_bits(10).build().unwrap();
    assert!(unpack_stream(&zstd, &pack_stream(&zstd, &plain[..])[..]).unwrap() == plain);
    assert!(Codec::builder(Format::Gzip).window_bits(16).build().is_err());
}

fn full_header() -> GzipHeader {
    let mut header = GzipHeader::default();
    (header.name, header.comment) = (Some(b"caf\xe9".to_vec()), Some(Vec::new()));
    (header.extra, header.mtime, header.is_text) =
        (Some(b"AB\x01\0\0".to_vec()), 1_000_000_000, true);
    header
}

#[test]
fn gzip_header_fields_come_back() {
    let named = codec(Format::Gzip).with_header(&full_header()).unwrap();
    for plain in [vec![], mixed(9, MIB)] {
        let packed = pack_stream(&named, &plain[..]);
        let (header, whole) = GzipHeader::peek(dribble(&packed, 3)).unwrap();
        assert!(header == full_header() && unpack_stream(&named, whole).unwrap() == plain);
    }
    let mut header = full_header();
    header.name = Some(b"a\0b".to_vec());
    assert_eq!(named.with_header(&header).unwrap_err().kind(), ErrorKind::InvalidSetting);
}

fn on_model(format: Format, api: u32, preference: Preference, bgzf: bool) -> (Sim, Codec) {
    let sim = Sim::builder().device(Model::new().api(api)).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone())).driver(Cpu);
    let engine = engine.hang_timeout(std::time::Duration::from_millis(300)).build().unwrap();
    (sim, Codec::builder(format).preference(preference).bgzf(bgzf).engine(&engine).build().unwrap())
}

#[test]
fn bgzf_members_give_their_size_and_end_with_the_marker() {
    let bgzf = Codec::builder(Format::Gzip).bgzf(true).build().unwrap();
    for codec in [bgzf, on_model(Format::Gzip, 3, Preference::PreferHardware, true).1] {
        for plain in [vec![], [mixed(10, 200_000), noise(10, 200_000)].concat()] {
            let packed = pack_stream(&codec, &plain[..]);
            let (mut rest, mut sizes) = (&packed[..], Vec::new());
            while !rest.is_empty() {
                assert_eq!(rest[10..16], *b"\x06\0BC\x02\0");
                sizes.push(usize::from(u16::from_le_bytes([rest[16], rest[17]])) + 1);
                rest = &rest[*sizes.last().unwrap()..];
            }
            assert_eq!((sizes.len(), sizes.last()), (plain.len().div_ceil(0xff00) + 1, Some(&28)));
            assert!(crate::data::codec(Format::Gzip).decompress(&packed).unwrap() == plain);
        }
    }
}

#[test]
fn a_stream_survives_the_loss_of_its_device_as_one_member() {
    let plain = mixed(11, 600_000);
    for (fault, api) in
        [(Fault::Reset, 2), (Fault::Hang, 3), (Fault::Remove, 3), (Fault::WrongLength, 2)]
    {
        for is_parallel in [false, true] {
            let (sim, gzip) = on_model(Format::Gzip, api, Preference::PreferHardware, false);
            sim.device(0).inject_after(1, fault);
            let mut writer = if is_parallel {
                gzip.parallel_writer(Vec::new())
            } else {
                gzip.writer(Vec::new())
            }
            .unwrap();
            plain
                .chunks(200_000)
                .for_each(|piece| writer.write_all(piece).and_then(|()| writer.flush()).unwrap());
            let (packed, mut out, mut inflate) =
                (writer.finish().unwrap(), vec![0; plain.len()], Inflate::new(true, 31));
            inflate.decompress(&packed, &mut out, InflateFlush::Finish).unwrap();
            assert!(out == plain && inflate.total_in() == packed.len() as u64, "{fault:?}");
            let drivers = gzip.engine().stats().by_driver();
            assert!(
                drivers.iter().any(|(name, totals)| *name == "hisi_zip" && totals.resets > 0),
                "{fault:?}"
            );
        }
    }
}

#[test]
fn short_flushes_on_a_device_keep_their_history_and_survive_its_loss() {
    let faults = [Fault::Reset, Fault::Remove, Fault::WrongLength, Fault::CorruptOutput];
    for len in [4096, 4097] {
        let (piece, long) = (noise(1, len), mixed(2, 600_001));
        let plain = [piece.repeat(10), long.clone(), piece.clone()].concat();
        let pack = |gzip: &Codec| {
            let mut writer = gzip.writer(Vec::new()).unwrap();
            (0..10).for_each(|_| writer.write_all(&piece).and_then(|()| writer.flush()).unwrap());
            let flushed = writer.get_ref().len();
            writer.write_all(&long).and_then(|()| writer.write_all(&piece)).unwrap();
            assert!(decodable(Format::Gzip, &writer.finish().unwrap()) == plain);
            flushed
        };
        let (sim, gzip) = on_model(Format::Gzip, 3, Preference::RequireHardware, false);
        assert!(pack(&gzip) < len * 3 / 2);
        assert_eq!(sim.violations(), [""; 0]);
        for (fault, after) in faults.into_iter().flat_map(|it| [0, 4, 5, 11].map(|n| (it, n))) {
            let (sim, gzip) = on_model(Format::Gzip, 3, Preference::PreferHardware, false);
            sim.device(0).inject_after(after, fault);
            assert!(pack(&gzip) < len * 5 / 2, "{fault:?} after {after}");
        }
    }
}

#[test]
fn lists_of_buffers_work_like_one() {
    let plain = mixed(12, 10_000);
    for &format in Format::ALL {
        let (codec, mut packed, mut out) = (codec(format), vec![0; 12_000], vec![0; plain.len()]);
        let src: Vec<_> = plain.chunks(777).chain([&[][..]]).map(IoSlice::new).collect();
        let len = codec
            .compress_vectored(
                &src,
                &mut packed.chunks_mut(7).map(IoSliceMut::new).collect::<Vec<_>>(),
            )
            .unwrap();
        let src: Vec<_> = packed[..len].chunks(3).map(IoSlice::new).collect();
        let mut dst: Vec<_> = out.chunks_mut(999).map(IoSliceMut::new).collect();
        assert_eq!(
            codec.decompress_vectored(&src, &mut dst[1..]).unwrap_err().kind(),
            ErrorKind::OutputFull
        );
        assert_eq!(codec.decompress_vectored(&src, &mut dst).unwrap(), plain.len());
        assert_eq!(out, plain);
    }
}

#[test]
#[ignore = "needs gzip, bgzip, zstd, lz4 and python3"]
fn other_tools_read_flushed_streams_headers_bgzf_and_dictionaries() {
    let (plain, words) = (mixed(13, 2 * MIB), mixed(13, 40_000));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &words).unwrap();
    let path = file.path().to_str().unwrap();
    let zlib = "import sys, zlib; d = zlib.decompressobj(zdict=open(sys.argv[1], 'rb').read()); \
                sys.stdout.buffer.write(d.decompress(sys.stdin.buffer.read())); assert d.eof";
    let primed = |format| Codec::builder(format).dictionary(&words[..]).build().unwrap();
    let cases: [(Codec, &[&str]); 6] = [
        (codec(Format::Gzip).with_header(&full_header()).unwrap(), &["gzip", "-dc"]),
        (Codec::builder(Format::Gzip).window_bits(9).build().unwrap(), &["gzip", "-dc"]),
        (Codec::builder(Format::Gzip).bgzf(true).build().unwrap(), &["bgzip", "-dc"]),
        (primed(Format::Zlib), &["python3", "-c", zlib, path]),
        (primed(Format::Zstd), &["zstd", "-dc", "-D", path]),
        (primed(Format::Lz4), &["lz4", "-dc", "-D", path]),
    ];
    let mut rng = fastrand::Rng::with_seed(13);
    for (codec, tool) in cases {
        assert!(
            filter(tool, &pack_stream(&codec, &plain[..30_000])) == plain[..30_000],
            "{tool:?}"
        );
        for mut writer in
            [codec.writer(Vec::new()).unwrap(), codec.parallel_writer(Vec::new()).unwrap()]
        {
            for piece in plain.chunks(rng.usize(100_000..900_000)) {
                writer.write_all(piece).unwrap();
                writer.flush_with([Flush::None, Flush::Sync, Flush::Full][rng.usize(..3)]).unwrap();
            }
            assert!(filter(tool, &writer.finish().unwrap()) == plain, "{tool:?}");
        }
    }
}

#[test]
fn a_damaged_zstd_dictionary_is_blamed_and_not_the_data() {
    let dictionary = [&[0x37, 0xa4, 0x30, 0xec][..], &noise(14, 500)].concat();
    let zstd = Codec::builder(Format::Zstd).dictionary(dictionary).build().unwrap();
    assert_eq!(zstd.compress(b"data").unwrap_err().kind(), ErrorKind::InvalidSetting);
}
