//! The parallel decoder against the serial one.

mod kinds;
mod large;

use std::io::{self, Read};

use fastrand::Rng;
use kinds::{Sample, independent, members, misleading};
use wd_comp::{Codec, CodecBuilder, Engine, ErrorKind, Format, Mode, Summary};

use crate::data::{MIB, codec, dribble, mixed, noise, on_threads, pack_stream, prose};

/// The serial decoder drops the output of the step that fails.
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
    let slack = if expected.is_ok() { 0 } else { SERIAL_STEP };
    let shared = parallel.len().min(serial.len());
    assert!(parallel[..shared] == serial[..shared], "{case}");
    assert!(parallel.len().abs_diff(serial.len()) <= slack, "{case}");
}

fn all(seed: u64, len: usize) -> impl Iterator<Item = Sample> {
    independent(seed, len).into_iter().chain(misleading(seed, len))
}

#[test]
fn independent_pieces_are_decoded_ahead_and_not_again() {
    for Sample { name, format, plain, packed } in independent(1, 24 * MIB) {
        let codec = builder(format, 2).memory_limit(8 * MIB).build().unwrap();
        let (result, output) = unpack(&codec, &packed[..]);
        assert_eq!(result.unwrap().bytes_in, packed.len() as u64, "{name}");
        assert!(output == plain, "{name}");
        let ((requests, _), (_, serially)) = (ahead(&codec), work(&codec, Mode::Sync));
        assert!((10..400).contains(&requests), "{name}: {requests} requests");
        assert!(serially < plain.len() / 3, "{name}: {serially} bytes serially");
    }
}

#[test]
fn every_kind_decodes_from_a_pipe_on_any_threads_and_memory() {
    for (seed, threads, memory) in [(2, 2, 4), (3, 3, 9), (4, 8, 200)] {
        for Sample { name, format, plain, packed } in all(seed, 3 * MIB) {
            let codec = builder(format, threads).memory_limit(memory * MIB).build().unwrap();
            let (result, output) = unpack(&codec, dribble(&packed, 70_000));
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
            matches!(packed[*at..], [0, 0, 255, 255, ..] | [31, 139, 8, ..] | [40, 181, 47, ..])
        };
        let edges: Vec<_> = (0..packed.len()).filter(is_edge).chain([packed.len() - 1]).collect();
        for round in 0..24 {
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
    for Sample { name, format, packed, .. } in independent(6, MIB) {
        let padded = [&[0; 9][..], &packed].concat();
        for tail in [&b"\0"[..], &vec![0; 3 * MIB], b"junk", b"\x1f", b"\x28\xb5", &padded, &packed]
        {
            let case = format!("{name} and {} bytes", tail.len());
            assert_agree(format, &[&packed, tail].concat(), &case);
        }
    }
}

#[test]
fn decoding_ahead_resumes_after_a_false_marker() {
    let mut plain = noise(7, 12 * MIB);
    plain[MIB + 400_000..][..4].copy_from_slice(&[0, 0, 0xff, 0xff]);
    let (packed, gzip) =
        (pack_stream(&codec(Format::Gzip), &plain[..]), on_threads(Format::Gzip, 2));
    assert!(unpack(&gzip, &packed[..]).1 == plain);
    assert!((MIB..3 * MIB).contains(&work(&gzip, Mode::Sync).1));
}

#[test]
fn guessing_is_given_up_where_it_never_succeeds() {
    let plain = noise(8, 20_000).repeat(40);
    let plain: Vec<u8> =
        (0..40).flat_map(|seed| [&plain[..], &noise(seed, 30_000)].concat()).collect();
    let packed = kinds::flushed(&plain, 8, |_| zlib_rs::DeflateFlush::SyncFlush);
    let zlib = on_threads(Format::Zlib, 2);
    assert!(unpack(&zlib, &packed[..]).1 == plain);
    assert!((1..40).contains(&ahead(&zlib).0), "{:?}", ahead(&zlib));
}

#[test]
fn decoding_ahead_pauses_for_chunks_with_history_and_then_resumes() {
    let repeats = noise(14, 20_000).repeat(2000);
    let plain = [&repeats[..], &prose(14, 24 * MIB)].concat();
    let (writer, reader) = (codec(Format::Gzip), || on_threads(Format::Gzip, 2));

    let gzip = reader();
    let packed = pack_stream(&writer, &[&prose(14, MIB)[..], &repeats].concat()[..]);
    assert!(unpack(&gzip, &packed[..]).1[MIB..] == repeats);
    assert!((1..55).contains(&ahead(&gzip).0), "{:?}", ahead(&gzip));

    let gzip = reader();
    assert!(unpack(&gzip, &pack_stream(&writer, &plain[..])[..]).1 == plain);
    assert!(ahead(&gzip).1 > 12 * MIB, "{:?}", ahead(&gzip));
}

#[test]
fn independent_chunks_between_runs_with_history_are_decoded_ahead() {
    let plain = [prose(15, 2 * MIB), noise(15, 16 << 10).repeat(512)].concat().repeat(4);
    let gzip = on_threads(Format::Gzip, 2);
    assert!(unpack(&gzip, &pack_stream(&codec(Format::Gzip), &plain[..])[..]).1 == plain);
    assert!(ahead(&gzip).1 > 5 * MIB, "{:?}", ahead(&gzip));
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
    for Sample { name, format, plain, packed } in independent(10, 3 * MIB) {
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
    for len in [1000, 3 * MIB] {
        for Sample { name, format, plain, packed } in independent(13, len) {
            let (codec, mut output) = (on_threads(format, 2), Vec::new());
            let mut reader = codec.parallel_reader(dribble(&packed, 50_000)).unwrap();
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
