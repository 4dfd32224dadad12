//! `Codec::compress` on buffers that it spreads over threads and devices.

use std::{sync::mpsc, thread, time::Duration};

use wd_comp::{
    Buffer, Codec, Engine, Format, GzipHeader, Mode, Preference, Request,
    drivers::{Cpu, Zip},
    policy::RoundRobin,
};
use wd_driver_sim::{Model, Sim};
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::data::*;

fn requests(codec: &Codec, mode: Mode) -> u64 {
    let contexts = codec.engine().stats().contexts.into_iter();
    contexts.filter(|context| context.mode == mode).map(|context| context.totals.requests).sum()
}

fn on_model(preference: Preference) -> Codec {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim)).driver(Cpu);
    let engine = engine.policy(RoundRobin).threads(2).build().unwrap();
    Codec::builder(Format::Gzip).engine(&engine).preference(preference).build().unwrap()
}

#[test]
fn only_compress_spreads_and_only_from_2_mib() {
    let (plain, gzip) = (mixed(1, 2 * MIB), on_threads(Format::Gzip, 2));
    gzip.compress(&plain[1..]).unwrap();
    in_one_call(&gzip, &plain);
    assert_eq!((requests(&gzip, Mode::Sync), requests(&gzip, Mode::Async)), (2, 0));
    gzip.compress(&plain).unwrap();
    assert_eq!((requests(&gzip, Mode::Sync), requests(&gzip, Mode::Async)), (2, 4));
}

#[test]
fn the_result_is_one_member_within_the_bound_whatever_the_threads() {
    for plain in [mixed(2, 3 * MIB + 1), noise(2, 2 * MIB)] {
        for (format, window) in [(Format::Deflate, 15), (Format::Zlib, 15), (Format::Gzip, 31)] {
            let packed = on_threads(format, 1).compress(&plain).unwrap();
            assert!(packed == on_threads(format, 5).compress(&plain).unwrap(), "{format}");
            assert!(packed.len() <= format.bound(plain.len()));
            // zlib-rs stops at the end of the first member.
            let mut inflate = Inflate::new(format != Format::Deflate, window);
            let mut out = vec![0; plain.len()];
            let status = inflate.decompress(&packed, &mut out, InflateFlush::Finish).unwrap();
            assert_eq!((status, inflate.total_in()), (Status::StreamEnd, packed.len() as u64));
            assert!(out == plain, "{format}");
        }
    }
}

#[test]
fn the_settings_of_streams_are_ignored() {
    let (plain, gzip, mut header) = (mixed(3, 2 * MIB), codec(Format::Gzip), GzipHeader::default());
    header.name = Some(b"name".to_vec());
    let packed = gzip.compress(&plain).unwrap();
    for other in [
        Codec::builder(Format::Gzip).bgzf(true).build().unwrap(),
        gzip.with_header(&header).unwrap(),
        gzip.with_content_size(1),
    ] {
        assert!(other.compress(&plain).unwrap() == packed);
    }
}

#[test]
fn a_dictionary_keeps_its_effect() {
    let words = noise(4, 9000);
    let plain = [&words[..], &vec![0; 2 * MIB]].concat();
    for format in [Format::Deflate, Format::Zlib] {
        let primed = Codec::builder(format).dictionary(&words[..]).build().unwrap();
        let packed = primed.compress(&plain).unwrap();
        assert!(packed.len() + 8000 < codec(format).compress(&plain).unwrap().len(), "{format}");
        assert!(primed.decompress(&packed).unwrap() == plain, "{format}");
    }
}

#[test]
fn devices_take_part() {
    let plain = mixed(5, 4 * MIB + 1);
    for (preference, drivers) in [(Preference::Auto, 2), (Preference::RequireHardware, 1)] {
        let gzip = on_model(preference);
        assert!(codec(Format::Gzip).decompress(&gzip.compress(&plain).unwrap()).unwrap() == plain);
        let totals = gzip.engine().stats().by_driver();
        assert_eq!(totals.iter().filter(|(_, totals)| totals.requests > 1).count(), drivers);
    }
}

#[test]
fn many_threads_may_call_at_once() {
    let (plain, gzip) = (mixed(6, 2 * MIB), on_threads(Format::Gzip, 2));
    let packed = gzip.compress(&plain).unwrap();
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| assert!(gzip.compress(&plain).unwrap() == packed));
        }
    });
}

#[test]
fn a_callback_may_call_while_its_channel_fills_the_queues() {
    const DEPTH: usize = 3000;
    let plain = mixed(7, 2 * MIB);
    for gzip in [on_threads(Format::Gzip, 1), on_model(Preference::RequireHardware)] {
        let (sender, results) = mpsc::channel();
        let mut job = Some((gzip.clone(), plain.clone()));
        let callback = move |_| {
            if let Some((gzip, plain)) = job.take() {
                sender.send(gzip.compress(&plain)).unwrap();
            }
        };
        let submitter = gzip.channel(DEPTH).unwrap().poll_in_background(callback).unwrap();
        let request = |_| Request::compress(&plain[..100], Buffer::with_capacity(400));
        assert_eq!(submitter.submit_batch(&mut (0..DEPTH).map(request).collect()), DEPTH);
        let packed = results.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        assert!(codec(Format::Gzip).decompress(&packed).unwrap() == plain);
    }
}
