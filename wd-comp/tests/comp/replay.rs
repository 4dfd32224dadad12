//! Decompress streams whose device fails.

use std::{
    io::{self, Cursor, Write},
    thread,
    time::Duration,
};

use wd_comp::{
    Codec, ErrorKind, Format,
    Preference::{PreferHardware, RequireHardware},
};
use wd_driver_sim::{Fault, Sim};

use crate::{data::*, ways::*};

const LOSSES: [Fault; 8] = [
    Fault::Reset,
    Fault::Hang,
    Fault::LateWrite { delay: Duration::from_secs(3600) },
    Fault::WrongTag,
    Fault::WrongIndex,
    Fault::WrongLength,
    Fault::Isolate,
    Fault::Remove,
];

fn sample(format: Format) -> (Vec<u8>, Vec<u8>) {
    let plain = mixed(1, 3 * MIB / 2);
    (codec(format).compress(&plain).unwrap(), plain)
}

/// Output that calls `inject` once it holds `at` bytes.
struct TriggerWriter<F> {
    plain: Vec<u8>,
    at: usize,
    inject: Option<F>,
}

fn tripwire<F: FnOnce()>(at: usize, inject: F) -> TriggerWriter<F> {
    TriggerWriter { plain: Vec::new(), at, inject: Some(inject) }
}

