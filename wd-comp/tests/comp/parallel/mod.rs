//! The parallel decoder against the serial one.

mod kinds;
mod large;
mod pauses;

use std::io::{self, Read, Write};

use fastrand::Rng;
use kinds::{Sample, by_zlib_rs, members, misleading, splittable};
use wd_comp::{Codec, CodecBuilder, Engine, ErrorKind, Format, Mode, Summary};

use zlib_rs::Strategy;

use crate::{
    data::{MIB, codec, dribble, in_one_call, mixed, noise, on_threads, pack_stream, prose},
    other_tools::filter,
};

/// libzstd and liblz4 drop the output of the step that fails.
const SERIAL_STEP: usize = 256 << 10;

fn builder(format: Format, threads: usize) -> CodecBuilder {
    Codec::builder(format).engine(&Engine::builder().threads(threads).build().unwrap())
}

fn unpack(codec: &Codec, input: impl Read) -> (Result<Summary, ErrorKind>, Vec<u8>) {
    let mut plain = Vec::new();
    (codec.decompress_stream(input, &mut plain).map_err(|error| error.kind()), plain)
}

/// The requests that went through a channel, and their output.
fn ahead(codec: &Codec) -> (u64, usize) {
    work(codec, Mode::Async)
}

fn work(codec: &Codec, mode: Mode) -> (u64, usize) {
    let contexts = codec.engine().stats().contexts.into_iter();
    contexts.filter(|context| context.mode == mode).fold((0, 0), |(requests, bytes), context| {
        (requests + context.totals.requests, bytes + context.totals.bytes_out as usize)
    })
}

fn assert_agree(format: Format, packed: &[u8], case: &str) {
    let (expected, serial) = unpack(&on_threads(format, 1), packed);
    let (result, parallel) = unpack(&on_threads(format, 2), packed);
    assert_eq!(result, expected, "{case}");
    let slack = if expected.is_ok() || format.is_deflate() { 0 } else { SERIAL_STEP };
    let shared = parallel.len().min(serial.len());
    assert!(parallel[..shared] == serial[..shared], "{case}");
    assert!(parallel.len().abs_diff(serial.len()) <= slack, "{case}");
}

fn all(seed: u64, len: usize) -> impl Iterator<Item = Sample> {
    splittable(seed, len).into_iter().chain(misleading(seed, len))
}

#[test]
fn pieces_are_decoded_ahead_and_not_again() {
    for Sample { name, format, plain, packed } in splittable(1, 24 * MIB) {
        let codec = builder(format, 4).memory_limit(32 * MIB).build().unwrap();
        let (result, output) = unpack(&codec, &packed[..]);
        assert_eq!(result.unwrap().bytes_in, packed.len() as u64, "{name}");
        assert!(output == plain, "{name}");
        let ((requests, _), (_, serially)) = (ahead(&codec), work(&codec, Mode::Sync));
        assert!((5..400).contains(&requests), "{name}: {requests} requests");
        assert!(serially < plain.len() / 2, "{name}: {serially} bytes serially");
    }
}

#[test]
fn every_kind_decodes_from_a_pipe_on_any_threads_and_memory() {
    for (seed, threads, memory) in [(2, 2, 4), (3, 3, 9), (4, 8, 200)] {
        for Sample { name, format, plain, packed } in all(seed, 3 * MIB) {
            let codec = builder(format, threads).memory_limit(memory * MIB).build().unwrap();
            // Input that starts as a file's does gets threads at once.
            let (start, rest) = packed.split_at(packed.len().min(seed as usize * 128 * 1024));
            let (result, output) = unpack(&codec, start.chain(dribble(rest, 70_000)));
            assert_eq!(result.unwrap().bytes_out, plain.len() as u64, "{name}");
            assert!(output == plain, "{name}, seed {seed}");
        }
    }
}

#[test]
fn damage_and_truncation_give_the_serial_result() {
    let mut rng = Rng::with_seed(5);
    for Sample { name, format, packed, .. } in all(5, 2 * MIB) {
        let is_edge = |at: &usize| {
            matches!(
                packed[*at..],
                [0, 0, 255, 255, ..] | [31, 139, 8, ..] | [40, 181, 47, ..] | [4, 34, 77, ..]
            )
        };
        let edges: Vec<_> = (0..packed.len()).filter(is_edge).chain([packed.len() - 1]).collect();
        for round in 0..16 {
            let near_edge = (edges[rng.usize(..edges.len())] + rng.usize(..20)).saturating_sub(10);
            let at = if round % 3 == 0 { rng.usize(..packed.len()) } else { near_edge };
            let (at, mut damaged) = (at.min(packed.len() - 1), packed.clone());
            match round % 4 {
                0 => damaged.truncate(at),
                1 => drop(damaged.remove(at)),
                _ => damaged[at] ^= 1 << rng.u8(..8),
            }
            assert_agree(format, &damaged, &format!("{name}, round {round} at {at}"));
        }
    }
}

