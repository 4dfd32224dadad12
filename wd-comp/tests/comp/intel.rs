//! The IAA driver on its model, under the scheduler.

use std::time::Duration;

use wd_comp::{
    Buffer, Codec, CodecBuilder, Engine, EngineBuilder, ErrorKind, Format, Preference, Request,
    Terms, Verify,
    drivers::{Cpu, Iaa, Zip},
    policy::RoundRobin,
};
use wd_driver_sim::{Fault, IdxdFault, IdxdModel, IdxdSim, Model, Sim};

use crate::data::{MIB, codec, noise, pack_stream, prose};

fn iaa() -> (IdxdSim, EngineBuilder) {
    let sim = IdxdSim::builder().device(IdxdModel::iaa().block_on_fault(true)).build().unwrap();
    (sim.clone(), Engine::builder().builtin_drivers(false).driver(Iaa::on(sim)).driver(Cpu))
}

fn build(codec: CodecBuilder, engine: EngineBuilder) -> Codec {
    codec.engine(&engine.build().unwrap()).build().unwrap()
}

fn successes(codec: &Codec, driver: &str) -> u64 {
    let all = codec.engine().stats().by_driver();
    all.iter().filter(|it| it.0 == driver).map(|it| it.1.requests - it.1.errors).sum()
}

#[test]
fn one_stream_is_shared_by_two_vendors_and_the_cpu_and_survives_each_device() {
    // Short chunks, which even a model under an emulator finishes well within the timeout.
    const CHUNK: usize = 32 << 10;
    let plain = prose(1, 24 * CHUNK);
    let iaa_faults = [IdxdFault::Remove, IdxdFault::LostCompletion, IdxdFault::WrongResult];
    let losses = iaa_faults.map(|fault| (Some(fault), None)).into_iter().chain([
        (None, None),
        (None, Some(Fault::Remove)),
        (Some(IdxdFault::Hang), Some(Fault::Reset)),
    ]);
    for (iaa_fault, zip_fault) in losses {
        let ((intel, engine), hisi) = (iaa(), Sim::builder().device(Model::new()).build().unwrap());
        let engine = engine.driver(Zip::on(hisi.clone())).policy(RoundRobin);
        let gzip = build(
            Codec::builder(Format::Gzip).level(1).chunk_len(CHUNK),
            engine.hang_timeout(Duration::from_millis(500)),
        );
        let mut packed = pack_stream(&gzip, &plain[..12 * CHUNK]);
        assert!(["iaa", "hisi_zip", "cpu"].iter().all(|driver| successes(&gzip, driver) > 0));
        assert!(codec(Format::Gzip).decompress(&packed).unwrap() == plain[..12 * CHUNK]);

        iaa_fault.inspect(|&fault| intel.devices()[0].inject_after(1, fault));
        zip_fault.inspect(|&fault| hisi.device(0).inject_after(1, fault));
        packed = pack_stream(&gzip, &plain[..]);
        let one_member = codec(Format::Deflate).decompress(&packed[10..packed.len() - 8]);
        assert!(one_member.unwrap() == plain && codec(Format::Gzip).decompress(&packed).is_ok());
        if iaa_fault.is_none() && zip_fault.is_some() {
            assert!(gzip.engine().stats().contexts.iter().any(|it| it.totals.resets > 0));
        }
        intel.devices()[0].finish();
        assert_eq!([intel.violations(), hisi.violations()].concat(), [""; 0]);
    }
}

#[test]
fn data_that_it_cannot_decode_is_soon_no_longer_offered_to_it() {
    let plain = noise(1, 5000).repeat(2);
    let packed = codec(Format::Gzip).compress(&plain).unwrap();
    for (preference, is_async) in [
        (Preference::PreferHardware, false),
        (Preference::PreferHardware, true),
        (Preference::Auto, false),
    ] {
        let (sim, engine) = iaa();
        let gzip = build(Codec::builder(Format::Gzip).preference(preference), engine);
        let mut channel = gzip.channel(1).unwrap();
        let mut decode = |packed: &[u8]| match is_async {
            false => gzip.decompress(packed).unwrap(),
            true => {
                let mut output = Vec::new();
                channel.submit(Request::decompress(packed, Buffer::with_capacity(10_000))).unwrap();
                channel.wait(1, |done| output = done.result.map(|_| done.dst.into_vec()).unwrap());
                output
            }
        };
        (0..1000).for_each(|_| assert!(decode(&packed) == plain));
        let offered = sim.devices()[0].counters().descriptors;
        assert!((1..=11).contains(&offered), "{offered}");
        let resets = gzip.engine().stats().contexts.iter().map(|it| it.totals.resets).sum::<u64>();
        assert_eq!(resets, 0);

        if preference == Preference::PreferHardware {
            let page = codec(Format::Gzip).compress(&plain[..100]).unwrap();
            (0..1100).for_each(|_| assert!(decode(&page) == plain[..100]));
            assert!(successes(&gzip, "iaa") > 500, "it is asked again when the data has changed");
        }
    }
}

#[test]
fn damage_gets_the_cpu_s_verdict() {
    let gzip = Codec::builder(Format::Gzip).preference(Preference::PreferHardware);
    let (gzip, plain) = (build(gzip.verify(Verify::Never), iaa().1), prose(2, 3000));
    let mut packed = gzip.compress(&plain).unwrap();
    assert!(gzip.decompress(&packed.repeat(2)).unwrap() == plain.repeat(2));
    *packed.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_eq!(gzip.decompress(&packed).unwrap_err().kind(), ErrorKind::Checksum);
}