impl<F: FnOnce()> Write for TriggerWriter<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.plain.extend_from_slice(bytes);
        if let Some(inject) = self.inject.take_if(|_| self.plain.len() >= self.at) {
            inject();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn every_loss_in_the_middle_of_a_stream_is_replayed_on_the_cpu() {
    let (packed, plain) = &sample(Format::Gzip);
    let survive = |fault: Fault, (name, way): (&str, Way)| {
        let (sim, mut output) = (devices(1), Vec::new());
        let gzip = impatient(&sim, Format::Gzip);
        sim.device(0).inject_after(3, fault);
        let summary = way(&gzip, packed, &mut output).unwrap();
        sim.device(0).flush_late_writes();
        assert!(output == *plain && fallbacks(&gzip) > 0, "{fault:?} by {name}");
        assert_eq!(summary.bytes_in, packed.len() as u64);
    };
    // Side by side, because a hang costs a timeout.
    thread::scope(|scope| {
        for fault in LOSSES {
            scope.spawn(move || STREAM_WAYS.into_iter().for_each(|way| survive(fault, way)));
        }
    });
}

#[test]
fn a_loss_at_any_step_of_several_members_changes_nothing() {
    let plain = mixed(2, 2000);
    for format in [Format::Deflate, Format::Zlib, Format::Gzip] {
        let members = if format == Format::Gzip { 3 } else { 1 };
        let packed = codec(format).compress(&plain).unwrap().repeat(members);
        for steps in 0..25 {
            let (sim, mut output) = (devices(1), Vec::new());
            let codec = on_model(&sim, format, PreferHardware).build().unwrap();
            sim.device(0).inject_after(steps, Fault::Reset);
            push(&codec, &packed, (300, 150 + 10 * steps as usize), &mut output).unwrap();
            assert!(output == plain.repeat(members), "{format} after {steps}");
        }
    }
}

#[test]
fn required_hardware_goes_on_with_the_reopened_device_or_another() {
    let (packed, plain) = sample(Format::Zlib);
    type InjectFault = fn(&Sim);
    let injections: [(usize, InjectFault); 3] = [
        (1, |sim| sim.device(0).inject(Fault::Reset)),
        (1, |sim| {
            sim.device(0).inject(Fault::BusyOpen { times: 2 });
            sim.device(0).inject(Fault::Reset);
        }),
        (2, |sim| {
            let is_first_idle = sim.device(0).counters().stateful == 0;
            sim.device(is_first_idle.into()).inject(Fault::Remove);
        }),
    ];
    for (count, inject) in injections {
        let sim = devices(count);
        let zlib = on_model(&sim, Format::Zlib, RequireHardware).build().unwrap();
        let mut output = tripwire(MIB / 2, || inject(&sim));
        zlib.decompress_stream(&packed[..], &mut output).unwrap();
        assert!(output.plain == plain && fallbacks(&zlib) > 0);
        let drivers = zlib.engine().stats().by_driver();
        assert!(drivers.iter().all(|(name, totals)| *name != "cpu" || totals.requests == 0));
    }
}

#[test]
fn required_hardware_that_stays_away_loses_the_stream() {
    let ((packed, plain), sim) = (sample(Format::Gzip), devices(1));
    let gzip = on_model(&sim, Format::Gzip, RequireHardware).build().unwrap();
    let mut output = tripwire(MIB / 2, || sim.device(0).inject(Fault::Remove));
    let error = gzip.decompress_stream(&packed[..], &mut output).unwrap_err();
    assert!(error.kind() == ErrorKind::StreamLost && plain.starts_with(&output.plain), "{error}");
}

#[test]
fn beyond_the_memory_limit_only_seeking_saves_a_stream() {
    let plain = noise(3, 6 * MIB);
    let stored = Codec::builder(Format::Gzip).level(0).build().unwrap().compress(&plain).unwrap();
    let file = [b"skipped", &stored[..]].concat();
    for can_seek in [false, true] {
        let sim = devices(1);
        let gzip = on_model(&sim, Format::Gzip, PreferHardware).memory_limit(4 * MIB);
        let (gzip, mut input) = (gzip.build().unwrap(), Cursor::new(&file));
        let mut output = tripwire(5 * MIB, || sim.device(0).inject(Fault::Reset));
        input.set_position(7);
        if can_seek {
            let summary = gzip.decompress_seekable(input, &mut output).unwrap();
            assert!(output.plain == plain && summary.bytes_in == stored.len() as u64);
        } else {
            let error = gzip.decompress_stream(input, &mut output).unwrap_err();
            assert!(
                error.kind() == ErrorKind::StreamLost && error.cause().contains("memory_limit")
            );
            assert!(plain.starts_with(&output.plain));
        }
    }
}

#[test]
fn a_vector_that_grows_is_replayed_from_its_input() {
    let (sim, plain) = (devices(1), vec![7; 4 * MIB]);
    let gzip = on_model(&sim, Format::Gzip, PreferHardware).build().unwrap();
    let packed = codec(Format::Gzip).compress(&plain).unwrap();
    sim.device(0).inject_after(2, Fault::Reset);
    assert!(gzip.decompress(&packed).unwrap() == plain && fallbacks(&gzip) > 0);
}

#[test]
fn a_trailer_or_a_replay_shows_wrong_bytes_even_with_checking_off() {
    for format in [Format::Gzip, Format::Zlib, Format::Deflate] {
        let ((packed, _), sim) = (sample(format), devices(1));
        let codec = on_model(&sim, format, PreferHardware).verify(wd_comp::Verify::Never);
        let codec = codec.build().unwrap();
        sim.device(0).inject_after(1, Fault::CorruptOutput);
        // Raw deflate has no checksum, so only a replay can notice.
        let is_raw = format == Format::Deflate;
        let output = tripwire(MIB, || _ = is_raw.then(|| sim.device(0).inject(Fault::Reset)));
        let error = codec.decompress_stream(&packed[..], output).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StreamLost, "{format}");
    }
}

#[test]
fn the_cpu_says_what_is_wrong_with_data_that_a_device_refuses() {
    let (packed, plain) = sample(Format::Gzip);
    let mut bad_crc = packed.clone();
    bad_crc[packed.len() - 6] ^= 1;
    let cut = &packed[..packed.len() / 2];
    for (packed, kind) in [(&bad_crc[..], ErrorKind::Checksum), (cut, ErrorKind::Truncated)] {
        for preference in [PreferHardware, RequireHardware] {
            let gzip = on_model(&devices(1), Format::Gzip, preference).build().unwrap();
            let mut output = Vec::new();
            assert_eq!(gzip.decompress_stream(packed, &mut output).unwrap_err().kind(), kind);
            assert!(plain.starts_with(&output));
        }
    }
}
