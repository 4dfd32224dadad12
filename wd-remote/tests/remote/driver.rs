//! `Remote` as a driver, and as the scheduler sees it.

use std::{sync::atomic::Ordering::SeqCst, thread};

use futures_executor::block_on;
use wd_comp::{Codec, Engine, ErrorKind, Format, Mode, Preference, policy};
use wd_conformance::Suite;
use wd_driver_sim::{Model, Sim};
use wd_remote::{Network, Remote};

use crate::rig::*;

#[test]
#[ignore = "takes seconds"]
fn it_passes_the_conformance_suite() {
    let server = plain().listen(&new_uri()).build().unwrap();
    let report = Suite::new().check_driver(&remote(&[&server]));
    assert!(report.passed(), "{report}");
}

#[test]
fn data_survives_at_lengths_around_the_change_to_bulk() {
    let server = plain().listen(&new_uri()).build().unwrap();
    let (there, here) = (client(&[&server], Preference::RequireHardware), Codec::new(Format::Gzip));
    let (here, mut random) = (here.unwrap(), fastrand::Rng::with_seed(8));
    for len in [0, 1, 300_000].into_iter().chain((32 << 10) - 30..(32 << 10) + 2) {
        let mut data = vec![0; len];
        random.fill(&mut data);
        assert!(here.decompress(&there.compress(&data).unwrap()).unwrap() == data, "{len}");
        assert!(there.decompress(&here.compress(&data).unwrap()).unwrap() == data, "{len}");
    }
}

#[test]
fn an_absent_server_is_an_error_that_names_it() {
    let uri = new_uri();
    let error = Remote::connect(&Network::new().unwrap(), [&uri]).unwrap_err();
    assert!(error.kind() == ErrorKind::Unreachable && error.cause().contains(&uri), "{error}");
}

#[test]
fn what_is_not_offered_or_carried_stays_local() {
    let server = plain().max_input(5000).listen(&new_uri()).build().unwrap();
    let gzip = client(&[&server], Preference::PreferHardware);
    let zlib = Codec::builder(Format::Zlib).preference(Preference::PreferHardware);
    let primed = zlib.dictionary(&b"words"[..]).engine(gzip.engine()).build().unwrap();
    assert_eq!(block_on(gzip.submit(page(5000))).driver, "remote");
    assert_eq!(block_on(gzip.submit(page(5001))).driver, "cpu");
    assert_eq!(block_on(primed.submit(page(5000))).driver, "cpu");
}

#[test]
fn servers_lie_beyond_local_hardware_and_outside_its_quotas() {
    let (server, sim) = (
        plain().listen(&new_uri()).build().unwrap(),
        Sim::builder().device(Model::new()).build().unwrap(),
    );
    let engine = Engine::builder().policy(policy::NumaAffine).driver(remote(&[&server]));
    let engine = engine
        .driver(wd_comp::drivers::Zip::on(sim))
        .contexts_on(0, Mode::Async, "compress", 3)
        .build()
        .unwrap();
    let gzip = Codec::builder(Format::Gzip).engine(&engine).build().unwrap();
    for _ in 0..8 {
        assert_eq!(block_on(gzip.submit(page(4096))).driver, "hisi_zip");
    }
    let contexts = engine.stats().contexts;
    let count = |name| contexts.iter().filter(|context| context.device.driver == name).count();
    assert_eq!((count("hisi_zip"), count("remote")), (3, 4));
}

#[test]
fn a_lost_server_costs_no_request_and_is_used_again() {
    let (uri, (device, server)) = (new_uri(), held(1));
    let server = server.listen(&uri).build().unwrap();
    let gzip = client(&[&server], Preference::PreferHardware);
    let pending = gzip.submit(page(100_000));
    wait_until(|| !device.begun.lock().is_empty());
    drop(server);
    let done = block_on(pending);
    device.is_held.store(false, SeqCst);
    assert_eq!(done.driver, "cpu");
    assert!(gzip.decompress(&done.dst).unwrap() == [7; 100_000]);

    let _server = plain().listen(&uri).build().unwrap();
    wait_until(|| block_on(gzip.submit(page(100_000))).driver == "remote");
}

#[test]
fn one_stream_keeps_four_servers_busy() {
    let (devices, servers): (Vec<_>, Vec<_>) = (0..4).map(|_| held(4)).unzip();
    let servers =
        Vec::from_iter(servers.into_iter().map(|it| it.listen(&new_uri()).build().unwrap()));
    let gzip = client(&Vec::from_iter(&servers), Preference::RequireHardware);
    let (data, mut packed) = (vec![7; 12 << 20], Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| gzip.compress_stream(&data[..], &mut packed).unwrap());
        wait_until(|| devices.iter().all(|device| device.begun.lock().len() >= 3));
        devices.iter().for_each(|device| device.is_held.store(false, SeqCst));
    });
    assert!(Codec::new(Format::Gzip).unwrap().decompress(&packed).unwrap() == data);
}
