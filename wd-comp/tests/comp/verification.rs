use std::num::NonZeroU32;

use wd_comp::{
    Codec, Engine, ErrorKind, Fallback, Format, Preference, Verify,
    drivers::{Cpu, Zip},
};
use wd_driver_sim::{Fault, Model, Sim};

use crate::data::*;

fn rig(format: Format, verify: Verify) -> (Sim, Codec) {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone())).driver(Cpu);
    let codec = Codec::builder(format).preference(Preference::PreferHardware).verify(verify);
    (sim, codec.engine(&engine.build().unwrap()).build().unwrap())
}

fn rejected(codec: &Codec) -> u64 {
    codec
        .engine()
        .stats()
        .by_driver()
        .iter()
        .map(|(_, totals)| totals.fallbacks[Fallback::WrongOutput])
        .sum()
}

#[test]
fn wrong_output_is_caught_and_right_output_is_not() {
    let (small, large) = (mixed(1, 20_000), mixed(2, MIB + 5));
    for format in [Format::Deflate, Format::Zlib, Format::Gzip] {
        let packed = codec(format).compress(&small).unwrap();
        let round_trips: [&dyn Fn(&Codec) -> bool; 3] = [
            &|checked| {
                codec(format).decompress(&checked.compress(&small).unwrap()).unwrap() == small
            },
            &|checked| {
                codec(format).decompress(&pack_stream(checked, &large[..])).unwrap() == large
            },
            &|checked| {
                let mut plain = vec![0; small.len()];
                checked.decompress_into(&packed, &mut plain).unwrap();
                plain == small
            },
        ];
        for round_trip in round_trips {
            let (sim, checked) = rig(format, Verify::Always);
            assert!(round_trip(&checked) && rejected(&checked) == 0, "{format}");
            sim.device(0).inject(Fault::CorruptOutput);
            assert!(round_trip(&checked) && rejected(&checked) == 1, "{format}");
        }
    }
}

#[test]
fn sampling_checks_one_request_in_so_many() {
    let (sim, checked) = rig(Format::Gzip, Verify::OneIn(NonZeroU32::new(3).unwrap()));
    checked.compress(b"the first is checked").unwrap();
    let counts = [(); 3].map(|()| {
        sim.device(0).inject(Fault::CorruptOutput);
        checked.compress(&mixed(1, 5000)).unwrap();
        rejected(&checked)
    });
    assert_eq!(counts, [0, 0, 1]);
}

#[test]
fn verification_without_a_cpu_driver_is_refused() {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim)).build().unwrap();
    let refused = Codec::builder(Format::Gzip).verify(Verify::Always).engine(&engine).build();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidSetting);
}
