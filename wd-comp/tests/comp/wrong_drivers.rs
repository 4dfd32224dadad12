//! A driver that offers every task of every format, as a server does, and is wrong once.

use std::{
    io::Write,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use fastrand::Rng;
use wd_comp::{Codec, Compression, Engine, Error, Format, Outcome, Result, Task, drivers::Cpu};
use wd_core::{
    Operation,
    comp::Setup,
    driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo},
};

use crate::data::*;

#[derive(Clone, Copy, Debug)]
enum WrongResult {
    FlippedBit,
    /// With a checksum that fits the wrong bytes.
    FlippedBitAndChecksum,
    WrongChecksum,
    ShortOutput,
    NoRoom,
    /// These decode to the right bytes.
    ZeroPadding,
    TwoMembers,
    HugeWindow,
}

struct WrongResultDriver {
    wrong_result: WrongResult,
    /// It returns the wrong result when this reaches 0.
    results_left: AtomicI64,
}

impl Capabilities<Compression> for WrongResultDriver {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("liar", "liar", DeviceClass::Cpu)
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        Cpu.accepts(setup, task)
    }
}

impl Compute<Compression> for WrongResultDriver {
    fn run(&self, mut call: Call<'_, Compression>) -> Result<Outcome> {
        let (task, is_step) = (call.task, call.stream.is_some());
        let mut honest = Call::new(call.setup, task, call.src, call.dst);
        honest.stream = call.stream.take();
        let mut outcome = Cpu.run(honest)?;
        if outcome.produced == 0 || self.results_left.fetch_sub(1, Relaxed) != 0 {
            return Ok(outcome);
        }
        let output = &mut call.dst[..outcome.produced];
        match self.wrong_result {
            WrongResult::FlippedBit => output[output.len() / 2] ^= 0x10,
            WrongResult::FlippedBitAndChecksum => {
                output[output.len() / 2] ^= 0x10;
                if task == Task::Resolve && call.setup.format == Format::Gzip {
                    outcome.detail.checksum = zlib_rs::crc32::crc32(0, output);
                }
            }
            WrongResult::WrongChecksum => outcome.detail.checksum ^= 1,
            WrongResult::ShortOutput => outcome.produced -= 1,
            WrongResult::ZeroPadding => {
                call.dst[outcome.produced..][..4].fill(0);
                outcome.produced += 4;
            }
            WrongResult::TwoMembers => {
                outcome.produced = 0;
                for half in call.src.chunks(call.src.len().div_ceil(2)) {
                    let room = &mut call.dst[outcome.produced..];
                    outcome.produced += Cpu.run(Call::new(call.setup, task, half, room))?.produced;
                }
            }
            WrongResult::HugeWindow => {
                let block = ((call.src.len() as u32) << 3 | 1).to_le_bytes();
                let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3], &block[..3], call.src].concat();
                call.dst[..frame.len()].copy_from_slice(&frame);
                outcome.produced = frame.len();
            }
            WrongResult::NoRoom if is_step => {}
            WrongResult::NoRoom => return Err(Error::output_full()),
        }
        Ok(outcome)
    }
}

const LIES: [WrongResult; 5] = [
    WrongResult::FlippedBit,
    WrongResult::FlippedBitAndChecksum,
    WrongResult::WrongChecksum,
    WrongResult::ShortOutput,
    WrongResult::NoRoom,
];

fn lying(
    format: Format,
    wrong_result: WrongResult,
    after: i64,
    has_cpu: bool,
) -> (Arc<WrongResultDriver>, Codec) {
    let wrong_driver = Arc::new(WrongResultDriver { wrong_result, results_left: after.into() });
    let engine = Engine::builder().threads(2).builtin_drivers(has_cpu);
    let engine = engine.driver(Device::Compute(wrong_driver.clone())).build().unwrap();
    (wrong_driver, Codec::builder(format).engine(&engine).build().unwrap())
}

fn write_in_pieces(codec: &Codec, plain: &[u8]) -> Result<Vec<u8>> {
    let mut writer = codec.writer(Vec::new())?;
    for piece in plain.chunks(100_000) {
        let written = writer.write_all(piece).and_then(|()| writer.flush());
        written.map_err(|error| error.downcast::<Error>().unwrap())?;
    }
    writer.finish()
}

#[test]
fn blocks_chunks_and_pieces_come_out_right() {
    let (mut rng, plain) = (Rng::with_seed(1), mixed(4, 2 * MIB));
    let small = &plain[..50_000];
    for format in STREAM_FORMATS {
        let cpu = codec(format);
        let (block, chunks) = (cpu.compress(small).unwrap(), pack_stream(&cpu, &plain[..]));
        let members = block.repeat(40);
        for wrong_result in LIES {
            let case = (format, wrong_result);
            let (_, wrong) = lying(format, wrong_result, 0, true);
            assert!(cpu.decompress(&wrong.compress(small).unwrap()).unwrap() == small, "{case:?}");
            let ((_, wrong), mut output) =
                (lying(format, wrong_result, 0, true), vec![0; small.len()]);
            let len = wrong.decompress_into(&block, &mut output).unwrap();
            assert!(output[..len] == *small, "{case:?}");

            let (_, wrong) = lying(format, wrong_result, rng.i64(0..3), true);
            assert!(cpu.decompress(&pack_stream(&wrong, &plain[..])).unwrap() == plain, "{case:?}");
            let (wrong_driver, wrong) = lying(format, wrong_result, 0, true);
            assert!(unpack_stream(&wrong, &chunks[..]).unwrap() == plain, "{case:?}");
            assert!(
                !format.is_deflate() || wrong_driver.results_left.load(Relaxed) < 0,
                "{case:?}"
            );
            if matches!(format, Format::Gzip | Format::Zstd) {
                let (wrong_driver, wrong) = lying(format, wrong_result, 0, true);
                let output = unpack_stream(&wrong, &members[..]).unwrap();
                assert!(
                    output == small.repeat(40) && wrong_driver.results_left.load(Relaxed) < 0,
                    "{case:?}"
                );
            }
        }
    }
}

