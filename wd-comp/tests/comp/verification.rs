//! Wrong results from a model of the device, under the default settings.

use std::{io::Read, num::NonZeroU32};

use wd_comp::{
    Buffer, Codec, CodecBuilder, Engine, ErrorKind, Fallback, Format, Preference, Request, Totals,
    Verify,
    drivers::{Cpu, Zip},
};
use wd_driver_sim::{Fault, Model, Sim};

use crate::data::*;

const DEFLATE_FAMILY: [Format; 3] = [Format::Deflate, Format::Zlib, Format::Gzip];

fn rig(format: Format, has_cpu: bool) -> (Sim, CodecBuilder) {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone()));
    let engine = if has_cpu { engine.driver(Cpu) } else { engine }.build().unwrap();
    (sim, Codec::builder(format).preference(Preference::PreferHardware).engine(&engine))
}

fn device_totals(codec: &Codec) -> Totals {
    let drivers = codec.engine().stats().by_driver();
    drivers.into_iter().find(|(name, _)| *name == "hisi_zip").unwrap().1
}

fn rejected(codec: &Codec) -> u64 {
    device_totals(codec).fallbacks[Fallback::WrongOutput]
}

fn on_a_channel(codec: &Codec, request: Request) -> Vec<u8> {
    let (mut channel, mut output) = (codec.channel(1).unwrap(), None);
    channel.submit(request).unwrap();
    channel.wait(1, |done| output = Some(done.result.map(|_| done.dst)));
    output.unwrap().unwrap().into_vec()
}

#[test]
fn wrong_output_is_caught_and_right_output_is_not() {
    // `small` fits the room that `decompress` tries first, and `zeros` does not.
    let small = [mixed(1, 10_000), noise(1, 10_000)].concat();
    let (large, zeros) = (mixed(2, MIB + 5), vec![0; 300_000]);
    for (format, has_cpu) in DEFLATE_FAMILY.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let (cpu, room) = (codec(format), || Buffer::with_capacity(30_000));
        let (packed, packed_zeros) = (cpu.compress(&small).unwrap(), cpu.compress(&zeros).unwrap());
        let unpack = |packed: Vec<u8>| cpu.decompress(&packed).unwrap();
        let round_trips: [&dyn Fn(&Codec) -> bool; 8] = [
            &|checked| unpack(checked.compress(&small).unwrap()) == small,
            &|checked| unpack(checked.compress(&large).unwrap()) == large,
            &|checked| unpack(pack_stream(checked, &large[..])) == large,
            &|checked| unpack(on_a_channel(checked, Request::compress(&*small, room()))) == small,
            &|checked| on_a_channel(checked, Request::decompress(&*packed, room())) == small,
            &|checked| checked.decompress(&packed).unwrap() == small,
            &|checked| checked.decompress(&packed_zeros).unwrap() == zeros,
            &|checked| {
                let mut plain = vec![0; small.len()];
                checked.decompress_into(&packed, &mut plain).unwrap();
                plain == small
            },
        ];
        for (way, round_trip) in round_trips.into_iter().enumerate() {
            let (sim, checked) = rig(format, has_cpu);
            let (checked, case) = (checked.build().unwrap(), (format, has_cpu, way));
            assert!(round_trip(&checked) && rejected(&checked) == 0, "{case:?}");
            sim.device(0).inject(Fault::CorruptOutput);
            assert!(round_trip(&checked), "{case:?}");
            // With no stored length to go by, the fault may strike a try that runs out of room.
            assert!(rejected(&checked) == 1 || (way == 6 && format != Format::Gzip), "{case:?}");
        }
    }
}

#[test]
fn a_wrong_step_of_a_stream_never_reads_as_success() {
    let plain = mixed(3, MIB);
    for format in DEFLATE_FAMILY {
        let (packed, (sim, checked)) = (codec(format).compress(&plain).unwrap(), rig(format, true));
        let checked = checked.build().unwrap();
        let (mut reader, mut output) = (checked.reader(&packed[..]).unwrap(), vec![0; 100_000]);
        reader.read_exact(&mut output).unwrap();
        sim.device(0).inject(Fault::CorruptOutput);
        let result = reader.read_to_end(&mut output);
        assert_eq!(rejected(&checked), 1, "{format}");
        if format == Format::Deflate {
            // With no checksum to wait for, each step is checked before it is handed over.
            assert!(result.is_ok() && output == plain);
        } else {
            let error = result.unwrap_err().downcast::<wd_comp::Error>().unwrap();
            assert_eq!(error.kind(), ErrorKind::StreamLost);
        }
    }
}

#[test]
fn sampling_checks_one_request_in_so_many() {
    let (sim, checked) = rig(Format::Gzip, true);
    let checked = checked.verify(Verify::OneIn(NonZeroU32::new(3).unwrap())).build().unwrap();
    checked.compress(b"the first is checked").unwrap();
    let counts = [(); 3].map(|()| {
        sim.device(0).inject(Fault::CorruptOutput);
        checked.compress(&mixed(1, 5000)).unwrap();
        rejected(&checked)
    });
    assert_eq!(counts, [0, 0, 1]);
}

#[test]
fn a_trusted_device_is_not_checked() {
    let (sim, trusting) = rig(Format::Gzip, true);
    let (trusting, plain) = (trusting.verify(Verify::Never).build().unwrap(), mixed(1, 5000));
    sim.device(0).inject(Fault::CorruptOutput);
    let packed = trusting.compress(&plain).unwrap();
    assert!(codec(Format::Gzip).decompress(&packed).is_err() && rejected(&trusting) == 0);
}

#[test]
fn the_device_decodes_its_large_outputs_for_the_check_but_not_the_first() {
    for format in DEFLATE_FAMILY {
        let (checked, plain) = (rig(format, true).1.build().unwrap(), mixed(1, 200_000));
        let requests = [&plain[..], &plain, &plain, &plain[..5000]].map(|plain| {
            checked.compress(plain).unwrap();
            device_totals(&checked).requests
        });
        assert_eq!((requests, rejected(&checked)), ([1, 3, 5, 6], 0), "{format}");
    }
}