#[test]
fn alone_it_decodes_into_a_vector_that_has_to_grow() {
    for format in [Format::Gzip, Format::Zlib] {
        let codec =
            build(Codec::builder(format).level(1).preference(Preference::RequireHardware), iaa().1);
        assert!(codec.decompress(&codec.compress(&[7; 300_000]).unwrap()).unwrap() == [7; 300_000]);
    }
}

#[test]
fn its_presence_changes_nothing_at_levels_that_it_does_not_serve() {
    let ((sim, engine), plain) = (iaa(), prose(3, MIB).repeat(3));
    let gzip = build(Codec::builder(Format::Gzip).preference(Preference::PreferHardware), engine);
    assert!(gzip.compress(&plain).unwrap() == codec(Format::Gzip).compress(&plain).unwrap());
    assert_eq!(sim.devices()[0].counters().descriptors, 0);
}

#[test]
fn a_refusal_says_what_it_does_serve() {
    let gzip = build(Codec::builder(Format::Gzip).preference(Preference::RequireHardware), iaa().1);
    let errors =
        [gzip.compress(&[0; 4097]).err(), gzip.compress_stream(&[0; MIB][..], Vec::new()).err()];
    assert!(
        errors.iter().all(|it| it.as_ref().unwrap().cause().contains("at level 1")),
        "{errors:?}"
    );
}

#[test]
fn damage_that_it_overlooks_gets_the_cpu_s_verdict_and_costs_no_reset() {
    let raw = Codec::builder(Format::Deflate).preference(Preference::RequireHardware);
    let raw = build(raw, iaa().1);
    // A final dynamic block of one `a`, whose two codes of two bits leave half of the space unused.
    let mut bits = String::from("101") + "00000" + "00000" + "0011";
    bits.extend((0..16).map(|place| if place == 3 || place == 15 { "100" } else { "000" }));
    bits.extend((0..258).map(|symbol| if symbol == 97 || symbol == 256 { '1' } else { '0' }));
    bits += "0001";
    let byte = |bits: &[u8]| bits.iter().rfold(0, |byte, bit| byte << 1 | (bit - b'0'));
    let damaged = Vec::from_iter(bits.as_bytes().chunks(8).map(byte));

    assert_eq!(raw.decompress(&damaged).unwrap_err().kind(), ErrorKind::Corrupt);
    let mut channel = raw.channel(1).unwrap();
    channel.submit(Request::decompress(damaged, Buffer::with_capacity(9))).unwrap();
    channel.wait(1, |done| assert_eq!(done.result.unwrap_err().kind(), ErrorKind::Corrupt));
    assert_eq!(successes(&raw, "iaa"), 2, "the model has decoded it");
    assert!(raw.engine().stats().contexts.iter().all(|it| it.totals.resets == 0));
}

#[test]
fn the_time_between_polls_is_no_hang_and_no_lost_request() {
    let timeout = Duration::from_millis(100);
    for has_overtakers in [false, true] {
        let ((sim, engine), plain) = (iaa(), prose(5, 16 << 10));
        let gzip = Codec::builder(Format::Gzip).level(1).preference(Preference::RequireHardware);
        let gzip = build(gzip.verify(Verify::Never), engine.hang_timeout(timeout));
        let request = |src: &[u8]| Request::compress(src, Buffer::with_capacity(2 * src.len()));
        let (mut channel, long) = (gzip.channel(2).unwrap(), plain.repeat(3 * 32));
        channel.submit(request(&long)).unwrap();
        let mut packed = None;
        for _ in 0..1000 {
            if has_overtakers {
                let _ = channel.submit(request(&plain[..1000]));
            }
            sim.devices()[0].finish();
            channel.poll(2, |done| {
                if done.result.unwrap().consumed == long.len() {
                    packed = Some(done.dst.into_vec());
                }
            });
            if packed.is_some() {
                break;
            }
            // A model that is still at work after the pause would rightly count as hung.
            sim.devices()[0].finish();
            std::thread::sleep(timeout);
        }
        assert!(codec(Format::Gzip).decompress(&packed.unwrap()).unwrap() == long);
        assert!(gzip.engine().stats().contexts.iter().all(|it| it.totals.resets == 0));
    }
}

#[test]
fn a_backlog_of_both_directions_waits_only_once_for_a_queue_that_others_hold() {
    let sim = IdxdSim::builder().device(IdxdModel::iaa().dedicated_queue(4)).build().unwrap();
    let engine = || Engine::builder().builtin_drivers(false).driver(Iaa::on(sim.clone()));
    let gzip = || Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    let (_holder, gzip) = (build(gzip(), engine().contexts(1)), build(gzip(), engine()));
    let (mut channel, packed) =
        (gzip.channel(20).unwrap(), codec(Format::Gzip).compress(b"a").unwrap());
    for make in [Request::compress, Request::decompress].repeat(10) {
        let request = make(packed.clone(), Buffer::with_capacity(200));
        channel.submit_with(request, Terms::new().timeout(Duration::from_secs(30))).unwrap();
    }
    let mut kinds = Vec::new();
    while kinds.len() < 20 {
        channel.wait(20, |done| kinds.push(done.result.unwrap_err().kind()));
    }
    assert_eq!(kinds, [ErrorKind::Unavailable; 20]);
}
