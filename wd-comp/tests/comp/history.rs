//! History across the chunks of a parallel deflate stream.

use std::io::Write;

use wd_comp::{
    Codec, Engine, Flush, Format, Preference, Task,
    drivers::{Cpu, Zip},
    policy::RoundRobin,
};
use wd_core::{
    Operation, Outcome,
    comp::{CHUNK_HISTORY, Compression, Setup},
    driver::{Call, Compute},
};
use wd_driver_sim::{Model, Sim};
use zlib_rs::{Inflate, InflateFlush};

use crate::{data::*, shapes};

const CHUNK: usize = 512 << 10;
const DEFLATE_FORMATS: [Format; 3] = [Format::Deflate, Format::Zlib, Format::Gzip];

/// The size of `plain` in chunks that know nothing of each other.
fn size_without_history(codec: &Codec, plain: &[u8]) -> usize {
    let mut writer = codec.parallel_writer(Vec::new()).unwrap();
    for chunk in plain.chunks(CHUNK) {
        writer.write_all(chunk).unwrap();
        writer.flush_with(Flush::Full).unwrap();
    }
    writer.finish().unwrap().len()
}

#[test]
fn a_repeated_block_is_not_stored_again_in_each_chunk() {
    for (format, period) in DEFLATE_FORMATS.into_iter().zip([9_999, 20_000, 32_000]) {
        let plain = noise(1, period).repeat(3 * MIB / period);
        let packed = pack_stream(&codec(format), &plain[..]);
        let without = size_without_history(&codec(format), &plain);
        assert!(packed.len() + 4 * period < without, "{format}: {} and {without}", packed.len());
        assert!(unpack_stream(&codec(format), &packed[..]).unwrap() == plain, "{format}");
    }
}

#[test]
fn records_that_recur_get_history_at_any_alignment() {
    let deflate = codec(Format::Deflate);
    for (width, count) in [(4, 2000), (6, 3000), (8, 2000), (16, 1000)] {
        for offset in 0..4 {
            let plain = &shapes::ids(width, count)[offset..][..2 * CHUNK];
            let (with, without) =
                (pack_stream(&deflate, plain).len(), size_without_history(&deflate, plain));
            assert!(with + 1000 < without, "{count} of {width} bytes: {with} and {without}");
        }
    }
}

#[test]
fn prose_and_noise_stay_in_independent_chunks() {
    let deflate = codec(Format::Deflate);
    for plain in [prose(2, 4 * CHUNK), noise(2, 4 * CHUNK)] {
        assert_eq!(pack_stream(&deflate, &plain[..]).len(), size_without_history(&deflate, &plain));
    }
}

#[test]
fn a_sync_flush_keeps_the_history_and_a_full_one_cuts_it() {
    let (first, deflate) = (noise(3, 40_000), codec(Format::Deflate));
    for second in [first[20_000..22_000].to_vec(), first[20_000..].repeat(60)] {
        let after = |flush| {
            let mut writer = deflate.parallel_writer(Vec::new()).unwrap();
            for piece in first.chunks(7000) {
                writer.write_all(piece).and_then(|()| writer.flush()).unwrap();
            }
            writer.flush_with(flush).unwrap();
            let flushed = writer.get_ref().len();
            writer.write_all(&second).unwrap();
            let packed = writer.finish().unwrap();
            assert!(deflate.decompress(&packed).unwrap() == [&first[..], &second].concat());
            packed[flushed..].to_vec()
        };
        let (kept, cut) = (after(Flush::Sync), after(Flush::Full));
        assert!(kept.len() + 1900 < cut.len());
        assert!(deflate.decompress(&cut).unwrap() == second);
    }
}

#[test]
fn no_match_reaches_before_a_short_history() {
    for len in [1, 5000, CHUNK_HISTORY - 1, CHUNK_HISTORY] {
        let (deflate, zeros) = (codec(Format::Deflate), vec![0; 3000]);
        let mut writer = deflate.parallel_writer(Vec::new()).unwrap();
        let plain = [&prose(4, len)[..], &zeros, &zeros];
        plain.iter().for_each(|it| writer.write_all(it).and_then(|()| writer.flush()).unwrap());
        assert!(deflate.decompress(&writer.finish().unwrap()).unwrap() == plain.concat(), "{len}");
    }
}

#[test]
fn the_choice_depends_on_neither_threads_nor_reads() {
    let stretch = |seed| [prose(seed, 700_001), noise(seed, 15_000).repeat(50)].concat();
    let plain: Vec<u8> = (0..3).flat_map(stretch).collect();
    let packed = pack_stream(&on_threads(Format::Gzip, 1), &plain[..]);
    assert!(packed.len() + 15_000 < size_without_history(&codec(Format::Gzip), &plain));
    for (threads, longest_read) in [(2, 100), (3, 40_000), (7, 2 * MIB)] {
        let gzip = on_threads(Format::Gzip, threads);
        assert!(pack_stream(&gzip, dribble(&plain, longest_read)) == packed, "{threads}");
    }
}

#[test]
fn a_dictionary_of_any_length_serves_the_start_of_a_long_stream() {
    for len in [3000, CHUNK_HISTORY, 50_000] {
        let words = noise(5, len);
        let plain = [&words[len - 3000..], &vec![0; 3 * CHUNK]].concat();
        let builder = Codec::builder(Format::Deflate).dictionary(&words[..]);
        let packed = pack_stream(&builder.build().unwrap(), &plain[..]);
        assert!(packed.len() + 2500 < pack_stream(&codec(Format::Deflate), &plain[..]).len());
        let (mut inflate, mut out) = (Inflate::new(false, 15), vec![0; plain.len()]);
        inflate.set_dictionary(&words).unwrap();
        inflate.decompress(&packed, &mut out, InflateFlush::Finish).unwrap();
        assert!(out == plain, "{len}");
    }
}

#[test]
fn history_keeps_no_chunk_from_a_device() {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim)).driver(Cpu);
    let engine = engine.policy(RoundRobin).build().unwrap();
    let plain = noise(6, 20_000).repeat(200);
    let size = |preference| {
        let gzip = Codec::builder(Format::Gzip).engine(&engine).preference(preference);
        pack_stream(&gzip.build().unwrap(), &plain[..]).len()
    };
    assert!(size(Preference::Auto) > plain.len().div_ceil(CHUNK) * 20_000);
    assert!(size(Preference::CpuOnly) < 4 * 20_000);
}

#[test]
fn the_check_of_a_primed_chunk_sees_wrong_bytes_history_and_checksums() {
    let src = noise(7, 20_000).repeat(3);
    for format in DEFLATE_FORMATS {
        let (setup, mut packed) = (Setup::new(format), vec![0; src.len()]);
        let right = Cpu.run(Call::new(&setup, Task::PrimedChunk, &src, &mut packed)).unwrap();
        let mut passes = |src: &[u8], outcome: &Outcome<Compression>| {
            let call = Call::new(&setup, Task::PrimedChunk, src, &mut packed);
            Compression::verify(call, outcome, &Cpu)
        };
        assert!(passes(&src, &right));
        for at in [CHUNK_HISTORY - 1, CHUNK_HISTORY] {
            let mut other = src.clone();
            other[at] ^= 1;
            assert!(!passes(&other, &right), "{format} at {at}");
        }
        let wrong = Outcome::chunk(right.consumed, right.produced, !right.detail.checksum);
        assert_eq!(passes(&src, &wrong), format == Format::Deflate);
    }
}