#[test]
fn what_follows_the_end_gives_the_serial_result() {
    for Sample { name, format, packed, .. } in splittable(6, MIB) {
        let padded = [&[0; 9][..], &packed].concat();
        for tail in [&b"\0"[..], &vec![0; 3 * MIB], b"junk", b"\x1f", b"\x28\xb5", &padded, &packed]
        {
            let case = format!("{name} and {} bytes", tail.len());
            assert_agree(format, &[&packed, tail].concat(), &case);
        }
    }
}

#[test]
fn decoding_ahead_resumes_after_a_stream_that_is_stored_in_another() {
    let inner = by_zlib_rs(&prose(7, 6 * MIB), 6, Strategy::Default);
    let plain = [prose(8, MIB), inner, prose(9, 24 * MIB)].concat();
    let zlib = on_threads(Format::Zlib, 4);
    assert!(unpack(&zlib, &by_zlib_rs(&plain, 6, Strategy::Default)[..]).1 == plain);
    assert!(work(&zlib, Mode::Sync).1 < 12 * MIB, "{:?}", work(&zlib, Mode::Sync));
}

#[test]
fn guessing_is_given_up_where_it_never_succeeds() {
    // Stored blocks this short are not looked for, so only the headers within them are found.
    let plain = by_zlib_rs(&prose(8, 8 * MIB), 6, Strategy::Default).repeat(12);
    let stored =
        |part: &[u8]| [&[0, part.len() as u8, 0, !(part.len() as u8), 0xff], part].concat();
    let packed: Vec<u8> = plain.chunks(255).flat_map(stored).chain([3, 0]).collect();
    let deflate = on_threads(Format::Deflate, 4);
    assert!(unpack(&deflate, &packed[..]).1 == plain);
    assert!((1..30).contains(&ahead(&deflate).0), "{:?}", ahead(&deflate));
}

#[test]
fn a_match_that_reaches_before_its_member_is_corrupt_in_a_piece_too() {
    // The second member has next to no output before blocks that need a whole window.
    let (plain, gzip) = (prose(14, 4 * MIB), codec(Format::Gzip));
    let mut writer = gzip.writer(Vec::new()).unwrap();
    writer.write_all(&plain[..MIB]).and_then(|()| writer.flush()).unwrap();
    let dropped = 10..writer.get_ref().len();
    writer.write_all(&plain[MIB..]).unwrap();
    let mut packed = writer.finish().unwrap();
    packed.splice(dropped, [0, 0, 0, 0xff, 0xff].repeat(200_000));
    let packed = [in_one_call(&gzip, &plain.repeat(4)), packed].concat();
    let (result, output) = unpack(&on_threads(Format::Gzip, 4), &packed[..]);
    assert!(result == Err(ErrorKind::Corrupt) && output.len() < 4 * plain.len() + 100);
}

#[test]
fn pieces_change_from_blocks_to_members_and_back_while_some_are_under_way() {
    // The text of each line is copied from the one before, so markers never die out.
    let mut rng = Rng::with_seed(18);
    let line = |_| format!("2026-01-01 INFO GET /api/users/{} status=200\n", rng.u32(..1_000_000));
    let plain = (0..500_000).map(line).collect::<String>().into_bytes();
    let member = |mib| in_one_call(&codec(Format::Gzip), &plain[..mib * MIB]);
    for (threads, sizes) in [(8, [20, 20, 20]), (4, [12, 22, 6]), (3, [8, 20, 8])] {
        let packed = sizes.map(member).concat();
        for _ in 0..3 {
            let (result, output) = unpack(&on_threads(Format::Gzip, threads), &packed[..]);
            assert!(result.is_ok() && output == sizes.map(|mib| &plain[..mib * MIB]).concat());
        }
    }
}

#[test]
fn lz4_is_decoded_ahead_after_skippable_and_tiny_frames() {
    let (plain, lz4) = (prose(19, 8 * MIB), codec(Format::Lz4));
    let (frame, skippable) = (pack_stream(&lz4, &plain[..]), b"\x50\x2a\x4d\x18\x04\0\0\0skip");
    let packed = [&frame[..], skippable, &members(&lz4, &plain[..MIB], 19, 200), &frame].concat();
    let lz4 = on_threads(Format::Lz4, 2);
    assert!(unpack(&lz4, &packed[..]).1 == [&plain, &plain[..MIB], &plain].concat());
    assert!(ahead(&lz4).1 > 14 * MIB && ahead(&lz4).0 < 100, "{:?}", ahead(&lz4));
}