#[test]
fn a_flush_whose_marker_is_cut_short_never_goes_unnoticed() {
    let (plain, gzip) = (mixed(5, 450_000), codec(Format::Gzip));
    for results_before in 0..6 {
        let (_, wrong) = lying(Format::Gzip, WrongResult::ShortOutput, results_before, false);
        let result = write_in_pieces(&wrong, &plain).map(|packed| gzip.decompress(&packed).ok());
        assert!(result.map_or(true, |back| back == Some(plain.clone())), "after {results_before}");
    }
}

#[test]
fn with_no_cpu_driver_streams_work_and_are_right_or_fail() {
    let (mut rng, plain) = (Rng::with_seed(2), mixed(5, 700_000));
    for format in STREAM_FORMATS {
        let (cpu, (_, honest)) = (codec(format), lying(format, WrongResult::FlippedBit, -1, false));
        let packed = write_in_pieces(&honest, &plain).unwrap();
        let read = |codec: &Codec| {
            let mut output = Vec::new();
            std::io::copy(&mut codec.reader(dribble(&packed, 9000))?, &mut output)
                .map_err(|error| error.downcast::<Error>().unwrap())?;
            Ok::<_, Error>(output)
        };
        assert!(read(&honest).unwrap() == plain, "{format}");
        assert!(unpack_stream(&honest, &pack_stream(&honest, &plain[..])[..]).unwrap() == plain);
        for wrong_result in LIES {
            let is_blamed = |error: Error| {
                use wd_comp::ErrorKind::{StreamLost, Unavailable};
                matches!(error.kind(), StreamLost | Unavailable)
            };
            let (wrong_driver, wrong) = lying(format, wrong_result, rng.i64(0..4), false);
            let is_sound = write_in_pieces(&wrong, &plain)
                .map_or_else(is_blamed, |packed| cpu.decompress(&packed).unwrap() == plain);
            assert!(
                is_sound && wrong_driver.results_left.load(Relaxed) < 0,
                "{format} {wrong_result:?}"
            );
            let (wrong_driver, wrong) = lying(format, wrong_result, rng.i64(0..4), false);
            let is_sound = read(&wrong).map_or_else(is_blamed, |output| output == plain);
            assert!(
                is_sound && wrong_driver.results_left.load(Relaxed) < 0,
                "{format} {wrong_result:?}"
            );
        }
    }
}

/// Fails whatever it is given, so a check that passes has decoded nothing.
struct NoDecoder;

impl Capabilities<Compression> for NoDecoder {
    fn info(&self) -> DeviceInfo {
        Cpu.info()
    }

    fn accepts(&self, _: &Setup, _: Task) -> Option<RangeInclusive<usize>> {
        None
    }
}

impl Compute<Compression> for NoDecoder {
    fn run(&self, _: Call<'_, Compression>) -> Result<Outcome> {
        Err(Error::truncated())
    }
}

#[test]
fn decoded_output_needs_only_its_checksums() {
    let passes = |format, packed: &[u8], plain: &[u8]| {
        let (setup, mut plain) = (Setup::new(format), plain.to_vec());
        let outcome = Outcome::new(packed.len(), plain.len());
        let call = Call::new(&setup, Task::Decompress, packed, &mut plain);
        Compression::verify(call, &outcome, &NoDecoder)
    };
    let mut rng = Rng::with_seed(3);
    for format in [Format::Zlib, Format::Gzip, Format::Zstd, Format::Lz4] {
        for len in [1, 300, 70_000, 1_200_000] {
            let mut plain = mixed(len as u64, len);
            let packed = pack_stream(&codec(format), &plain[..]);
            assert!(passes(format, &packed, &plain), "{format} {len}");
            assert!(!passes(format, &packed, &plain[1..]) && !passes(format, &packed, &[]));
            assert!(!passes(format, &[&packed[..], &[0; 20]].concat(), &[]), "{format}");
            if format == Format::Gzip || (format == Format::Zstd && len < 100_000) {
                assert!(passes(format, &packed.repeat(3), &plain.repeat(3)), "{format} {len}");
                assert!(!passes(format, &packed.repeat(3), &plain), "{format} {len}");
            }
            plain[rng.usize(..len)] ^= 1 << rng.u8(..8);
            assert!(!passes(format, &packed, &plain), "{format} {len}");
            for _ in 0..50 {
                assert!(!passes(format, &packed[..rng.usize(..packed.len().min(400))], &plain));
            }
        }
    }
}

#[test]
fn output_that_decodes_but_would_trip_its_readers_is_made_again() {
    let plain = b"to be or not to be, ".repeat(100);
    let cases = [
        (Format::Gzip, WrongResult::ZeroPadding),
        (Format::Gzip, WrongResult::TwoMembers),
        (Format::Zstd, WrongResult::HugeWindow),
    ];
    for (format, wrong_result) in cases {
        let (wrong_driver, wrong) = lying(format, wrong_result, 0, true);
        assert!(wrong.compress(&plain).unwrap() == codec(format).compress(&plain).unwrap());
        assert!(wrong_driver.results_left.load(Relaxed) < 0, "{wrong_result:?}");
    }
}