#[test]
fn a_large_call_is_decoded_ahead_with_the_same_results() {
    let plain = prose(15, 12 * MIB);
    let packed = by_zlib_rs(&plain, 6, Strategy::Default);
    let zlib = on_threads(Format::Zlib, 2);
    assert!(zlib.decompress(&packed).unwrap() == plain && ahead(&zlib).0 > 0);
    let kind = |codec: &Codec, packed: &[u8]| codec.decompress(packed).unwrap_err().kind();
    assert_eq!(kind(&zlib, &packed[..packed.len() - 1]), ErrorKind::Truncated);
    assert_eq!(kind(&zlib, &[&packed[..packed.len() - 4], &[0; 4]].concat()), ErrorKind::Checksum);
    assert_eq!(kind(&zlib, &[&packed[..], b"more"].concat()), ErrorKind::TrailingData);
    let limited = builder(Format::Zlib, 2).max_output(plain.len() as u64 - 1).build().unwrap();
    assert_eq!(kind(&limited, &packed), ErrorKind::Limit);
}

#[test]
#[ignore = "needs gzip, pigz, libdeflate-gzip, igzip and lz4"]
fn what_other_programs_write_is_decoded_ahead() {
    let plain = [prose(16, 9 * MIB), mixed(16, 9 * MIB), prose(17, 9 * MIB)].concat();
    let tools: [&[&str]; 8] = [
        &["gzip", "-1"],
        &["gzip", "--rsyncable"],
        &["pigz"],
        &["pigz", "-i"],
        &["libdeflate-gzip"],
        &["igzip", "-1", "-c"],
        &["igzip", "-3", "-c"],
        &["lz4", "-q"],
    ];
    for tool in tools {
        let codec = on_threads(if tool[0] == "lz4" { Format::Lz4 } else { Format::Gzip }, 4);
        assert!(unpack(&codec, &filter(tool, &plain)[..]).1 == plain, "{tool:?}");
        let (_, serially) = work(&codec, Mode::Sync);
        assert!(serially < plain.len() / 2, "{tool:?}: {serially} bytes serially");
    }
}

#[test]
fn small_inputs_and_one_thread_use_no_channel() {
    for (len, threads) in [(100_000, 2), (3 * MIB, 1)] {
        let (plain, gzip) = (noise(9, len), on_threads(Format::Gzip, threads));
        assert!(unpack(&gzip, &members(&gzip, &plain, 9, 2000)[..]).1 == plain);
        assert_eq!(ahead(&gzip).0, 0);
    }
}

#[test]
fn the_output_limit_is_exact() {
    for Sample { name, format, plain, packed } in splittable(10, 3 * MIB) {
        for limit in [0, 2 * MIB + 1, plain.len() - 1, plain.len()] {
            let codec = builder(format, 2).max_output(limit as u64).build().unwrap();
            let (result, output) = unpack(&codec, &packed[..]);
            assert_eq!(result.err(), (limit < plain.len()).then_some(ErrorKind::Limit), "{name}");
            assert!(output == plain[..limit], "{name}");
        }
    }
}

#[test]
fn the_window_limit_holds_for_frames_decoded_ahead() {
    let (plain, zstd) = (noise(11, MIB), codec(Format::Zstd));
    let packed =
        [members(&zstd, &plain, 11, 4000), zstd.compress(&plain[..9000]).unwrap()].concat();
    let strict = builder(Format::Zstd, 2).max_window_bits(12).build().unwrap();
    let (result, output) = unpack(&strict, &packed[..]);
    assert!(result == Err(ErrorKind::Limit) && output == plain);
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

#[test]
fn a_failing_reader_or_writer_ends_the_stream() {
    let (plain, gzip) = (mixed(12, 8 * MIB), on_threads(Format::Gzip, 2));
    let packed = pack_stream(&gzip, &plain[..]);
    for len in [1000, packed.len() / 2] {
        let (result, output) = unpack(&gzip, packed[..len].chain(Broken));
        assert_eq!(result, Err(ErrorKind::Io));
        assert!(!output.is_empty() && plain.starts_with(&output));
    }
    let full = gzip.decompress_stream(&packed[..], &mut vec![0; 3 * MIB][..]);
    assert_eq!(full.unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn the_reader_gives_the_same_bytes_and_keeps_its_error() {
    for len in [1000, 5 * MIB] {
        for Sample { name, format, plain, packed } in splittable(13, len) {
            let (codec, mut output) = (on_threads(format, 2), Vec::new());
            let mut reader = codec.parallel_reader(&packed[..]).unwrap();
            assert_eq!(reader.read(&mut []).unwrap(), 0);
            reader.read_to_end(&mut output).unwrap();
            assert!(output == plain && reader.read(&mut [0]).unwrap() == 0, "{name}");
            assert_eq!(reader.summary().bytes_in, packed.len() as u64, "{name}");
            assert_eq!(ahead(&codec).0 > 0, len > MIB, "{name}");

            let mut cut = codec.parallel_reader(&packed[..packed.len() - 1]).unwrap();
            let error = cut.read_to_end(&mut output).unwrap_err().to_string();
            assert_eq!(cut.read(&mut [0]).unwrap_err().to_string(), error, "{name}");
            // Dropping it with pieces under way must not hang.
            codec.parallel_reader(&packed[..]).unwrap().read_exact(&mut vec![0; len / 3]).unwrap();
        }
    }
}
